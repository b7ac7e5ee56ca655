"""Builds C programs with the flags of `headrace c-config`, and runs them."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import headrace as tf
from headrace import _capi

ROOT = Path(__file__).parents[2]
PACKAGE = Path(_capi.__file__).parent
LIBRARY = PACKAGE / "lib" / f"libtensorflow.{'dylib' if sys.platform == 'darwin' else 'so'}"


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def built(source, folder, *extra):
    flags = output_of(sys.executable, "-m", "headrace", "c-config", "--cflags", "--libs")
    compiler = ["cc", "-std=c11"] if source.endswith(".c") else ["c++", "-std=c++17"]
    strict = ["-Wall", "-Wextra", "-Werror", "-pthread", "-DHEADRACE_DIFFERENCES", *extra]
    output_of(*compiler, *strict, ROOT / source, *shlex.split(flags), "-o", folder / "program")
    return folder / "program"


def test_the_c_suite_passes_with_an_empty_environment(tmp_path):
    assert output_of(built("tests/capi/suite.c", tmp_path), env={}, cwd=tmp_path) == "0 failures\n"


def test_address_sanitizer_finds_no_leak_or_bad_free(tmp_path):
    if not Path(output_of("cc", "-print-file-name=libasan.so").strip()).is_absolute():
        pytest.skip("The compiler has no AddressSanitizer library.")
    program = built("tests/capi/suite.c", tmp_path, "-fsanitize=address")
    assert output_of(program, env={}, cwd=tmp_path) == "0 failures\n"


def test_the_example_serves_a_saved_model(tmp_path):
    model = tf.Module()
    model.kernel = tf.Variable(np.eye(10, dtype=np.float32)[[7] * 64])

    @tf.function(input_signature=[tf.TensorSpec([None, 8, 8, 1])])
    def scores(images):
        return tf.reshape(images, [-1, 64]) @ model.kernel

    tf.saved_model.save(model, str(tmp_path / "model"), scores)
    program = built("examples/serve_digits.c", tmp_path)
    assert output_of(program, tmp_path / "model") == "The picture shows a 7.\n"


def test_every_forwarded_function_has_its_logic():
    text = "".join(path.read_text() for path in PACKAGE.glob("include/**/c_api*.h"))
    names = set(re.findall(r" (TFE?_\w+)\((?![^,;]*taken \*/\))", text))
    assert len(names) > 100
    assert [name for name in names if not hasattr(_capi, name)] == []


def test_the_library_joins_a_running_python_and_refuses_plug_ins():
    program = """
import ctypes, sys
library = ctypes.CDLL(sys.argv[1])
library.TF_NewStatus.restype = ctypes.c_void_p
status = ctypes.c_void_p(library.TF_NewStatus())
library.TF_LoadLibrary(b"kernels.so", status)
print(library.TF_GetCode(status), "headrace._capi" in sys.modules)
"""
    assert output_of(sys.executable, "-c", program, LIBRARY) == f"{tf.errors.UNIMPLEMENTED} True\n"


def test_no_exception_leaves_the_library(tmp_path):
    assert output_of(built("tests/capi/exceptions.cpp", tmp_path)) == "0 failures\n"


def test_a_planned_run_does_not_hold_the_gil(tmp_path):
    assert output_of(sys.executable, ROOT / "tests/capi/gil.py", LIBRARY) == "released\n"


@pytest.mark.skipif(sys.platform != "linux", reason="These are the names on Linux.")
@pytest.mark.parametrize(
    ("name", "version"),
    [("libtensorflow.so.2", "VERS_1.0"), ("libtensorflow_framework.so.2", "tensorflow")],
)
def test_a_program_linked_to_tensorflow_runs_without_relinking(name, version, tmp_path):
    files = {
        "theirs.c": "int TF_DataTypeSize(int type) { return 0; }",
        "theirs.map": version + " { global: TF_*; };",
        "main.c": "int TF_DataTypeSize(int); int main() { return TF_DataTypeSize(1) != 4; }",
    }
    for file, text in files.items():
        (tmp_path / file).write_text(text)
    linking = f"-Wl,-soname,{name},--version-script,theirs.map"
    output_of("cc", "-shared", "-fPIC", "theirs.c", linking, "-o", name, cwd=tmp_path)
    output_of("cc", "main.c", name, "-o", "program", cwd=tmp_path)
    path = {"LD_LIBRARY_PATH": str(LIBRARY.parent)}
    done = subprocess.run(tmp_path / "program", env=path, capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")
