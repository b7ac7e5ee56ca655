"""Skips the tests that need an extra which is not installed, as on a Python too new for it."""

import os
from importlib.machinery import PathFinder

import pytest

from headrace._engine.core.extras import install_advice

# The modules that tests need beyond the default install, and the extras that bring them.
OPTIONAL = {
    "PIL": "image",
    "jax": "xla",
    "keras": "keras",
    "onnx": "onnx",
    "onnxruntime": "onnx",
    "scipy": "scipy",
    "sklearn": None,
    "sonnet": None,
}
# Only the path is searched: asking every finder for Keras would make `tensorflow` an alias.
ABSENT = [module for module in OPTIONAL if PathFinder.find_spec(module) is None]

# XLA's programs here are tiny and run once or twice, so compiling them is nearly all the cost.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true "
    "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1",
)


def skip_if_for_lack_of_an_extra(report):
    """The cause is sought in the text, since it often comes from another process."""
    if report.failed:
        text = report.longreprtext + report.capstdout + report.capstderr
        for module in ABSENT:
            extra = OPTIONAL[module]
            if f"No module named '{module}'" in text or (extra and install_advice(extra) in text):
                report.outcome = "skipped"
                report.longrepr = (report.fspath, 0, f"{module} is not installed")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return skip_if_for_lack_of_an_extra((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return skip_if_for_lack_of_an_extra((yield))
