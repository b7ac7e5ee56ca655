import os

import pytest

import headrace as tf

gfile, v1 = tf.io.gfile, tf.compat.v1


def test_reads_writes_and_finds_files(tmp_path):
    path = tmp_path / "é [1]" / "a.txt"
    tf.function(lambda data: tf.io.write_file(str(path), data))(b"one\0")
    read = tf.function(lambda: tf.io.read_file(f"file://{path}"))
    assert read().numpy() == b"one\0"
    path.chmod(0o600)
    tf.io.write_file(path, "two")
    assert read().numpy() == b"two"
    assert path.stat().st_mode & 0o777 == 0o600
    assert tf.io.matching_files([rf"{tmp_path}/* \[1]/[^b]*"]).numpy().tolist() == [bytes(path)]
    assert tf.io.match_filenames_once(f"{tmp_path}/*/*").numpy().tolist() == [bytes(path)]


def test_errors_name_the_file(tmp_path):
    with pytest.raises(tf.errors.NotFoundError, match="absent"):
        tf.io.read_file(tmp_path / "absent")
    with pytest.raises(tf.errors.UnimplementedError, match="gs://bucket"):
        tf.io.read_file("gs://bucket/file")
    with pytest.raises(tf.errors.FailedPreconditionError, match=tmp_path.name):
        tf.io.write_file(tmp_path, "")


def test_a_loaded_model_uses_only_paths_that_it_is_given(tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("hidden")
    model = tf.Module()
    text = [tf.TensorSpec([], tf.string)]
    model.read = tf.function(lambda: tf.io.read_file(str(secret)), [])
    model.write = tf.function(lambda: tf.io.write_file(str(secret), ""), [])
    model.find = tf.function(lambda: tf.io.matching_files(f"{tmp_path}/model/*/../../*"), [])
    model.log = tf.function(
        lambda: tf.raw_ops.CreateSummaryFileWriter(
            writer=tf.raw_ops.SummaryWriter(),
            logdir=str(tmp_path),
            max_queue=0,
            flush_millis=0,
            filename_suffix="",
        ),
        [],
    )
    model.first = tf.function(lambda x: tf.io.read_file(tf.io.matching_files(x)[0]), text)
    tf.saved_model.save(model, tmp_path / "model")
    loaded = tf.saved_model.load(tmp_path / "model")
    for function in (loaded.read, loaded.write, loaded.find, loaded.log):
        with pytest.raises(tf.errors.PermissionDeniedError):
            function()
    assert loaded.first(f"{tmp_path}/sec*").numpy() == b"hidden"


def test_gfile_objects(tmp_path):
    path = tmp_path / "a"
    with gfile.GFile(path, "w") as file:
        file.write("é1\r\n")
        file.write(b"b")
        assert (file.size(), file.tell()) == (6, 6)
        with pytest.raises(tf.errors.PermissionDeniedError):
            file.read()
    with v1.gfile.Open(path, "ab") as file:
        file.write("c")
    with gfile.GFile(path) as file:
        assert file.readlines() == ["é1\n", "bc"]
        file.seek(0)
        assert (file.read(1), file.read()) == ("é", "1\r\nbc")
    assert gfile.GFile(path, "rb").read(1) == b"\xc3"
    with gfile.GFile(path, "w+") as file:
        file.write("ab")
        assert file.read(1) == "a"
        file.write("c")
        assert file.read() == "bc"
    missing = gfile.GFile(tmp_path / "missing")
    with pytest.raises(tf.errors.NotFoundError):
        missing.read()


def test_gfile_functions(tmp_path):
    folder = gfile.join(tmp_path, "a", "b")
    gfile.makedirs(folder)
    gfile.mkdir(folder)
    first, second = gfile.join(folder, "x"), gfile.join(folder, "y")
    tf.io.write_file(first, "abc")
    gfile.copy(first, second)
    for move in (gfile.copy, gfile.rename, v1.gfile.Copy, v1.gfile.Rename):
        with pytest.raises(tf.errors.AlreadyExistsError):
            move(first, second)
    gfile.rename(first, second, overwrite=True)
    assert gfile.listdir(folder) == v1.gfile.ListDirectory(dirname=folder) == ["y"]
    assert gfile.glob([f"{tmp_path}/*/*/?"]) == v1.gfile.Glob(second) == [second]
    assert [files for _, _, files in gfile.walk(tmp_path, topdown=False)] == [["y"], [], []]
    assert (gfile.stat(second).length, gfile.stat(folder).is_directory) == (3, True)
    assert gfile.isdir(folder) and gfile.exists(tf.constant(second)) and not gfile.exists(first)
    gfile.remove(second)
    gfile.rmtree(tmp_path / "a")
    assert os.listdir(tmp_path) == [] and "file" in gfile.get_registered_schemes()
    for function in (gfile.remove, gfile.rmtree, gfile.stat, gfile.listdir, gfile.mkdir):
        with pytest.raises(tf.errors.NotFoundError):
            function(folder)


def test_csv_as_people_save_it():
    lines = ["\ufeff1,a\r\n", '2,"b, ""c"""\r']
    numbers, words = tf.io.decode_csv(lines, [0, ""])
    assert (numbers.numpy().tolist(), words.numpy().tolist()) == ([1, 2], [b"a", b'b, "c"'])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"record 1, '2;b'.*delimiter ';'"):
        tf.io.decode_csv(["1,a", "2;b"], [0, ""])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"field 0 of record 0.*'id' is not"):
        tf.io.decode_csv(["id,word"], [0, ""])


def test_image_codecs_are_also_in_io():
    png = tf.io.encode_png(tf.ones([1, 2, 3], tf.uint8))
    assert v1.io.decode_image(png).shape == (1, 2, 3) and not tf.io.is_jpeg(png)
