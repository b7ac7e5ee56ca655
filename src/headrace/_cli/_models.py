"""What the commands that take a model file share."""

from __future__ import annotations

import argparse
import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from headrace._engine.core import errors


def model_parser(command: str, description: str) -> argparse.ArgumentParser:
    """A parser with the arguments that choose a model and a part of it."""
    parser = argparse.ArgumentParser(f"headrace {command}", description=description)
    help_text = "a SavedModel, a binary or text GraphDef, a meta graph or a checkpoint"
    parser.add_argument("model", metavar="MODEL", help=help_text)
    parser.add_argument("--signature", help="the signature of a SavedModel, if it has several")
    parser.add_argument(
        "--tags",
        type=lambda text: text.split(","),
        help="the graph of a SavedModel that has several, such as serve,gpu",
    )
    return parser


def signatures_of(meta_graph: Any) -> dict[str, Any]:
    """The SignatureDefs that a caller can use, by name."""
    named = sorted(meta_graph.signature_def.items())
    return {name: each for name, each in named if not name.startswith("__saved_model_")}


def chosen_signature(meta_graph: Any, name: str | None) -> str:
    """The signature that was asked for, or else the default or only one."""
    names = list(signatures_of(meta_graph))
    name = name or (names[0] if len(names) == 1 else "serving_default")
    if name not in names:
        raise ValueError(f"The model has no signature {name!r}. Pass --signature: one of {names}.")
    return name


def printable(text: object, allowed: str = "") -> str:
    """Text from a file, with nothing that a terminal would obey but the `allowed` characters."""
    return "".join(c if c.isprintable() or c in allowed else ascii(c)[1:-1] for c in str(text))


@contextlib.contextmanager
def reporting_errors(command: str) -> Iterator[None]:
    """End with a message, and not a traceback, if the model or its inputs are at fault."""
    try:
        yield
    except (
        errors.OpError,
        OSError,
        ValueError,
        TypeError,
        KeyError,
        RuntimeError,
        ImportError,
    ) as error:
        message = error.args[0] if isinstance(error, KeyError) else error
        sys.exit(f"headrace {command}: " + printable(message, allowed="\n"))
