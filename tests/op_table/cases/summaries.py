import glob
import io
import tempfile

import numpy as np
from PIL import Image

from tests.op_table.case import Program, f32, i32, normal, uniform
from tests.op_table.cases.strings import case, s

LOSS = b"\n\x08\n\1a\x15\0\0\x80?"  # A Summary with one number.


def contents(tf, summary):
    """The values of a Summary, with the pixels in place of each PNG file."""
    found = []
    for value in summary.value:
        if value.HasField("image"):
            found.append(np.asarray(Image.open(io.BytesIO(value.image.encoded_image_string))))
            value.image.ClearField("encoded_image_string")
        found.append(value.SerializeToString())
    return found


def images(tf):
    pixels = normal(2, 2, 3, 3)
    pixels[0, 0, 0, 0], pixels[1] = np.nan, abs(pixels[1])
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        grey = uniform(0, 255, 2, 3, 2, 1, dtype=np.uint8)
        made = session.run(
            [tf.compat.v1.summary.image("a", pixels), tf.compat.v1.summary.image("b", grey, 1)]
        )
    return [contents(tf, tf.compat.v1.Summary.FromString(each)) for each in made]


def events(tf, folder):
    (path,) = glob.glob(f"{folder}/events.out.tfevents.*")
    found = tf.compat.v1.train.summary_iterator(path)
    return [(e.step, e.WhichOneof("what"), e.file_version, contents(tf, e.summary)) for e in found]


def written(tf):
    raw = tf.raw_ops
    with tempfile.TemporaryDirectory() as folder:
        writer = tf.summary.create_file_writer(folder)
        flags = [tf.summary.write("unseen", 1, 0), tf.summary.should_record_summaries()]
        with writer.as_default(step=3):
            flags.append(tf.summary.write("a", [1, 2]))
            with tf.summary.record_if(False):
                flags.append(tf.summary.write("b", 1))
            with tf.name_scope("outer"), tf.summary.experimental.summary_scope("c d") as (tag, _):
                tf.summary.write(tag, lambda: "text", 4, b"\x12\1n")
            tf.summary.experimental.write_raw_pb([LOSS, LOSS])
            tf.summary.graph(tf.Graph())
            tf.summary.flush()
        writer.close()
        first = events(tf, folder)
    with tempfile.TemporaryDirectory() as folder:
        handle = raw.SummaryWriter(shared_name=folder)
        raw.CreateSummaryFileWriter(
            writer=handle, logdir=folder, max_queue=0, flush_millis=0, filename_suffix=""
        )
        at = {"writer": handle, "step": 7, "tag": "t"}
        raw.WriteScalarSummary(**at, value=2)
        raw.WriteHistogramSummary(**at, values=[True, False])
        raw.WriteImageSummary(**at, tensor=uniform(0, 1, 1, 2, 2, 4), bad_color=[1, 2, 3, 4])
        raw.WriteAudioSummary(**at, tensor=normal(1, 3, 1), sample_rate=8000)
        raw.ImportEvent(writer=handle, event=b"\x10\5\x1a\1v")
        raw.CloseSummaryWriter(writer=handle)
        return flags, first, events(tf, folder)


def in_graph(tf):
    v1 = tf.compat.v1
    with tempfile.TemporaryDirectory() as folder, tf.Graph().as_default(), v1.Session() as session:
        with tf.name_scope("train"):
            nodes = [
                v1.summary.scalar("a b", 1.0, family="f"),
                v1.summary.scalar("loss", 2),
                v1.summary.scalar("loss", 3),
                v1.summary.histogram("h", [1.0, 2.0]),
                v1.summary.image("i", uniform(0, 1, 1, 2, 2, 3)),
                v1.summary.audio("s", normal(1, 4), 100),
                v1.summary.text("t", tf.constant("**hi**")),
                v1.summary.tensor_summary("x", tf.range(2), "about", display_name="X"),
                v1.summary.scalar("aside", 4, collections=["other"]),
            ]
        nodes += [v1.summary.merge_all(), v1.summary.merge(nodes[:2], name="two")]
        with v1.summary.FileWriter(folder) as writer:
            writer.add_summary(session.run(nodes[-2]), np.int32(5))
            writer.add_session_log(v1.SessionLog(status=v1.SessionLog.START), 6)
            writer.add_run_metadata(v1.RunMetadata(), "run")
        return [node.name for node in nodes], events(tf, folder), v1.summary.merge_all("none")


CASES = [
    case("ScalarSummary", "", s(["a", "b"]), i32([1, 2])),
    case("ScalarSummary", "vector", s("a"), f32([1, 2])),
    case("ScalarSummary", "one", s("a"), f32([1])),
    case("HistogramSummary", "", s("a"), f32([[0, 1, -2], [1, 2**70, 0.25]])),
    case("HistogramSummary", "empty", s("a"), f32([])),
    case("HistogramSummary", "nan", s("a"), f32([np.nan])),
    case("AudioSummaryV2", "", s("a"), normal(2, 3, 2), f32(8000)),
    case("TensorSummaryV2", "", s("a"), i32([1, 2]), s(b"\x12\1n")),
    case("TensorSummary", "", s(["a"])),
    case("MergeSummary", "", [s(LOSS), s([b"", LOSS.replace(b"a", b"b")])]),
    case("MergeSummary", "twice", [s(LOSS), s(LOSS)]),
    Program("images", images, traced=False, covers="ImageSummary"),
    Program("in-graph", in_graph, traced=False),
    Program(
        "written",
        written,
        traced=False,
        covers="SummaryWriter CreateSummaryFileWriter FlushSummaryWriter CloseSummaryWriter "
        "WriteSummary WriteRawProtoSummary WriteGraphSummary WriteScalarSummary ImportEvent "
        "WriteHistogramSummary WriteImageSummary WriteAudioSummary",
    ),
]
