"""Native matrix products and Einsum against NumPy."""

import itertools

import numpy as np
import pytest

from headrace._engine.compiler.contractions_ops import fused_op
from tests.native.harness import check_native, native_plan, run_native

FLIPS = list(itertools.product([False, True], repeat=2))


def normal(*shape, scale=1.0):
    return (np.random.default_rng(shape).standard_normal(shape) * scale).astype(np.float32)


def operands(rows, depth, columns, flip_a=False, flip_b=False):
    a, b = normal(rows, depth), normal(depth, columns, scale=depth**-0.5)
    return a.T.copy() if flip_a else a, b.T.copy() if flip_b else b


@pytest.mark.parametrize("rows", [1, 2, 3, 4, 5, 6, 7, 8, 13])
def test_every_edge_of_a_tile(rows):
    for columns in (1, 3, 4, 8, 9, 16, 17, 31, 48, 64, 65, 135):
        check_native("MatMul", *operands(rows, 5, columns))


@pytest.mark.parametrize(("flip_a", "flip_b"), FLIPS)
@pytest.mark.parametrize(
    "sizes",
    [
        (1, 1, 1),
        (7, 1, 9),
        (1, 700, 531),
        (3, 37, 203),
        (203, 77, 1),
        (128, 256, 10),
        (101, 700, 211),
        (30, 90, 1100),
        (27, 9001, 33),
        (1, 300_000, 1),
    ],
    ids=str,
)
def test_blocks_and_transposes(sizes, flip_a, flip_b):
    a, b = operands(*sizes, flip_a, flip_b)
    flips = {"transpose_a": flip_a, "transpose_b": flip_b}
    (plain,) = check_native("MatMul", a, b, **flips)
    (packed,) = check_native("MatMul", a, b, stable=(1,), **flips)
    np.testing.assert_array_equal(plain, packed)


@pytest.mark.parametrize(("adj_x", "adj_y"), FLIPS)
@pytest.mark.parametrize(
    ("left", "right"), [((5,), (5,)), ((2, 3), ()), ((), (2, 3)), ((2, 1, 3), (4, 1)), ((1,), (1,))]
)
def test_batches_broadcast(left, right, adj_x, adj_y):
    for rows, depth, columns in [(9, 20, 19), (1, 20, 7), (7, 20, 1), (1, 20, 1)]:
        x = normal(*left, *((depth, rows) if adj_x else (rows, depth)))
        y = normal(*right, *((columns, depth) if adj_y else (depth, columns)))
        check_native("BatchMatMulV2", x, y, adj_x=adj_x, adj_y=adj_y, stable=(1,))


def test_other_batch_versions():
    x, y = normal(7, 40, 50), normal(7, 50, 60, scale=0.1)
    check_native("BatchMatMul", x, y)
    check_native("BatchMatMulV3", x, y, Tout=np.float32)


@pytest.mark.parametrize(
    "equation",
    [
        "bqhd,bkhd->bhqk",
        "bhqk,bkhd->bqhd",
        "bhqk,bqhd->bkhd",
        "bqd,dhk->bqhk",
        "bqhk,hkd->bqd",
        "bqd,bqk->dk",
        "bqd,dk->kbq",
        "qd,qd->q",
        "qd,qd->",
        "q,k->qk",
        "qqd,dk->qk",
        "...d,dk->...k",
        "q,->q",
    ],
)
def test_einsum(equation):
    sizes = {"b": 2, "q": 13, "k": 21, "h": 3, "d": 17, ".": 2}
    terms = equation.split("->")[0].split(",")
    inputs = [normal(*[sizes[label] for label in term]) for term in terms]
    check_native("Einsum", inputs, equation=equation, tol=1e-4)
    check_native("Einsum", inputs, equation=equation, tol=1e-4, stable=(1,))


@pytest.mark.parametrize("activation", ["", "Relu", "Relu6", "LeakyRelu"])
@pytest.mark.parametrize(
    "sizes", [(13, 9, 35), (1, 400, 99), (9, 9, 1), (20, 700, 32), (9, 8200, 7)], ids=str
)
def test_epilogues(sizes, activation):
    rows, _, columns = sizes
    given = {"scale": 4 * normal(columns), "bias": normal(columns)[::-1].copy()}
    given["residual"] = normal(rows, columns)
    given["bias"][0] = np.nan
    for steps in ([], ["bias"], ["residual"], ["scale", "bias", "residual"]):
        for flip_b in (False, True):
            check_native(
                fused_op("MatMul").name,
                *operands(*sizes, flip_b=flip_b),
                [given[step] for step in steps],
                epilogue=steps,
                activation=activation,
                alpha=0.3,
                transpose_b=flip_b,
                tol=1e-4,
            )


def test_bias_follows_the_last_axis_of_an_einsum():
    x, y = normal(5, 7, 9), normal(9, 3, 11)
    for equation, size in [("bqd,dhk->bqhk", 11), ("bqd,dhk->bhkq", 7)]:
        attrs = {"equation": equation, "epilogue": ["bias"], "N": 2}
        check_native(fused_op("Einsum").name, x, y, [normal(size)], **attrs)


def test_long_sums_stay_accurate():
    a = np.full((8, 1 << 18), 0.1, np.float32)
    (result,) = run_native("MatMul", a, a, transpose_b=True)
    np.testing.assert_allclose(result, 0.01 * (1 << 18), rtol=1e-5)


@pytest.mark.parametrize(
    ("op", "a", "b"),
    [
        ("MatMul", normal(2, 3), normal(4, 5)),
        ("MatMul", normal(2, 2, 3), normal(3, 5)),
        ("MatMul", normal(2, 0), normal(0, 5)),
        ("MatMul", np.ones((2, 2), complex), np.ones((2, 2), complex)),
        ("BatchMatMulV2", normal(2, 2, 3), normal(3, 3, 5)),
        ("BatchMatMul", normal(2, 2, 3), normal(1, 3, 5)),
    ],
)
def test_leaves_invalid_empty_and_wide_inputs_to_numpy(op, a, b):
    assert native_plan(op, a, b) is None


@pytest.mark.parametrize("sizes", [(64, 785, 203), (33, 2001, 130)])
def test_threads_that_share_out_the_depth_give_the_same_bits(sizes):
    check_native("MatMul", *operands(*sizes))
