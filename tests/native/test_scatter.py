"""Scatters, segments and sparse optimizer steps: their values, and that they work in place."""

import numpy as np
import pytest

import headrace as tf
from headrace import _native
from headrace._engine.backends.cpu import segments
from headrace._engine.backends.cpu.lowering import implied_attrs
from headrace._engine.backends.cpu.sparse_steps import sparse_step
from headrace._engine.core.lookup import find_op
from headrace._engine.core.resources import VariableCell, box
from headrace._engine.ops.optimizers import FORMS
from tests.native.harness import check_native, native_settings, run_native
from tests.native.planning import address_of, is_one_plan, normal

TYPES = [np.float32, np.float64, np.int32, np.int64]


def values(dtype, *shape, seed=0):
    x = normal(*shape, seed=seed) if shape else np.float32(1.5)
    return np.asarray(np.where(abs(x) < 0.2, 1, x * 5), dtype)  # No zeros.


def places(count, *sizes, dtype=np.int32):
    return np.random.default_rng(1).integers(0, sizes, (count, len(sizes))).astype(dtype)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("merge", ["Update", "Add", "Sub", "Min", "Max"])
def test_tensor_scatters(merge, dtype):
    x = values(dtype, 5, 4, 19)
    for depth, index_type in (1, np.int32), (2, np.int64), (3, np.int32):
        indices = places(12, *x.shape[:depth], dtype=index_type).reshape(3, 4, depth)
        updates = values(dtype, 3, 4, *x.shape[depth:], seed=1)
        check_native(f"TensorScatter{merge}", x, indices, updates)


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.float16, np.complex64])
def test_any_element_can_be_replaced_or_gathered(dtype):
    x = values(np.int32, 6, 3).astype(dtype)
    check_native("TensorScatterUpdate", x, [[4], [0], [4]], x[:3])
    check_native("GatherNd", x, [[[5, 2]], [[0, 1]]])


def test_threads_share_the_rows():
    indices, updates = places(3000, 50), normal(3000, 40)
    check_native("ScatterNd", indices, updates, [50, 40], tol=1e-4)
    check_native("TensorScatterUpdate", normal(1000, 40), indices, updates)


@pytest.mark.parametrize("merge", ["Prod", "Min", "Max"])
def test_unsorted_segments(merge):
    ids = [[3, 0, -1], [3, 5, 0]]
    for dtype in TYPES:
        check_native(f"UnsortedSegment{merge}", values(dtype, 2, 3, 17), ids, 7)
    special = np.float32([-np.inf, np.inf, np.nan, 1, 1, np.nan])[:, None].repeat(17, 1)
    check_native(f"UnsortedSegment{merge}", special, [0, 1, 2, 2, 3, 3], 5)
    assert run_native(f"UnsortedSegment{merge}", normal(2), [0, 7], 7) is None


@pytest.mark.parametrize("bad", [[0, 3], [2, 0], [-1, 0], [0, 1 << 40]])
def test_bad_coordinates_are_reported_or_skipped(bad):
    x, indices, updates = normal(2, 3), np.int64([[1, 1], bad]), normal(2)
    assert run_native("GatherNd", x, indices) is None
    assert run_native("TensorScatterAdd", x, indices, updates) is None
    check_native("TensorScatterAdd", x, indices, updates, bad_indices_policy="IGNORE")


def check_step(op_type, states, *operands, is_native=True, **attrs):
    """Assert that the native form leaves the variables as the NumPy kernel does, or untouched."""
    op, operands = find_op(op_type), [np.asarray(x) for x in operands]

    def variables():
        cells = [VariableCell() for _ in states]
        for cell, state in zip(cells, states, strict=True):
            cell.assign(state.copy())
        return cells, [*map(box, cells), *operands]

    attrs = op.signature.complete_attrs(implied_attrs(op_type, [*states, *operands]) | attrs)
    expected, arrays = variables()
    wanted = op.bind_kernel(attrs)(*arrays) if is_native else None
    for instruction_set in _native.instruction_sets():
        with native_settings(instruction_set):
            cells, arrays = variables()
            np.testing.assert_equal(sparse_step(op, attrs)(arrays), wanted)
        for cell, other in zip(cells, expected, strict=True):
            np.testing.assert_allclose(cell.value, other.value, 2e-5, 2e-5)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("merge", ["Update", "Add", "Sub", "Mul", "Div", "Min", "Max"])
def test_variable_scatters(merge, dtype):
    x, indices = values(dtype, 6, 21), np.int64([[4, 0], [4, 5]])
    check_step(f"ResourceScatter{merge}", [x], indices, values(dtype, 2, 2, 21, seed=1))
    check_step(f"ResourceScatter{merge}", [x], indices, values(dtype))
    check_step(f"ResourceScatter{merge}", [x], [0, 6], values(dtype), is_native=False)
    if merge not in ("Mul", "Div"):
        check_step(f"ResourceScatterNd{merge}", [x], indices, values(dtype, 2))


def test_integer_division_never_traps():
    x = np.int32([-(2**31), 7, -7])
    check_step("ResourceScatterDiv", [x], [1, 2], np.int32([2, 0]), is_native=False)
    variable = tf.Variable(x)
    variable.scatter_div(tf.IndexedSlices([-1, 2, 2], [0, 1, 2]))
    assert variable.numpy().tolist() == [-(2**31), 3, -3]


