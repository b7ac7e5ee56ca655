"""Finds the command's module and hands it the remaining arguments."""

from __future__ import annotations

import importlib
import sys

# Each is a module of this package with `main(arguments)`, imported only when it is used.
COMMANDS = {
    "run": "run a TensorFlow program, unmodified, on headrace",
    "show": "describe a model file: signatures, variables and ops",
    "predict": "run a model file on .npy or .npz inputs",
    "offload": "hand what it can of a model file to an accelerator",
    "convert": "write a model file as ONNX",
    "profile": "time each op of a model file",
    "c-config": "print the flags that build a C program against libtensorflow",
}


def _usage() -> str:
    rows = "".join(f"\n  {name:10}{summary}" for name, summary in COMMANDS.items())
    return (
        f"usage: headrace COMMAND [ARGUMENTS]\n{rows}\n\nEach command explains itself with --help."
    )


def main() -> None:
    """Run the command that `sys.argv` names."""
    name, *arguments = sys.argv[1:] or ["--help"]
    if name in ("-h", "--help"):
        print(_usage())
    elif name == "--version":
        from importlib import metadata

        print("headrace", metadata.version("headrace"))
    elif name in COMMANDS:
        importlib.import_module(f"{__package__}.{name.replace('-', '_')}").main(arguments)
    else:
        hint = f" To run a program: headrace run {name}" if name.endswith(".py") else ""
        print(f"headrace: there is no command {name!r}.{hint}\n\n{_usage()}", file=sys.stderr)
        sys.exit(2)
