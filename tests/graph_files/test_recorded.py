"""Graphs that real TensorFlow wrote give the results that it got."""

import gzip
import json
import random

import numpy as np
import pytest

import headrace as tf
from headrace._engine.core.function import Function
from headrace._engine.transforms.legacy import modernized
from tests.graph_files.programs import PROGRAMS
from tests.graph_files.record import FOLDER

v1 = tf.compat.v1


def load(name):
    graph_def = v1.GraphDef.FromString(gzip.decompress((FOLDER / f"{name}.pb.gz").read_bytes()))
    return graph_def, [*map(json.loads, (FOLDER / f"{name}.jsonl").read_text().splitlines())]


def imported(graph_def):
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    return graph


def check_runs(graph, runs):
    session = v1.Session(graph=graph)
    for fetches, feed, expected in runs:
        if isinstance(expected, str):
            with pytest.raises(getattr(tf.errors, expected)):
                session.run(fetches, feed)
            continue
        for got, want in zip(session.run(fetches, feed), expected, strict=True):
            if want is not None:
                assert np.shape(got) == np.shape(want), fetches
                np.testing.assert_allclose(got, want, 1e-4, 1e-5, err_msg=str(fetches))


@pytest.mark.parametrize("name", PROGRAMS)
def test_results(name):
    graph_def, runs = load(name)
    check_runs(imported(graph_def), runs)


@pytest.mark.parametrize("name", PROGRAMS)
def test_any_node_order_and_a_round_trip(name):
    graph_def, runs = load(name)
    nodes = list(graph_def.node)
    random.Random(0).shuffle(nodes)
    shuffled = v1.GraphDef(node=nodes, library=graph_def.library, versions=graph_def.versions)
    written = imported(shuffled).as_graph_def()
    assert {(n.name, *n.input) for n in written.node} == {(n.name, *n.input) for n in nodes}
    check_runs(imported(written), runs)


@pytest.mark.parametrize("name", [n for n in PROGRAMS if ["loss:0"] in [r[0] for r in load(n)[1]]])
def test_our_gradient_of_an_imported_graph(name):
    graph_def, runs = load(name)
    graph = imported(graph_def)
    with graph.as_default():
        (gradient,) = tf.gradients(*map(graph.get_tensor_by_name, ["loss:0", "x:0"]))
    ours = [[[f[0], gradient] if len(f) == 2 else f, *rest] for f, *rest in runs]
    check_runs(graph, ours)
    check_runs(graph, runs)  # The graph's own nodes still work.


def all_types(function):
    inner = [all_types(each) for node in function.nodes for each in node.functions()]
    return [node.type for node in function.nodes] + [name for types in inner for name in types]


def modern_types(name):
    graph = imported(load(name)[0])
    fed = [graph.get_tensor_by_name(f"{key}:0") for key in ("x", "flag", "count")]
    return all_types(modernized(Function("f", graph, fed, [graph.get_tensor_by_name("loss:0")])))


def test_each_branch_and_loop_becomes_one_node():
    types = modern_types("nested_loops")
    assert (types.count("If"), types.count("While")) == (1, 2)
    assert not {"Switch", "Merge", "Enter", "FakeParam"} & set(types)


def test_arrays_without_gradients_become_lists():
    types = modern_types("scan")
    assert "TensorListSetItem" in types
    assert not [name for name in types if name.startswith("TensorArray")]
