"""Input pipelines of queues and threads, which end after their epochs."""

import numpy as np
import tensorflow as tf

with tf.python_io.TFRecordWriter("data.tfrecords") as writer:
    for i in range(7):
        feature = {
            "image": tf.train.Feature(bytes_list=tf.train.BytesList(value=[bytes([i] * 4)])),
            "label": tf.train.Feature(int64_list=tf.train.Int64List(value=[i % 3])),
        }
        writer.write(
            tf.train.Example(features=tf.train.Features(feature=feature)).SerializeToString()
        )

files = tf.train.string_input_producer(["data.tfrecords"], num_epochs=2)
_, record = tf.TFRecordReader().read(files)
specs = {"image": tf.FixedLenFeature([], tf.string), "label": tf.FixedLenFeature([], tf.int64)}
example = tf.parse_single_example(record, specs)
image = tf.random_crop(tf.reshape(tf.decode_raw(example["image"], tf.uint8), [2, 2]), [1, 2])
images, labels = tf.train.batch(
    [image, example["label"]], 4, capacity=3, allow_smaller_final_batch=True
)
print(images.name, images.shape, labels.shape)

(row,) = tf.train.slice_input_producer([np.arange(12)], num_epochs=1)
shuffled = tf.train.shuffle_batch({"row": row}, 3, capacity=8, min_after_dequeue=4, num_threads=2)
size = tf.train.range_input_producer(3, shuffle=False).dequeue()
padded = tf.train.batch_join([[tf.range(size + 1)]], 3, dynamic_pad=True)

with tf.Session() as sess:
    sess.run(tf.local_variables_initializer())
    coord = tf.train.Coordinator()
    threads = tf.train.start_queue_runners(sess, coord)
    print(sorted(np.concatenate([sess.run(shuffled)["row"] for _ in range(4)]).tolist()))
    print(sess.run(padded).tolist())
    try:
        while not coord.should_stop():
            print([x.tolist() for x in sess.run(tf.tuple([images, labels]))])
    except tf.errors.OutOfRangeError:
        print("done")
    finally:
        coord.request_stop()
    coord.join(threads)

tf.reset_default_graph()
_, line = tf.TextLineReader().read(tf.train.string_input_producer(["missing.csv"]))
lines = tf.train.shuffle_batch_join([[line]], 2, 4, 1)
try:
    with tf.train.MonitoredSession() as sess:
        sess.run(lines)
except tf.OpError as error:
    print(type(error).__name__, "missing.csv" in error.message)

tf.reset_default_graph()
tf.train.batch([tf.train.range_input_producer(3, shuffle=False).dequeue()], 4, name="numbers")
meta_graph = tf.train.export_meta_graph()
tf.reset_default_graph()
tf.train.import_meta_graph(meta_graph, import_scope="copy")
with tf.train.MonitoredSession() as sess:
    print(sess.run("copy/numbers:0").tolist())
