"""TF_CONFIG, and strategies that have no other worker to wait for."""

import json
import subprocess
import sys

import pytest

import headrace as tf
from tests.cluster.harness import ENVIRONMENT, PIPES

Resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver
Strategy = tf.distribute.MultiWorkerMirroredStrategy
A, B = "127.0.0.1:1", "127.0.0.1:2"  # No test here gets as far as connecting.


@pytest.fixture
def configure(monkeypatch):
    def set_config(cluster, job="worker", index=0, **more):
        config = {"cluster": cluster, "task": {"type": job, "index": index}, **more}
        monkeypatch.setenv("TF_CONFIG", json.dumps(config))

    return set_config


def test_the_resolver_follows_the_environment_unless_overridden(configure):
    resolver = Resolver()
    configure({"worker": [A, B]}, index="1", rpc_layer="grpc")
    assert (resolver.task_type, resolver.task_id) == ("worker", 1)
    assert resolver.master() == f"grpc://{B}" and resolver.master("worker", 0, "x") == f"x://{A}"
    resolver.task_id = 0
    assert resolver.master() == Resolver(task_id=0).master() == f"grpc://{A}"
    configure({"worker": [A]})
    assert resolver.master() == "" and resolver.cluster_spec().as_dict() == {"worker": [A]}


@pytest.mark.parametrize("text", ["{'cluster': 1}", "[]", '{"task": 3}'])
def test_bad_json_is_named(monkeypatch, text):
    monkeypatch.setenv("TF_CONFIG", text)
    with pytest.raises(ValueError, match="TF_CONFIG"):
        Strategy()


@pytest.mark.parametrize(
    ("cluster", "job", "index", "message"),
    [
        ({"worker": [A, B]}, "worker", 2, "name no chief or worker"),
        ({"worker": [A], "ps": [B]}, "ps", 0, "name no chief or worker"),
        ({"chief": [A, B]}, "chief", 0, "at most one chief"),
        ({"workers": [A, B]}, "workers", 0, "not \\['workers'\\]"),
        ({"worker": [A, "127.0.0.1"]}, "worker", 0, "task:1 must be like `host:port`"),
        ({"worker": ["0.0.0.0:1", B]}, "worker", 0, "task:0 must name one host"),
    ],
)
def test_a_bad_cluster_is_refused(configure, cluster, job, index, message):
    configure(cluster, job, index)
    with pytest.raises(ValueError, match=message):
        Strategy()


@pytest.mark.parametrize(("job", "workers"), [("worker", [A]), ("evaluator", [A, B])])
def test_a_lone_worker_and_an_evaluator_work_alone(configure, job, workers):
    configure({"worker": workers, "evaluator": [B]}, job)
    strategy = tf.distribute.experimental.MultiWorkerMirroredStrategy()
    assert isinstance(strategy, Strategy) and strategy.cluster_resolver.task_type == job
    assert strategy.num_replicas_in_sync == 1 and not strategy.extended._in_multi_worker_mode()


def test_no_configuration_means_one_worker_and_no_jax():
    text = """
import sys, headrace as tf
strategy = tf.distribute.MultiWorkerMirroredStrategy()
with strategy.scope():
    weight = tf.Variable(2)
print(int(strategy.reduce("SUM", strategy.run(lambda: weight * 3), None)), "jax" in sys.modules)
"""
    variables = {name: value for name, value in ENVIRONMENT.items() if name != "JAX_PLATFORMS"}
    assert (
        subprocess.run([sys.executable, "-c", text], env=variables, **PIPES).stdout == "6 False\n"
    )


def test_options_are_checked_and_merged():
    names = tf.distribute.experimental
    merged = names.CommunicationOptions(8, 1, "ring").merge(names.CollectiveHints(0, 2))
    assert (merged.bytes_per_pack, merged.timeout_seconds) == (8, 2)
    assert merged.implementation is names.CollectiveCommunication.RING
    for bad in ({"bytes_per_pack": -1}, {"timeout_seconds": -1}, {"implementation": "MPI"}):
        with pytest.raises(ValueError, match=r"-1|MPI"):
            names.CommunicationOptions(**bad)
    with pytest.raises(ValueError, match="CommunicationOptions"):
        Strategy(communication_options=3)


def test_a_collective_op_outside_a_cluster():
    with pytest.raises(tf.errors.FailedPreconditionError, match="not in a cluster"):
        tf.raw_ops.CollectiveBcastSendV2(input=1.0, group_size=2, group_key=0, instance_key=0)
