"""Runs the checks that need TPU cores in a process of their own, since JAX fixes its devices."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import headrace as tf

Topology, DeviceAssignment = tf.tpu.experimental.Topology, tf.tpu.experimental.DeviceAssignment
PLACES = [[[x, y, 0, core] for y in range(2) for x in range(2) for core in range(2)]]
# What TensorFlow writes for that topology.
SERIALIZED = bytes.fromhex(
    "0a04020201021001180822200000000000000001010000000100000100010000000100010101000001010001"
)


@pytest.mark.parametrize("checks", ["tpu_checks.py", "keras_checks.py"])
def test_on_four_emulated_cores(checks):
    pytest.importorskip("jax")
    env = os.environ | {"HEADRACE_EMULATED_TPUS": "4", "JAX_PLATFORMS": "cpu"}
    path = str(Path(__file__).with_name(checks))
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", path]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_topology():
    assert Topology(mesh_shape=[2, 2, 1, 2], device_coordinates=PLACES).serialized() == SERIALIZED
    topology = Topology(SERIALIZED)
    assert topology.device_coordinates.tolist() == PLACES
    assert (topology.mesh_rank, topology.num_tasks, topology.num_tpus_per_task) == (4, 1, 8)
    assert topology.tpu_device_name_at_coordinates([1, 0, 0, 1]) == "/task:0/device:TPU:3"
    assert (
        topology.cpu_device_name_at_coordinates([1, 0, 0, 1], "w") == "/job:w/task:0/device:CPU:0"
    )
    gappy = Topology(mesh_shape=[2, 2, 1, 2], device_coordinates=np.array(PLACES)[:, 1:])
    assert gappy.missing_devices.tolist() == [[0, 0, 0, 0]]
    assert DeviceAssignment.build(gappy).coordinates(0, 0) == (0, 0, 0, 1)
    with pytest.raises(ValueError, match="do not fit"):
        Topology(SERIALIZED.replace(b"\x18\x08", b"\x18\x07"))
    with pytest.raises(ValueError, match="outside the mesh"):
        Topology(mesh_shape=[1, 1, 1, 1], device_coordinates=PLACES)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"num_replicas": 3}, [[0], [1], [2]]),
        ({"num_replicas": 2, "computation_shape": [1, 2, 1, 1]}, [[0, 4], [1, 5]]),
        ({"num_replicas": 2, "computation_stride": [2, 1, 1, 2]}, [[0], [4]]),
    ],
)
def test_device_assignment(options, expected):
    mode = tf.tpu.experimental.DeviceOrderMode.AUTO
    own = DeviceAssignment.build(Topology(SERIALIZED), device_order_mode=mode, **options)
    cores = range(own.num_cores_per_replica)
    assert [[own.tpu_ordinal(r, c) for c in cores] for r in range(own.num_replicas)] == expected
    assert own.lookup_replicas(0, 0) == list(range(len(expected)))
    assert (own.tpu_device(), own.host_device()) == ("/task:0/device:TPU:0", "/task:0/device:CPU:0")
    with pytest.raises(ValueError, match="fit in a TPU mesh"):
        DeviceAssignment.build(own.topology, **options | {"num_replicas": 9})


def test_without_cores_or_with_remote_ones_the_errors_say_why():
    if tf.config.list_logical_devices("TPU"):
        pytest.skip("This machine has TPU cores.")
    resolver = tf.distribute.cluster_resolver.TPUClusterResolver
    assert tf.compat.v1.contrib.cluster_resolver.TPUClusterResolver is resolver
    with pytest.raises(ValueError, match="HEADRACE_EMULATED_TPUS"):
        resolver()
    with pytest.raises(ValueError, match="Remote TPUs"):
        resolver("my-tpu")
    with pytest.raises(tf.errors.NotFoundError, match="no TPU cores"):
        tf.tpu.experimental.initialize_tpu_system(resolver("local"))
    with pytest.raises(NotImplementedError, match="other tasks"):
        tf.config.experimental_connect_to_cluster(tf.train.ClusterSpec({"worker": ["localhost:1"]}))
