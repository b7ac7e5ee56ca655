"""A character model that carries its state from batch to batch, then samples text."""

import numpy as np
import tensorflow as tf
from tensorflow.contrib import legacy_seq2seq, rnn

TEXT = "the quick brown fox jumps over the lazy dog " * 4
CHARS = sorted(set(TEXT))


class Model:
    def __init__(self, batch, keep):
        self.inputs = tf.placeholder(tf.int32, [batch, None])
        self.targets = tf.placeholder(tf.int32, [batch, None])
        cells = [rnn.DropoutWrapper(rnn.BasicLSTMCell(16), output_keep_prob=keep) for _ in "ab"]
        cell = rnn.MultiRNNCell(cells)
        self.initial = cell.zero_state(batch, tf.float32)
        with tf.device("/cpu:0"):
            embedded = tf.nn.embedding_lookup(tf.get_variable("table", [27, 8]), self.inputs)
        outputs, self.final = tf.nn.dynamic_rnn(cell, embedded, initial_state=self.initial)
        weights, bias = tf.get_variable("w", [16, 27]), tf.get_variable("b", [27])
        self.logits = tf.nn.xw_plus_b(tf.reshape(outputs, [-1, 16]), weights, bias)
        targets = tf.reshape(self.targets, [-1])
        ones = tf.ones_like(targets, tf.float32)
        self.loss = tf.reduce_mean(
            legacy_seq2seq.sequence_loss_by_example([self.logits], [targets], [ones])
        )


keep = tf.placeholder_with_default(1.0, [])
with tf.variable_scope("model", initializer=tf.random_uniform_initializer(-0.5, 0.5, seed=2)):
    trainer = Model(2, keep)
with tf.variable_scope("model", reuse=True):
    sampler = Model(1, 1.0)
variables = tf.trainable_variables()
gradients, norm = tf.clip_by_global_norm(tf.gradients(trainer.loss, variables), 0.3)
rate = tf.Variable(0.0, trainable=False)
train = tf.train.AdamOptimizer(rate, epsilon=1e-4).apply_gradients(zip(gradients, variables))  # noqa: B905
print([v.name for v in tf.global_variables()])

ids = np.array([CHARS.index(c) for c in TEXT]).reshape(2, -1)
supervisor = tf.train.Supervisor(logdir="logs", save_model_secs=0)
with supervisor.managed_session() as sess:
    rate.load(0.03, sess)
    state = sess.run(trainer.initial)
    for at in range(0, 80, 8):
        feed = {trainer.inputs: ids[:, at : at + 8], trainer.targets: ids[:, at + 1 : at + 9]}
        for i, (c, h) in enumerate(trainer.initial):
            feed[c], feed[h] = state[i].c, state[i].h
        loss, size, state, _ = sess.run([trainer.loss, norm, trainer.final, train], feed)
        print("loss", loss, "norm", size)
    state, text = sess.run(sampler.initial), "t"
    for _ in range(6):
        feed = {sampler.inputs: [[CHARS.index(text[-1])]], sampler.initial: state}
        logits, state = sess.run([sampler.logits, sampler.final], feed)
        text += CHARS[logits.argmax()]
    print(repr(text), supervisor.saver.save(sess, supervisor.save_path))
