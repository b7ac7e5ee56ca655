import numpy as np

from tests.op_table.case import Program, f32, i64

KEYS, VALUES = ["a", "b", "c"], [5, 0, 2]


def static(tf, keys=KEYS, values=VALUES, default=-1, **options):
    return tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(keys, values), default, **options
    )


def use_static(tf, **options):
    table = static(tf, **options)
    keys, values = table.export()
    sparse = tf.sparse.from_dense([["", "c"], ["z", ""]])
    found = table[tf.constant([["b", "?"]])], table.lookup(tf.constant("a")), table.lookup(sparse)
    return (
        found,
        table.size(),
        tf.gather(keys, tf.argsort(values)),
        table[tf.constant([], tf.string)],
    )


def use_vocabulary(tf, keys, asked, **options):
    filler = keys and tf.lookup.KeyValueTensorInitializer(
        keys, i64([0, 1]), value_dtype=tf.int64, key_dtype=tf.string if keys[0] == "a" else tf.int64
    )
    table = tf.lookup.StaticVocabularyTable(filler, 7, **options)
    return table[tf.constant(asked)], table.size()


def use_mutable(tf, default, values, **options):
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, default, **options)
    table.insert(KEYS, values)
    table.insert(KEYS[:1], values[2:])
    table.remove(tf.constant(["b", "z"]))
    asked = tf.constant(["a", "b", "c"])
    found = table.lookup(asked), table.lookup(asked, values * 2), table[asked[None]]
    return found, table.size(), tf.shape(table.export()[1])


def use_dense(tf, keys, empty, deleted, **options):
    keys = tf.constant(keys)
    table = tf.lookup.experimental.DenseHashTable(
        keys.dtype, tf.float32, -1.0, empty, deleted, 8, **options
    )
    table.insert_or_assign(keys[:3], f32([1, 2, 3]))
    stored = [
        tf.reverse(tf.reverse(x, [0]), [0]) for x in table.export()
    ]  # TensorFlow's would change.
    table.erase(keys[1:2])
    found = table.lookup(keys), table.size()
    tf.raw_ops.LookupTableImportV2(
        table_handle=table.resource_handle, keys=stored[0], values=stored[1]
    )
    return stored, found, table.lookup(keys)


def named_tables(tf):
    """TensorFlow 1's ops, whose handles are strings."""
    raw, types = tf.raw_ops, {"key_dtype": tf.string, "value_dtype": tf.int32}
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        fixed, changing = raw.HashTable(**types), raw.MutableHashTable(**types, shared_name="t")
        vectors = raw.MutableHashTableOfTensors(**types, value_shape=[1])
        session.run(raw.InitializeTable(table_handle=fixed, keys=KEYS, values=VALUES))
        session.run(raw.LookupTableInsert(table_handle=changing, keys=KEYS, values=VALUES))
        session.run(raw.LookupTableImport(table_handle=vectors, keys=["a"], values=[[1]]))
        again = raw.MutableHashTable(**types, shared_name="t")
        return session.run(
            [
                raw.LookupTableFind(table_handle=fixed, keys=["c", "d"], default_value=9),
                raw.LookupTableSize(table_handle=again),
                raw.LookupTableExport(table_handle=vectors, Tkeys=tf.string, Tvalues=tf.int32),
            ]
        )


def in_session(tf, initialize):
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        table = tf.compat.v1.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(KEYS, VALUES), -1
        )
        found = table.lookup(tf.constant(["c"]))
        if initialize:
            session.run(table.initializer)
            session.run(tf.compat.v1.tables_initializer())
        return (
            session.run(found),
            found.name,
            table.name,
            len(graph.get_collection("table_initializer")),
        )


def initialized_by_op(tf):
    handle = tf.raw_ops.HashTableV2(key_dtype=tf.int64, value_dtype=tf.string, shared_name="by_op")
    tf.raw_ops.InitializeTableV2(table_handle=handle, keys=i64([1]), values=["x"])
    return tf.raw_ops.LookupTableFindV2(table_handle=handle, keys=i64([1, 2]), default_value="")


