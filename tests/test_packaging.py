"""What can be checked without building a package. `make package-check` does the rest."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from headrace._engine.core.extras import REQUIREMENTS

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "src" / "headrace"


def test_messages_name_the_requirements_of_each_extra():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    features = extras.keys() - {"demo", "dev", "test"}
    assert {name: extras[name] for name in features} == REQUIREMENTS


def test_nothing_says_to_install_headrace_by_name():
    """It is in no index, so the name could fetch a stranger's package."""
    files = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *PACKAGE.rglob("*.py")]
    by_name = re.compile(r"pip install ['\"]?headrace(?!\S* @)")
    assert [path for path in files if by_name.search(path.read_text())] == []


def test_stubs_show_editors_every_namespace():
    missing = [
        child
        for stub in PACKAGE.rglob("__init__.pyi")
        if not any(part.startswith("_") for part in stub.parent.relative_to(PACKAGE).parts)
        for child in [*stub.parent.glob("[a-z]*.py"), *stub.parent.glob("[a-z]*/")]
        if not re.search(rf" as {child.stem}\b|^{child.stem} =", stub.read_text(), re.MULTILINE)
    ]
    assert missing == [PACKAGE / "compat/v1/examples"]  # TensorFlow 1 does not list it either.


def test_a_missing_compiler_says_what_to_install(tmp_path):
    search = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    if not (cmake := shutil.which("cmake", path=search)):
        pytest.skip("CMake is not installed")
    variables = os.environ | {"CXX": "no-such-compiler"}
    command = [cmake, "-S", ROOT, "-B", tmp_path]
    result = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert result.returncode != 0
    assert "apt install g++" in " ".join(result.stderr.split())
