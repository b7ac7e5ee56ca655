"""Follows one page from top to bottom, in the current folder: `python -m tests.manual.reader PAGE`.

The page's Python blocks share a namespace. `given.py` provides what its text takes for granted, and
`stand_ins.py` replaces the commands that a test cannot afford.
"""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import headrace
from tests.manual import given
from tests.manual.blocks import ROOT, examples
from tests.manual.stand_ins import STAND_INS


def write_program(path, *command):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    path.chmod(0o755)


def imitate_a_checkout():
    programs = Path(".venv/bin").resolve()
    write_program(programs / "headrace", sys.executable, "-m", "headrace")
    for name in STAND_INS:
        write_program(programs / name, sys.executable, ROOT / "tests/manual/stand_ins.py", name)
    os.environ["PATH"] = f"{programs}{os.pathsep}{os.environ['PATH']}"
    Path("examples").symlink_to(ROOT / "examples")
    for name, text in given.PROGRAMS.items():
        Path(name).write_text(text)


def run_python(code, names):
    # AutoGraph reads a function's source from its file.
    path = Path(f"example_{len(list(Path().glob('example_*.py')))}.py").resolve()
    path.write_text(code)
    exec(compile(code, path, "exec"), names)


def run_shell(code, names):
    subprocess.run(["bash", "-euo", "pipefail", "-c", code.replace(" /tmp/", " ./")], check=True)


def run_c(code, names):
    Path("example.c").write_text(code)
    run_shell("cc example.c $(headrace c-config --cflags --libs) -o example; ./example", names)


def compile_kernel(code, names):
    flags = ["-std=c++17", "-DHEADRACE_ISA=baseline", "-DHEADRACE_VECTOR_BYTES=16", "-Wall"]
    command = ["c++", *flags, f"-I{ROOT / 'native'}", "-fsyntax-only", "-xc++", "-"]
    subprocess.run(command, input=code, text=True, check=True)


RUNNERS = {
    "python": run_python,
    "sh": run_shell,
    "c": run_c,
    "cpp": compile_kernel,
    "json": lambda code, names: json.loads(code),
}


def follow(page):
    imitate_a_checkout()
    prepare = getattr(given, page.stem.replace("-", "_"), dict)
    names = {"__name__": "__main__", "tf": headrace, "headrace": headrace} | prepare()
    for block in examples(page):
        print(f"{page.name}:{block.line + 1}", file=sys.stderr, flush=True)
        if block.language not in RUNNERS:
            sys.exit(f"Mark this block as one of {', '.join(RUNNERS)}, or as text.")
        RUNNERS[block.language](block.code, names)


if __name__ == "__main__":
    follow(Path(sys.argv[1]))
