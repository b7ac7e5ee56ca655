"""Installs headrace as its users do, and tries it from outside the checkout: `make package-check`.

It packages the last commit, and needs git, the compilers and a package index.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MAX_MEGABYTES = 120
# In a folder of a fixed name, ccache can serve one build from another.
BUILD_FOLDER = "--config-settings=build-dir=build/wheel"

NEEDS_EXTRA = {
    "image": "tf.io.encode_jpeg(tf.zeros([1, 1, 3], tf.uint8))",
    "keras": "tf.keras.Model",
    "onnx": "g = tf.function(lambda x: -x).get_concrete_function(tf.TensorSpec([1])).graph\n"
    "tf.offload.to_onnx(g.as_graph_def(), inputs={'x': tf.ones([1]).numpy()}, outputs=['Neg'])",
    "scipy": "tf.math.digamma(1.0)",
    "xla": "tf.function(abs, jit_compile=True).experimental_get_compiler_ir(tf.ones([1]))('hlo')",
}
TYPED_PROGRAM = """\
import headrace as tf

weights = tf.Variable(tf.zeros([4, 2]))


@tf.function
def predict(x: tf.Tensor) -> tf.Tensor:
    return tf.nn.softmax(tf.matmul(x, weights))


with tf.GradientTape() as tape:
    loss: tf.Tensor = tf.reduce_mean(tf.math.log(predict(tf.ones([3, 4]))))
weights.assign_sub(tape.gradient(loss, weights))
batches: tf.data.Dataset = tf.data.Dataset.range(4).batch(2)
print(loss.numpy(), float(loss), int(loss), loss.device, loss.shape[0], weights.numpy())
session = tf.compat.v1.Session()
model = tf.keras.Sequential()

# Each of these must be an error, or else mypy finds its comment unused.
tf.no_such_name  # type: ignore[attr-defined]
tf.nn.relu()  # type: ignore[call-arg]
text: str = tf.ones([1])  # type: ignore[assignment]
"""
COMPLETIONS = """\
import sys, jedi
environment = jedi.create_environment(sys.argv[1], safe=False)
for name in ("matmul", "GradientTape", "keras", "nn.conv2d", "math.log", "data.Dataset.batch",
             "compat.v1.placeholder", "compat.v1.nn.relu", "distribute.MirroredStrategy",
             "ones([1]).numpy"):
    script = jedi.Script(f"import headrace as tf\\ntf.{name[:-2]}", environment=environment)
    assert name.split(".")[-1] in [each.name for each in script.complete()], name
"""


def run(*command, fails=False, **variables):
    """A command's output. The check ends if its outcome is not the expected one."""
    result = subprocess.run(
        command,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if (result.returncode != 0) != fails:
        sys.exit(f"{result.stdout}\nExit status {result.returncode}: {' '.join(map(str, command))}")
    return result.stdout


def expect(text, output):
    if text not in " ".join(output.split()):
        sys.exit(f"{output}\nThe output lacks: {text}")


def pip(environment, *arguments, **options):
    return run("tools/bin/pip", "--python", environment, *arguments, **options)


def new_environment(name, *requirements):
    run(sys.executable, "-m", "venv", "--without-pip", name)
    pip(name, "install", *requirements)
    return Path(name).resolve()


def check_missing_compiler(sdist):
    output = run("tools/bin/pip", "wheel", "--no-deps", sdist, fails=True, CXX="no-such-compiler")
    expect("headrace needs a C++17 compiler", output)
    print("A missing compiler is named.")


def check_size(environment):
    megabytes = int(run("du", "-sk", environment / "lib").split()[0]) / 1024
    print(f"The default install takes {megabytes:.1f} MB, with dependencies and bytecode.")
    if megabytes >= MAX_MEGABYTES:
        sys.exit(f"That is not under {MAX_MEGABYTES} MB.")


def check_missing_extras(environment):
    for extra, code in NEEDS_EXTRA.items():
        output = run(environment / "bin/python", "-c", f"import headrace as tf\n{code}", fails=True)
        expect(f"pip install '.[{extra}]'", output)
    print("Each missing extra says how to install it.")


def check_types(environment):
    Path("program.py").write_text(TYPED_PROGRAM)
    python = environment / "bin/python"
    run("tools/bin/mypy", "--warn-unused-ignores", "--python-executable", python, "program.py")
    run("tools/bin/python", "-c", COMPLETIONS, environment)
    print("mypy checks a program, and jedi completes its names.")


def check_examples(environment):
    headrace, model = environment / "bin/headrace", f"{environment.name}_model"
    expect("held-out digits right", run(headrace, "run", "source/examples/digits.py", model))
    flags = run(headrace, "c-config", "--cflags", "--libs").split()
    run("cc", "source/examples/serve_digits.c", *flags, "-o", "serve_digits")
    expect("The picture shows a 0.", run("./serve_digits", model))
    print(f"The demo and the C example run in the environment `{environment.name}`.")


def check_git_install():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    demo = project["optional-dependencies"]["demo"]
    check_examples(new_environment("git", BUILD_FOLDER, f"git+{ROOT.as_uri()}", *demo))


def check_all():
    run(sys.executable, "-m", "venv", "tools")
    run("tools/bin/pip", "install", "build", "jedi", "mypy", "pip>=23.1")
    run("git", "clone", "--quiet", ROOT, "source")
    run("tools/bin/python", "-m", "build", "--sdist", "--outdir", "dist", "source")
    (sdist,) = Path("dist").glob("*.tar.gz")
    shutil.rmtree("source/src")  # Nothing may come from there.
    check_missing_compiler(sdist)

    run("tools/bin/pip", "wheel", "--no-deps", "--no-cache-dir", "-w", "dist", BUILD_FOLDER, sdist)
    (wheel,) = Path("dist").glob("*.whl")
    environment = new_environment("wheel", wheel)
    check_size(environment)
    check_missing_extras(environment)
    check_types(environment)
    pip(environment, "install", f"{wheel}[demo]")
    check_examples(environment)
    check_git_install()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder to work in")
    keep = parser.parse_args().keep
    with tempfile.TemporaryDirectory() as temporary:
        folder = (keep or Path(temporary, "check")).resolve()
        folder.mkdir()
        os.chdir(folder)
        os.environ.pop("PYTHONPATH", None)
        os.environ.update(TMPDIR=str(folder), CCACHE_BASEDIR=str(folder), CCACHE_NOHASHDIR="1")
        check_all()


if __name__ == "__main__":
    main()