ANONYMOUS = {"experimental_is_anonymous": True}
SCALARS, VECTORS = f32([1, 2, 3]), np.arange(6, dtype=np.float32).reshape(3, 2)
CASES = [
    Program(
        "static",
        use_static,
        covers="HashTableV2 LookupTableFindV2 LookupTableImportV2 "
        "LookupTableSizeV2 LookupTableExportV2",
    ),
    Program(
        "static-anonymous", lambda tf: use_static(tf, **ANONYMOUS), covers="AnonymousHashTable"
    ),
    Program(
        "to-strings",
        lambda tf: static(tf, i64([3, 1]), ["x", b"\0"], "?")[tf.constant(i64([1, 2]))],
    ),
    Program("same-twice", lambda tf: static(tf, ["a", "a"], [1, 1]).size()),
    Program("conflict", lambda tf: static(tf, ["a", "a"], [1, 2])),
    Program("lengths", lambda tf: static(tf, ["a", "b"], [1])),
    Program("key-dtype", lambda tf: static(tf)[tf.constant(1)]),
    Program("vectorized", lambda tf: tf.vectorized_map(static(tf).lookup, tf.constant(["c", "d"]))),
    Program("vocabulary", lambda tf: use_vocabulary(tf, ["a", "b"], [["b", "x", "y"]])),
    Program(
        "vocabulary-ints", lambda tf: use_vocabulary(tf, [4, 9], [9, 3], lookup_key_dtype=tf.int32)
    ),
    Program("vocabulary-none", lambda tf: use_vocabulary(tf, None, ["b", "x"])),
    Program(
        "mutable",
        lambda tf: use_mutable(tf, -1, SCALARS),
        covers="MutableHashTableV2 LookupTableInsertV2 LookupTableRemoveV2",
    ),
    Program(
        "mutable-anonymous",
        lambda tf: use_mutable(tf, -1, SCALARS, **ANONYMOUS),
        covers="AnonymousMutableHashTable",
    ),
    Program(
        "vectors", lambda tf: use_mutable(tf, [8, 9], VECTORS), covers="MutableHashTableOfTensorsV2"
    ),
    Program(
        "vectors-anonymous",
        lambda tf: use_mutable(tf, [8, 9], VECTORS, **ANONYMOUS),
        covers="AnonymousMutableHashTableOfTensors",
    ),
    Program("vectors-shape", lambda tf: use_mutable(tf, [8, 9], SCALARS)),
    Program(
        "dense",
        lambda tf: use_dense(tf, i64([3, 11, -5, 7]), -1, -2),
        covers="MutableDenseHashTableV2",
    ),
    Program(
        "dense-text",
        lambda tf: use_dense(tf, ["a", "b", "hello", "z"], "", "$", **ANONYMOUS),
        covers="AnonymousMutableDenseHashTable",
    ),
    Program(
        "dense-pairs",
        lambda tf: use_dense(tf, i64([[1, 2], [2, 1], [-3, 99], [0, 5]]), [0, 0], [0, 1]),
    ),
    Program("dense-reserved", lambda tf: use_dense(tf, i64([3, -1, 5]), -1, -2)),
    Program("by-op", initialized_by_op, traced=False, covers="InitializeTableV2"),
    Program("session", lambda tf: in_session(tf, True), traced=False),
    Program("uninitialized", lambda tf: in_session(tf, False)),
    Program(
        "named",
        named_tables,
        traced=False,
        covers="HashTable MutableHashTable MutableHashTableOfTensors InitializeTable "
        "LookupTableFind LookupTableSize LookupTableInsert LookupTableImport LookupTableExport",
    ),
]

TESTED_ELSEWHERE = dict.fromkeys(
    ["InitializeTableFromTextFile", "InitializeTableFromTextFileV2"], "tests/text/test_tables.py"
)
