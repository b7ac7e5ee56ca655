"""In place of commands that would download, build or run for minutes, these check the arguments."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]


def pip(verb, *requirements):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert verb == "install"
    for requirement in requirements:
        if own := re.match(r"(?:\.|headrace)\[(.*?)\]", requirement):
            assert set(own[1].split(",")) <= project["optional-dependencies"].keys(), requirement


def make(*arguments):
    rules = (ROOT / "Makefile").read_text()
    for argument in arguments:
        name, is_variable, _ = argument.partition("=")
        assert (f"$({name})" if is_variable else f"\n{name}:") in rules, argument


def pytest(*arguments):
    assert all((ROOT / each).exists() for each in arguments if each.startswith("tests/")), arguments


def python(script, *arguments):
    if script.startswith("benchmarks/"):
        usage = subprocess.check_output([sys.executable, script, "--help"], cwd=ROOT, text=True)
        known = re.findall(r"--[\w-]+", usage)
        assert {each for each in arguments if each.startswith("--")} <= set(known), arguments
    elif [script, *arguments[:1]] == ["-m", "pytest"]:
        pytest(*arguments[1:])
    else:
        subprocess.run([sys.executable, script, *arguments], check=True)


STAND_INS = {"pip": pip, "make": make, "pytest": pytest, "python": python}

if __name__ == "__main__":
    STAND_INS[sys.argv[1]](*sys.argv[2:])
