"""Stands on a child process's PYTHONPATH, and replaces itself by headrace when imported."""

import importlib
import importlib.util
import os
import sys

del sys.modules["tensorflow"]
if importlib.util.find_spec("headrace") is None:
    # The child is another Python, without headrace. Let it find its own TensorFlow.
    sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
else:
    from headrace import _alias

    _alias.alias_tensorflow(tf1=bool(os.environ.get(_alias.TF1_VARIABLE)))
importlib.import_module("tensorflow")
