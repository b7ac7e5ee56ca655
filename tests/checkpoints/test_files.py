import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import headrace as tf
from tests.checkpoints.write_files import MATRIX, WORDS

FILES = Path(__file__).parent / "files"
WRITERS = sorted(path.name for path in FILES.iterdir())


@pytest.mark.parametrize("name", [*(f"{w}/sliced" for w in WRITERS), "tensorflow/single_file"])
def test_slices_and_strings_are_read(name):
    reader = tf.train.load_checkpoint(FILES / name)
    assert reader.get_variable_to_shape_map() == {"matrix": [200, 3], "words": [3], "flag": []}
    np.testing.assert_array_equal(reader.get_tensor("matrix"), MATRIX)
    assert reader.get_tensor("words").tolist() == WORDS.tolist()
    assert reader.get_tensor("flag") is np.True_


@pytest.mark.parametrize("writer", WRITERS)
def test_objects_and_slots_are_restored_as_they_appear(writer):
    model, optimizer = tf.Module(), tf.compat.v1.train.AdamOptimizer(0.5)
    checkpoint = tf.train.Checkpoint(model=model, optimizer=optimizer)
    status = checkpoint.restore(tf.train.latest_checkpoint(FILES / writer))
    with pytest.raises(AssertionError, match="Unresolved"):
        status.assert_consumed()
    model.half = tf.Variable([0.0], dtype=tf.bfloat16)
    model.layers = [{}]
    weights = model.layers[0]["a/b.c"] = tf.Variable([0.0, 0.0])
    model.layers.append((tf.Variable(0, dtype=tf.int64),))
    np.testing.assert_allclose(weights, [0.5, 2.5], 1e-4)
    optimizer.apply_gradients([(tf.zeros(2), weights)])
    status.assert_consumed()
    np.testing.assert_allclose(optimizer.get_slot(weights, "m"), [0.09, -0.09], 1e-5)
    assert (int(model.layers[1][0]), float(model.half[0]), int(checkpoint.save_counter)) == (
        3,
        0.5,
        1,
    )


@pytest.mark.parametrize("suffix", ["index", "data-00000-of-00001"])
def test_damage_is_named_and_never_passes_silently(tmp_path, suffix):
    shutil.copytree(FILES / "tensorflow", tmp_path, dirs_exist_ok=True)
    path = tmp_path / f"sliced.{suffix}"
    whole = path.read_bytes()

    def read_all():
        reader = tf.train.load_checkpoint(tmp_path / "sliced")
        return {key: reader.read(key).tolist() for key in reader.shapes}

    expected, refused = read_all(), 0
    places = range(0, len(whole), 7)
    flipped = [whole[:i] + bytes([whole[i] ^ 16]) + whole[i + 1 :] for i in places]
    for data in [
        *flipped,
        *(whole[:i] for i in places),
        b"version https://git-lfs.github.com/spec/v1",
    ]:
        path.write_bytes(data)
        try:
            assert read_all() == expected  # Padding and unused blocks may be hit.
        except tf.errors.DataLossError as error:
            refused += path.name in str(error)
    assert refused > 1.8 * len(places)
    path.unlink()
    with pytest.raises(tf.errors.NotFoundError, match=path.name):
        read_all()


def test_one_file_of_a_bundle_points_to_its_prefix():
    with pytest.raises(tf.errors.DataLossError, match="Pass its prefix"):
        tf.train.load_checkpoint(FILES / "tensorflow" / "sliced.index")


def test_merging_keeps_slices(tmp_path):
    prefixes = [str(tmp_path / "parts" / name) for name in "ab"]
    for prefix, spec, value in zip(prefixes, ["3 0,1", "3 1,2"], [[1], [2, 3]], strict=True):
        tf.raw_ops.SaveV2(
            prefix=prefix, tensor_names=["v"], shape_and_slices=[spec], tensors=[value]
        )
    merged = str(tmp_path / "merged")
    tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=prefixes, destination_prefix=merged)
    assert sorted(os.listdir(tmp_path)) == ["merged.data-00000-of-00001", "merged.index"]
    part = tf.raw_ops.RestoreSlice(
        file_pattern=merged, tensor_name="v", shape_and_slice="3 0,2", dt=tf.int32
    )
    assert part.numpy().tolist() == [1, 2]


def test_the_oldest_ops_round_trip(tmp_path):
    name = str(tmp_path / "old")
    tf.raw_ops.Save(filename=name, tensor_names=["v"], data=[[1.0]])
    assert tf.raw_ops.Restore(file_pattern=name, tensor_name="v", dt=tf.float32).numpy() == 1
    tf.raw_ops.SaveSlices(filename=name, tensor_names=["v"], shapes_and_slices=[""], data=[2.0])
    assert tf.train.load_variable(name, "v:0") == 2
