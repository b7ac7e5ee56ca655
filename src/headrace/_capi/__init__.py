"""The logic of libtensorflow: each C function calls the one here that has its name.

native/capi/forward.h says what the arguments become. A parameter that receives results is a list.
"""

from __future__ import annotations

import importlib
from typing import Any

_PARTS = (
    "values",
    "graphs",
    "building",
    "inspection",
    "sessions",
    "importing",
    "functions",
    "eager",
)


def __getattr__(name: str) -> Any:
    if name.startswith(("TF_", "TFE_", "status_of")):
        for part in _PARTS:
            module = importlib.import_module(f"{__name__}.{part}")
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"The C API has no function named {name!r}.")
