"""Prints the flags that build a C program against headrace's libtensorflow."""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path


def main(arguments: list[str]) -> None:
    """Print the compiler's flags, the linker's, or both."""
    parser = argparse.ArgumentParser("headrace c-config", description=__doc__)
    parser.add_argument("--cflags", action="store_true", help="where the headers are")
    parser.add_argument("--libs", action="store_true", help="the library and its run path")
    options = parser.parse_args(arguments)
    if not options.cflags and not options.libs:
        parser.error("give --cflags, --libs or both")
    root = Path(__file__).resolve().parents[1] / "_capi"
    flags = [f"-I{root / 'include'}"] if options.cflags else []
    if options.libs:
        flags += [f"-L{root / 'lib'}", "-ltensorflow", f"-Wl,-rpath,{root / 'lib'}"]
    print(shlex.join(flags))
