"""The published Sonnet, in a process where `tensorflow` is headrace."""

import importlib.util
import subprocess
import sys

import pytest

PROGRAM = """
import sys
import numpy as np
import sonnet as snt
import tensorflow as tf

class Model(snt.Module):
    def __init__(self):
        super().__init__()
        self.core, self.head = snt.UnrolledLSTM(8), snt.nets.MLP([8, 1])

    @tf.function
    def __call__(self, x):
        outputs, _ = self.core(x, self.core.initial_state(x.shape[1]))
        return self.head(outputs[-1])

tf.random.set_seed(0)
x = tf.random.normal([4, 16, 2])
y = tf.reduce_sum(x, axis=[0, 2])[:, None]
model, optimizer = Model(), snt.optimizers.Adam(0.05)

@tf.function
def step():
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(x) - y) ** 2)
    optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
    return loss

losses = [float(step()) for _ in range(60)]
assert losses[-1] < losses[0] / 20, losses
assert model.head.variables[0].name == "model/mlp/linear_0/b:0"
path = tf.train.Checkpoint(model=model).save(sys.argv[1])
restored = Model()
tf.train.Checkpoint(model=restored).restore(path)
np.testing.assert_allclose(restored(x), model(x), rtol=1e-5, atol=1e-6)
"""


@pytest.mark.skipif(not importlib.util.find_spec("sonnet"), reason="dm-sonnet is not installed")
def test_a_model_trains_and_is_checkpointed(tmp_path):
    (tmp_path / "train.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "headrace", "run", "train.py", "checkpoint"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
