"""Records the scenarios. Run `python -m tests.keras_models.record` with real TensorFlow."""

import json
import sys
import tempfile
from pathlib import Path

from tests.keras_models import scenarios

RECORDED = Path(__file__).with_name("recorded.jsonl")


def recorded():
    lines = RECORDED.read_text().splitlines() if RECORDED.exists() else []
    return dict(map(json.loads, lines))


def main(prefixes):
    import tensorflow as tf

    results = recorded()
    for name in scenarios.SCENARIOS:
        if name.startswith(prefixes or ""):
            with tempfile.TemporaryDirectory() as folder:
                results[name] = scenarios.run(name, tf, folder)
            kept = [[each, results[each]] for each in scenarios.SCENARIOS if each in results]
            RECORDED.write_text("".join(json.dumps(row) + "\n" for row in kept))


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
