"""Arrays cross between libraries without a way to change a tensor."""

import numpy as np
import pytest

import headrace as tf

dlpack = tf.experimental.dlpack


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64, np.uint8, np.complex64, bool])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_round_trip(dtype, shape):
    array = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    x = tf.constant(array)
    np.testing.assert_array_equal(np.from_dlpack(x), array, strict=True)
    np.testing.assert_array_equal(
        dlpack.from_dlpack(dlpack.to_dlpack(x)).numpy(), array, strict=True
    )


def test_views_are_exported_by_value():
    x = tf.transpose(tf.constant([[1, 2], [3, 4]]))[::-1]
    assert np.from_dlpack(x).tolist() == [[2, 4], [1, 3]]
    assert x.__dlpack_device__() == (1, 0)


def test_writes_on_either_side_do_not_reach_a_tensor():
    source = np.ones(3, np.float32)
    x = dlpack.from_dlpack(source.__dlpack__())
    source[:] = 2
    assert x.numpy().tolist() == [1, 1, 1]
    assert not np.shares_memory(np.from_dlpack(x), np.asarray(x, copy=False))


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs DLPack 1.0")
def test_a_shared_export_is_read_only_and_outlives_updates():
    variable = tf.Variable(tf.ones([4, 2]))
    shared = np.from_dlpack(variable.read_value(), copy=False)
    variable.scatter_add(tf.IndexedSlices(tf.ones([1, 2]), [0]))
    variable.assign_add(tf.ones([4, 2]))
    assert not shared.flags.writeable
    assert (shared == 1).all()


def test_refusals():
    with pytest.raises(BufferError, match="string"):
        dlpack.to_dlpack(tf.constant("a"))
    capsule = dlpack.to_dlpack(tf.constant(1))
    dlpack.from_dlpack(capsule)
    with pytest.raises(tf.errors.InvalidArgumentError, match="once"):
        dlpack.from_dlpack(capsule)
