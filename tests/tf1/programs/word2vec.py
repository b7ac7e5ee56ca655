"""Skip-gram embeddings. Negative samples are fed, so that runs can be compared."""

import numpy as np
import tensorflow as tf

graph = tf.Graph()
with graph.as_default():
    with tf.name_scope("inputs"):
        words = tf.placeholder(tf.int32, shape=[8])
        context = tf.placeholder(tf.int32, shape=[8, 1])
        negatives = tf.placeholder(tf.int64, [4])
    with tf.device("/cpu:0"), tf.name_scope("embeddings"):
        embeddings = tf.Variable(tf.random_uniform([20, 6], -1.0, 1.0, seed=1))
        weights = tf.Variable(tf.truncated_normal([20, 6], stddev=0.4, seed=2))
        biases = tf.Variable(tf.zeros([20]))
    embedded = tf.nn.embedding_lookup(embeddings, words)
    samples = negatives, tf.fill([8, 1], 0.2), tf.fill([4], 0.2)
    loss = tf.reduce_mean(
        tf.nn.nce_loss(weights, biases, context, embedded, 4, 20, sampled_values=samples)
    )
    drawn = tf.reduce_mean(tf.nn.nce_loss(weights, biases, context, embedded, 4, 20))
    tf.summary.scalar("loss", loss)
    train = tf.train.AdagradOptimizer(1.0).minimize(loss)
    unit = embeddings / tf.sqrt(tf.reduce_sum(tf.square(embeddings), 1, keep_dims=True))
    similarity = tf.matmul(tf.nn.embedding_lookup(unit, [3]), unit, transpose_b=True)
    merged, init = tf.summary.merge_all(), tf.global_variables_initializer()

random = np.random.RandomState(0)
with tf.Session(graph=graph) as session:
    writer = tf.summary.FileWriter("logs", session.graph)
    init.run()
    for step in range(8):
        batch = random.randint(19, size=8)
        feed = {words: batch, context: batch[:, None] + 1, negatives: random.permutation(20)[:4]}
        metadata = tf.RunMetadata()
        _, summary, value = session.run([train, merged, loss], feed, run_metadata=metadata)
        writer.add_summary(summary, step)
        print("loss", value)
    writer.close()
    print(*(-similarity.eval()[0]).argsort()[:5], drawn.eval(feed) > 0, embeddings.name)
