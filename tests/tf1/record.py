"""Record the models and programs again. Run it with the Python of TensorFlow 1.15.5:

python tests/tf1/record.py [NAME ...]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent


def main(names):
    import models
    import tensorflow as tf

    for name in models.MODELS:
        if name in names or not names:
            prefix = HERE / "recorded" / name
            report = models.observe(tf, name, str(prefix), save=True)
            prefix.with_suffix(".json").write_text(json.dumps(report) + "\n")
    for program in sorted((HERE / "programs").glob("*.py")):
        if program.stem in names or not names:
            with tempfile.TemporaryDirectory() as folder:
                printed = subprocess.check_output([sys.executable, str(program)], cwd=folder)
            (HERE / "recorded" / f"{program.stem}.txt").write_bytes(printed)


if __name__ == "__main__":
    main(sys.argv[1:])
