"""`headrace run`: runs a script or module as Python would, with `tensorflow` meaning headrace."""

from __future__ import annotations

import argparse
import importlib.machinery
import importlib.util
import os
import runpy
import sys
import types

from headrace._alias import alias_tensorflow


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "headrace run",
        usage="%(prog)s [--tf1] [--workers N] (SCRIPT | -m MODULE) [ARGS ...]",
        description="Run a program and its child processes with `tensorflow` meaning headrace.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--tf1", action="store_true", help="use TensorFlow 1.15's names and defaults"
    )
    parser.add_argument(
        "--workers", type=int, metavar="N", help="run it as N workers of a cluster on this machine"
    )
    parser.add_argument("-m", dest="module", action="store_true", help="run a module, not a script")
    parser.add_argument("program", metavar="SCRIPT")
    # All that follows the program's name is the program's, whatever it looks like.
    pairs = enumerate(zip(["", *arguments], arguments, strict=False), 1)
    words = (end for end, (before, text) in pairs if text[:1] != "-" and before != "--workers")
    split = next(words, len(arguments))
    options = parser.parse_args(arguments[:split])
    options.arguments = arguments[split:]
    if options.workers is not None and options.workers < 1:
        parser.error(f"--workers must be at least 1, got {options.workers}")
    if not options.module and not os.path.exists(options.program):
        parser.error(f"cannot open {options.program!r}: no such file")
    return options


def _show_without_our_frames(
    kind: type[BaseException], error: BaseException, traceback: types.TracebackType | None
) -> None:
    from headrace._engine.core.origin import without_our_frames

    seen: set[int] = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        seen.add(id(without_our_frames(link)))
        link = link.__cause__ or link.__context__
    sys.__excepthook__(kind, error, error.__traceback__)


def _run_script(path: str) -> None:
    # A `__main__` that stays in place, which pickling and spawned workers rely on.
    path = os.path.abspath(path)
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    vars(module).update(__file__=path, __loader__=loader, __cached__=None)
    exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(module))


def main(arguments: list[str]) -> None:
    """Run the program that the arguments name."""
    options = _parse(arguments)
    if options.workers:
        from headrace._cli._launcher import launch

        flags = ["--tf1"] * options.tf1 + ["-m"] * options.module
        sys.exit(launch(options.workers, [*flags, options.program, *options.arguments]))
    if "HEADRACE_LAUNCHER_PIPE" in os.environ:
        from headrace._cli._launcher import follow_launcher

        follow_launcher()
    alias_tensorflow(tf1=options.tf1)
    sys.excepthook = _show_without_our_frames
    sys.argv = [options.program, *options.arguments]
    if not sys.flags.safe_path:
        folder = os.path.dirname(os.path.realpath(options.program))
        sys.path[0] = os.getcwd() if options.module else folder
    if options.module:
        if importlib.util.find_spec(options.program.partition(".")[0]) is None:
            sys.exit(f"headrace run: no module named {options.program!r}")
        runpy.run_module(options.program, run_name="__main__", alter_sys=True)
    elif os.path.isdir(options.program):
        runpy.run_path(options.program, run_name="__main__")
    else:
        _run_script(options.program)