@pytest.mark.parametrize("op_type", sorted(name for name in FORMS if "Sparse" in name))
def test_optimizer_steps(op_type):
    step, names, count = FORMS[op_type]
    at = names.index("indices")
    states = [abs(normal(9, 11, seed=i)) + 20 * (i == 2) for i in range(count)]
    operands = [np.float32(-0.5 if n == "lr_power" else 0.1 * i) for i, n in enumerate(names)]
    operands[at - 1] = normal(3, 11)
    flipped = {name: not value for name, value in (step.__kwdefaults__ or {}).items()}
    for indices, attrs in ([7, 0, 2], {}), ([7, 0, 2], flipped), ([7, 0, 7], {}), ([7, 0, 9], {}):
        operands[at] = indices
        check_step(op_type, states, *operands[count:], is_native=indices[2] == 2, **attrs)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_unique(dtype):
    for count in 1, 2, 3, 4, 64, 65, 1000:
        x = (places(count, 40)[:, 0].astype(dtype) - 20) << (np.iinfo(dtype).bits - 7)
        check_step("Unique", [], x)
        check_step("Unique", [], x, out_idx=tf.int64)


def _descend(table, ids):
    table.scatter_sub(tf.IndexedSlices(tf.gather(table, ids) * 0.5, ids))


def _twice(table, ids):
    _descend(table, ids)
    table.scatter_nd_add(ids[:, None], tf.gather_nd(table, ids[:, None] + 1))


def _in_loop(body):
    return lambda *args: tf.while_loop(lambda i: i < 3, lambda i: [body(*args) or i + 1], [0])


def _in_branch(table, ids):
    tf.cond(ids[0] > 0, lambda: _descend(table, ids), lambda: None)


@pytest.mark.parametrize(
    ("step", "is_whole"),
    [
        (_descend, True),
        (_in_loop(_descend), True),
        (_twice, False),
        (_in_loop(_twice), False),
        (_in_branch, False),
    ],
    ids=["once", "loop", "twice", "twice-in-loop", "branch"],
)
def test_a_step_never_copies_the_table(step, is_whole, monkeypatch):
    plans, describe_plan = [], segments.describe_plan
    ids, table, twin = tf.constant([7, 3, 7]), *[tf.Variable(normal(4000, 16)) for _ in range(2)]
    function = tf.function(lambda ids: step(table, ids), autograph=False)

    def describing(*args, **options):
        plans.append(describe_plan(*args, **options))
        return plans[-1]

    monkeypatch.setattr(segments, "describe_plan", describing)
    addresses = set()
    for _ in range(5):
        function(ids)
        step(twin, ids)
        addresses.add((address_of(table), address_of(twin)))
    assert len(addresses) == 1
    assert max(arena_bytes for _, arena_bytes, *_ in plans) < 4096
    assert is_one_plan(function, ids) == is_whole
    np.testing.assert_allclose(table, twin, 1e-6)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "planned"])
def test_a_scatter_spares_those_who_share_the_value(wrap):
    table = tf.Variable(np.arange(4.0))
    reverse = wrap(lambda ids: table.scatter_update(tf.IndexedSlices(table, ids)).handle is None)
    for _ in range(4):
        expected = table.numpy()[::-1].copy()
        reverse(tf.constant([3, 2, 1, 0]))
        np.testing.assert_array_equal(table, expected)
    bump = wrap(lambda: [table.read_value(), table.scatter_add(tf.IndexedSlices([1.0], [2]))][0])
    assert [x[2].numpy() for x in [bump() for _ in range(4)]] == [2, 3, 4, 5]


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "planned"])
@pytest.mark.parametrize("rows", [4, 40_000])
def test_a_bad_index_writes_nothing_and_keeps_earlier_writes(wrap, rows):
    table = tf.Variable(tf.zeros([rows]))

    @wrap
    def step(ids):
        table.scatter_add(tf.IndexedSlices([1.0], [0]))
        table.scatter_add(tf.IndexedSlices([1.0, 1.0], ids))

    for _ in range(3):
        step(tf.constant([1, 2]))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"indices\[1\] = -1 is not in"):
        step(tf.constant([1, -1]))
    assert table.numpy()[:4].tolist() == [4, 3, 3, 0]


def test_sparse_optimizer_steps_of_changing_sizes_stay_in_place():
    table, expected = tf.Variable(np.ones((500, 8), np.float32)), np.ones((500, 8))
    optimizer, squares = tf.compat.v1.train.AdagradOptimizer(0.1, 1.0), np.ones((500, 1))

    @tf.function
    def step(ids):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.gather(table, ids))
        optimizer.apply_gradients([(tape.gradient(loss, table), table)])

    addresses = set()
    for ids in np.random.default_rng(0).integers(0, 30, (40, 20)):
        step(ids)
        addresses.add(address_of(table))
        gradient = np.bincount(ids, minlength=500)[:, None]
        squares += gradient**2
        expected -= 0.1 * gradient / np.sqrt(squares)
    assert len(addresses) == 1
    np.testing.assert_allclose(table, expected, 1e-4, 1e-5)
