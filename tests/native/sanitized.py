"""A pytest plug-in that makes `headrace._native` the module that `make sanitize` builds."""

import importlib.machinery
import sys
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "build" / "sanitize"


class _Finder:
    def find_spec(self, name, path, target=None):
        if name != "headrace._native":
            return None
        return importlib.machinery.PathFinder.find_spec(name, [str(FOLDER)])


sys.meta_path.insert(0, _Finder())


def pytest_configure():
    from headrace import _native

    assert Path(_native.__file__).parent == FOLDER, "The sanitized module is not the one in use."
