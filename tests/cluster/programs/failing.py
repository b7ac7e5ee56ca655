"""One worker fails, and the others print what they see. Arguments: its number, and the way."""

import os
import signal
import sys
import time

import tensorflow as tf

culprit, way = int(sys.argv[1]), sys.argv[2]
strategy = tf.distribute.MultiWorkerMirroredStrategy()
me = int(strategy.run(lambda: tf.distribute.get_replica_context().replica_id_in_sync_group))
options = tf.distribute.experimental.CommunicationOptions(timeout_seconds=0.5)
hasty = tf.distribute.MultiWorkerMirroredStrategy(communication_options=options)
if me == culprit:
    if way == "late":  # It lives, and comes only when the test says so.
        while not os.path.exists(sys.argv[3]):
            time.sleep(0.05)
    elif way == "exit":
        sys.exit()
    else:
        os.kill(os.getpid(), signal.Signals[way])

chosen = hasty if way == "late" and me != culprit else strategy
step = tf.function(lambda: chosen.reduce("SUM", tf.ones([1000]), None))
for _ in range(2):
    try:
        for _ in range(5):
            step()
    except tf.errors.OpError as error:
        print(type(error).__name__, error, flush=True)
