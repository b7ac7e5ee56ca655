"""Queues and readers."""

import os
import tempfile
import zlib

from tests.op_table.case import Program


def first_in_first_out(tf):
    queue = tf.queue.FIFOQueue(5, [tf.int32, tf.string], [[2], []], ["pair", "text"])
    queue.enqueue({"pair": [1, 2], "text": "a"})
    queue.enqueue_many({"pair": [[3, 4], [5, 6], [7, 8]], "text": ["b", "c", "d"]})
    seen = [queue.size(), queue.dequeue(), queue.dequeue_many(0), queue.dequeue_many(2)]
    seen.append(queue.is_closed())
    queue.close()
    return seen, queue.is_closed(), queue.dequeue_up_to(3)


def padding(tf):
    queue = tf.queue.PaddingFIFOQueue(3, [tf.float32, tf.string], [[None], [None]])
    queue.enqueue([[1.0], ["a", "b"]])
    queue.enqueue([[2.0, 3.0], ["c"]])
    return queue.dequeue_many(2)


def shuffling(tf):
    queue = tf.queue.RandomShuffleQueue(40, 10, tf.int32, [[]], seed=1)
    queue.enqueue_many([tf.range(30)])
    first = queue.dequeue_many(20)
    queue.close()
    drawn = tf.concat([first, queue.dequeue_many(10)], 0)
    return tf.sort(drawn), tf.reduce_all(drawn == tf.range(30))


def closed(tf):
    queue = tf.queue.FIFOQueue(3, tf.int32, [[]])
    queue.enqueue(1)
    queue.close()
    return queue


def reading(make_reader, contents):
    def program(tf):
        v1 = tf.compat.v1
        with tempfile.TemporaryDirectory() as folder, tf.Graph().as_default(), v1.Session() as sess:
            path = os.path.join(folder, "file")
            if isinstance(contents, list):
                with tf.io.TFRecordWriter(path, "GZIP") as writer:
                    for record in contents:
                        writer.write(record)
            else:
                with open(path, "wb") as file:
                    file.write(contents)
            queue, reader = v1.FIFOQueue(9, tf.string, [[]]), make_reader(v1)
            sess.run(queue.enqueue_many([[path] * 9]))
            found = [sess.run(reader.read(queue)) for _ in range(4)]
            found = [[text.replace(folder.encode(), b"") for text in pair] for pair in found]
            counts = [sess.run(reader.num_records_produced())]
            keys, _ = sess.run(reader.read_up_to(queue, 1))
            sess.run(reader.reset())
            counts += [len(keys), sess.run(reader.num_work_units_completed())]
        return tf.constant(found), tf.constant([int(count) for count in counts])

    return program


def case(name, function, covers=""):
    return Program(name, function, traced=False, covers=covers)


CASES = [
    Program(
        "fifo",
        first_in_first_out,
        traced=False,
        covers="FIFOQueueV2 QueueEnqueueV2 QueueEnqueueManyV2 QueueDequeueV2 QueueDequeueManyV2 "
        "QueueDequeueUpToV2 QueueSizeV2 QueueCloseV2 QueueIsClosedV2",
    ),
    case("padding", padding, "PaddingFIFOQueueV2"),
    case("shuffling", shuffling, "RandomShuffleQueueV2"),
    case("closed-too-few", lambda tf: closed(tf).dequeue_many(2)),
    case("closed-enqueue", lambda tf: closed(tf).enqueue(2)),
    case("wrong-shape", lambda tf: tf.queue.FIFOQueue(3, tf.int32, [[2]]).enqueue([[1, 2, 3]])),
    case("many-without-shapes", lambda tf: tf.queue.FIFOQueue(3, tf.int32).dequeue_many(1)),
    case(
        "lines",
        reading(lambda v1: v1.TextLineReader(1), b"head\none\r\n\nlast"),
        "TextLineReaderV2 ReaderReadV2 ReaderReadUpToV2 ReaderResetV2 ReaderNumRecordsProducedV2 "
        "ReaderNumWorkUnitsCompletedV2",
    ),
    case("whole-file", reading(lambda v1: v1.WholeFileReader(), b"a\nb"), "WholeFileReaderV2"),
    case("identity", reading(lambda v1: v1.IdentityReader(), b""), "IdentityReaderV2"),
    case(
        "fixed-length",
        reading(lambda v1: v1.FixedLengthRecordReader(3, 1, 2, 2), b"habcdefgff"),
        "FixedLengthRecordReaderV2",
    ),
    case(
        "fixed-length-compressed",
        reading(lambda v1: v1.FixedLengthRecordReader(2, encoding="ZLIB"), zlib.compress(b"abcde")),
    ),
    case(
        "records",
        reading(lambda v1: v1.TFRecordReader(options="GZIP"), [b"one", b"", b"three"]),
        "TFRecordReaderV2",
    ),
]
