"""The options of saving and loading."""

from __future__ import annotations

import dataclasses
import enum
from typing import Any


class VariablePolicy(enum.Enum):
    """Whether variables' devices are saved. A loaded variable lives on the host in any case."""

    NONE = None
    SAVE_VARIABLE_DEVICES = "save_variable_devices"
    EXPAND_DISTRIBUTED_VARIABLES = "expand_distributed_variables"


@dataclasses.dataclass
class SaveOptions:
    """`function_aliases`, `experimental_custom_gradients` and `extra_tags` change what is saved.

    The options about devices, debugging, sharding and namespaces are hints.
    """

    namespace_whitelist: Any = None
    save_debug_info: bool = False
    function_aliases: Any = None
    experimental_debug_stripper: bool = False
    experimental_io_device: str | None = None
    experimental_variable_policy: Any = None
    experimental_custom_gradients: bool = True
    experimental_image_format: bool = False
    experimental_skip_saver: bool = False
    experimental_sharding_callback: Any = None
    extra_tags: Any = None

    def __post_init__(self) -> None:
        if self.experimental_image_format:
            raise NotImplementedError("The chunked format for graphs over 2 GB is not supported.")


@dataclasses.dataclass
class LoadOptions:
    """With a partial or skipped checkpoint, variables without a value start as zeros.

    The options about devices are hints.
    """

    allow_partial_checkpoint: bool = False
    experimental_io_device: str | None = None
    experimental_skip_checkpoint: bool = False
    experimental_variable_policy: Any = None
    experimental_load_function_aliases: bool = False
