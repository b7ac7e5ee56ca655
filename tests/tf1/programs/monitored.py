"""Training with hooks that stops, resumes from its checkpoint, and ends with its input."""

import glob
import os

import numpy as np
import tensorflow as tf


class Reporter(tf.train.SessionRunHook):
    def __init__(self, loss):
        self.loss = loss

    def after_create_session(self, session, coord):
        print("start at", session.run(tf.train.get_global_step()))

    def before_run(self, context):
        return tf.train.SessionRunArgs({"loss": self.loss})

    def after_run(self, context, values):
        print("loss", values.results["loss"])

    def end(self, session):
        print("end")


class Listener(tf.train.CheckpointSaverListener):
    def after_save(self, session, step):
        print("saved", step)


def build():
    tf.reset_default_graph()
    x = np.random.RandomState(0).randn(24, 2).astype("float32")
    example = tf.train.slice_input_producer([x, x[:, :1] * 2 + 1], 1, shuffle=False)
    features, targets = tf.train.batch(example, 4)
    outputs = tf.layers.dense(features, 1, kernel_initializer=tf.ones_initializer())
    loss = tf.identity(tf.losses.mean_squared_error(targets, outputs), "loss")
    tf.summary.scalar("error", loss)
    step = tf.train.get_or_create_global_step()
    return loss, tf.train.GradientDescentOptimizer(0.1).minimize(loss, step)


def show(values):
    print("logged", values["loss"])
    return ""


for limit in (3, 100):
    loss, train = build()
    final = tf.train.FinalOpsHook(tf.trainable_variables()[1])
    hooks = [tf.train.StopAtStepHook(last_step=limit), tf.train.NanTensorHook(loss), final]
    hooks += [Reporter(loss), tf.train.LoggingTensorHook(["loss"], 2, formatter=show)]
    options = {"save_checkpoint_steps": 4, "save_summaries_steps": 1}
    with tf.train.MonitoredTrainingSession("", True, "run", hooks=hooks, **options) as session:
        while not session.should_stop():
            session.run(train)
    print(*final.final_ops_values, sorted(map(os.path.basename, glob.glob("run/*.index"))))

tf.summary.FileWriterCache.clear()
events = [e for path in glob.glob("run/events*") for e in tf.train.summary_iterator(path)]
print(sum(value.tag == "error" for event in events for value in event.summary.value))

loss, train = build()
scaffold = tf.train.Scaffold(init_fn=lambda scaffold, session: print("initialized"))
saving = tf.train.CheckpointSaverHook(
    "other", save_steps=5, scaffold=scaffold, listeners=[Listener()]
)
with tf.train.SingularMonitoredSession([saving], scaffold) as session:
    print(session.run_step_fn(lambda step_context: step_context.run_with_hooks([loss, train])[0]))
    while True:
        session.run(train)
print(session.should_stop(), tf.get_default_graph().finalized)
