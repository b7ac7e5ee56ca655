"""Records the programs: `python -m tests.graph_files.record`, in a Python with real TensorFlow."""

import gzip
import json
from pathlib import Path

import numpy as np

from tests.graph_files.programs import PROGRAMS

FOLDER = Path(__file__).parent / "recorded"


def _result(tf, session, fetches, feed):
    try:
        values = session.run(fetches, feed)
    except tf.errors.OpError as error:
        return type(error).__name__
    return [None if value is None else np.asarray(value).tolist() for value in values]


def record(tf, name):
    with tf.Graph().as_default() as graph:
        runs = PROGRAMS[name](tf)
        graph_def = graph.as_graph_def()
    rows = []
    with tf.Graph().as_default() as graph, tf.Session() as session:
        tf.import_graph_def(graph_def, name="")
        for fetches, feed in runs:
            fetches = [fetch.name for fetch in fetches]
            feed = {key.name: np.asarray(value).tolist() for key, value in feed.items()}
            rows.append([fetches, feed, _result(tf, session, fetches, feed)])
            if isinstance(rows[-1][-1], str):
                print(name, fetches, "raises", rows[-1][-1])
    data = graph_def.SerializeToString(deterministic=True)
    (FOLDER / f"{name}.pb.gz").write_bytes(gzip.compress(data, mtime=0))
    (FOLDER / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    import tensorflow

    tensorflow.compat.v1.disable_v2_behavior()
    for name in PROGRAMS:
        record(tensorflow.compat.v1, name)
