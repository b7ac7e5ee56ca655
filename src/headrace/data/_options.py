"""Options of a dataset. But for the shard policy of a cluster, they are hints about speed."""

from __future__ import annotations

import enum
from typing import Any, ClassVar, Self

__all__ = [
    "AutoShardPolicy", "AutotuneAlgorithm", "AutotuneOptions", "DistributeOptions",
    "ExternalStatePolicy", "OptimizationOptions", "ServiceOptions", "ThreadingOptions",
]  # fmt: skip


class AutoShardPolicy(enum.IntEnum):
    """How a dataset is divided among workers."""

    OFF, AUTO, FILE, DATA, HINT = -1, 0, 1, 2, 3


class AutotuneAlgorithm(enum.Enum):
    """How TensorFlow tunes parallelism."""

    DEFAULT, HILL_CLIMB, GRADIENT_DESCENT, MAX_PARALLELISM, STAGE_BASED = 0, 1, 2, 3, 4


class ExternalStatePolicy(enum.Enum):
    """What to do about outside state when a dataset is serialized."""

    WARN, IGNORE, FAIL = 0, 1, 2


class _Fields:
    """A record whose fields are fixed. A field whose default is a class holds an instance."""

    _DEFAULTS: ClassVar[dict[str, Any]]
    _OLD_NAMES: ClassVar[dict[str, str]] = {}

    def __init__(self) -> None:
        for name, default in self._DEFAULTS.items():
            setattr(self, name, default() if isinstance(default, type) else default)

    def __getattr__(self, name: str) -> Any:
        if name not in self._OLD_NAMES:
            raise AttributeError(f"{type(self).__name__} has no option {name!r}.")
        return getattr(self, self._OLD_NAMES[name])

    def __setattr__(self, name: str, value: Any) -> None:
        name = self._OLD_NAMES.get(name, name)
        if name not in self._DEFAULTS:
            raise AttributeError(
                f"{type(self).__name__} has no option {name!r}, only {sorted(self._DEFAULTS)}."
            )
        super().__setattr__(name, value)

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def merge(self, options: Self) -> Self:
        """New options, in which those that `options` sets replace these."""
        result = object.__new__(type(self))
        for name, value in vars(options).items():
            if isinstance(value, _Fields):
                value = getattr(self, name).merge(value)
            elif value == self._DEFAULTS[name]:
                value = getattr(self, name)
            vars(result)[name] = list(value) if isinstance(value, list) else value
        return result


def _unset(names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split())


class AutotuneOptions(_Fields):
    """Limits for tuning parallelism."""

    _DEFAULTS = _unset(
        "autotune_algorithm cpu_budget enabled initial_parallelism min_parallelism ram_budget"
    )


class DistributeOptions(_Fields):
    """How a dataset is divided among workers."""

    _DEFAULTS = _unset("num_devices") | {"auto_shard_policy": AutoShardPolicy.AUTO}


class OptimizationOptions(_Fields):
    """Switches for rewrites of a pipeline."""

    _DEFAULTS = _unset(
        "apply_default_optimizations filter_fusion filter_parallelization inject_prefetch "
        "map_and_batch_fusion map_and_filter_fusion map_fusion map_parallelization "
        "noop_elimination parallel_batch seq_interleave_prefetch shuffle_and_repeat_fusion"
    )


class ServiceOptions(_Fields):
    """Options for a data service."""

    _DEFAULTS = _unset("pinned")


class ThreadingOptions(_Fields):
    """Limits on threads."""

    _DEFAULTS = _unset("max_intra_op_parallelism private_threadpool_size")


class Options(_Fields):
    """All options of a dataset, for `Dataset.with_options`."""

    _DEFAULTS = _unset(
        "dataset_name deterministic experimental_external_state_policy experimental_slack "
        "experimental_symbolic_checkpoint experimental_warm_start framework_type"
    ) | {
        "autotune": AutotuneOptions,
        "experimental_distribute": DistributeOptions,
        "experimental_optimization": OptimizationOptions,
        "experimental_service": ServiceOptions,
        "threading": ThreadingOptions,
    }
    _OLD_NAMES: ClassVar[dict[str, str]] = {
        "experimental_deterministic": "deterministic",
        "experimental_threading": "threading",
    }
