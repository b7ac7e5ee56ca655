"""Skips the tests that need an extra which is not installed, as on a Python too new for it."""

import os
import sys
import sysconfig
from importlib.machinery import PathFinder
from pathlib import Path

import pytest

from headrace._engine.core.extras import install_advice

# The modules that tests need beyond the default install, and the extras that bring them.
OPTIONAL = {
    "PIL": "image",
    "jax": "xla",
    "keras": "keras",
    "onnx": "onnx",
    "onnxruntime": "onnx",
    "rich": None,
    "scipy": "scipy",
    "sklearn": None,
    "sonnet": None,
}

# XLA's programs here are tiny and run once or twice, so compiling them is nearly all the cost.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true "
    "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1",
)


def absent_things():
    """What is not installed, by the texts that a failure for lack of it would contain."""
    signs = {}
    for module, extra in OPTIONAL.items():
        # Only the path is searched: asking every finder for Keras makes `tensorflow` an alias.
        if PathFinder.find_spec(module) is None:
            signs[f"No module named '{module}'"] = module
            if extra:
                signs[install_advice(extra)] = module
    library = "libpython" + sysconfig.get_config_var("LDVERSION")
    folders = Path(sys.base_prefix, "lib"), Path(sysconfig.get_config_var("LIBDIR"))
    shared = (f"{library}.so*", f"{library}.dylib")
    if not any(any(folder.glob(name)) for folder in folders for name in shared):
        signs[f"its shared library, {library}"] = library  # The C API starts Python from it.
    return signs


ABSENT = absent_things()


def skip_if_something_is_absent(report):
    """The cause is sought in the text, since it often comes from another process."""
    if report.failed:
        text = report.longreprtext + report.capstdout + report.capstderr
        for sign, name in ABSENT.items():
            if sign in text:
                report.outcome = "skipped"
                report.longrepr = (report.fspath, 0, f"{name} is not installed")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return skip_if_something_is_absent((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return skip_if_something_is_absent((yield))
