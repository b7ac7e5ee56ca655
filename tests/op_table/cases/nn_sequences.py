"""CTC, embeddings and candidate sampling."""

from tests.op_table.case import OpCase, Program, f32, i32, i64, normal
from tests.op_table.cases.random import seeded

LOGITS, LENGTHS = normal(6, 3, 4) * 2, i32([6, 4, 5])
LABELS = i64([[0, 0], [0, 1], [0, 2], [1, 0], [2, 0], [2, 1]]), i32([1, 1, 2, 0, 2, 1])
DENSE = i32([[1, 1, 2], [3, 0, 0], [2, 1, 0]]), i32([3, 1, 2])
TABLE, TRUE = normal(7, 2), i64([[0, 3], [6, 1]])
SHARDS = [TABLE[:3], TABLE[3:5], TABLE[5:]]
BAGS = i64([[0, 0], [0, 1], [2, 0], [2, 1], [2, 2]])


def sparse_labels(tf):
    return tf.SparseTensor(*LABELS, [3, 3])


def with_gradient(tf, function, x):
    x = tf.constant(x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
        loss = y * y
    return y, tf.convert_to_tensor(tape.gradient(loss, x))


def sampler(name, **options):
    function = name.lower().replace("-", "_") + "_candidate_sampler"
    return seeded(
        function,
        lambda tf: [
            getattr(tf.random, function)(TRUE, 2, 5, unique, 7, seed=3, **options)
            for unique in (True, False)
        ],
        covers=name.replace("-", "") + "CandidateSampler",
    )


def sparse_lookups(tf):
    ids = tf.SparseTensor(BAGS, i64([1, 6, 2, 2, 0]), [4, 3])
    weights = ids.with_values(f32([1, 2, 0.5, 3, 1]))
    return [
        with_gradient(tf, lambda t, w=w, c=c: tf.nn.embedding_lookup_sparse(t, ids, w, c), TABLE)
        for w in (None, weights)
        for c in ("sum", None, "sqrtn")
    ], tf.compat.v1.nn.embedding_lookup_sparse(SHARDS, ids, weights, max_norm=1.0)


def safe_lookups(tf):
    ids = tf.SparseTensor(BAGS, i64([1, -1, 2, 2, 0]), [4, 3])
    weights = ids.with_values(f32([-1, 2, 0.5, 3, 1]))
    deep = tf.SparseTensor([[0, 1, 0], [1, 0, 0], [1, 0, 1]], i64([3, 4, 5]), [2, 2, 2])
    return [
        tf.nn.safe_embedding_lookup_sparse(TABLE, ids),
        tf.nn.safe_embedding_lookup_sparse(SHARDS, ids, weights, default_id=3),
        tf.nn.safe_embedding_lookup_sparse(TABLE, deep, combiner="sqrtn"),
        tf.compat.v1.nn.safe_embedding_lookup_sparse(TABLE, ids, weights, "sum"),
    ]


def sampled_losses(tf):
    given = normal(7), TRUE, normal(2, 2), 4, 7, 2
    return [
        with_gradient(tf, lambda table, loss=loss: loss(table, *given), TABLE)
        for nn in (tf.nn, tf.compat.v1.nn)
        for loss in (nn.nce_loss, nn.sampled_softmax_loss)
    ]


CASES = [
    OpCase("CTCLoss", LOGITS, *LABELS, LENGTHS, grad=0),
    OpCase(
        "CTCLoss",
        LOGITS,
        *LABELS,
        LENGTHS,
        id="unmerged",
        grad=0,
        attrs={"ctc_merge_repeated": False},
    ),
    OpCase(
        "CTCLoss",
        LOGITS,
        *LABELS,
        LENGTHS,
        id="collapsed",
        grad=0,
        attrs={"preprocess_collapse_repeated": True},
    ),
    OpCase("CTCLoss", LOGITS, *LABELS, i32([3, 1, 2]), id="no-path", grad=0),
    OpCase("CTCLoss", LOGITS, *LABELS, i32([2, 1, 2]), id="too-short"),
    OpCase(
        "CTCLoss",
        LOGITS,
        *LABELS,
        i32([2, 1, 2]),
        id="skipped",
        grad=0,
        attrs={"ignore_longer_outputs_than_inputs": True},
    ),
    OpCase("CTCGreedyDecoder", LOGITS, LENGTHS),
    OpCase("CTCBeamSearchDecoder", LOGITS, LENGTHS, attrs={"beam_width": 50, "top_paths": 2}),
    OpCase(
        "CTCBeamSearchDecoder",
        LOGITS,
        LENGTHS,
        id="narrow",
        attrs={"beam_width": 2, "top_paths": 1},
    ),
    Program(
        "ctc-loss",
        lambda tf: [
            with_gradient(tf, loss, LOGITS)
            for loss in (
                lambda x: tf.nn.ctc_loss(DENSE[0], x, DENSE[1], LENGTHS),
                lambda x: tf.nn.ctc_loss(sparse_labels(tf), x, None, LENGTHS, blank_index=-1),
                lambda x: tf.compat.v1.nn.ctc_loss(sparse_labels(tf), x, LENGTHS),
                lambda x: tf.compat.v1.nn.ctc_loss_v2(
                    DENSE[0] * 3 % 2, tf.transpose(x, [1, 0, 2]), DENSE[1], LENGTHS, False, None, 2
                ),
            )
        ],
        tol=2e-4,
    ),
    Program(
        "ctc-decoders",
        lambda tf: [
            tf.nn.ctc_greedy_decoder(LOGITS, LENGTHS, blank_index=0),
            tf.nn.ctc_beam_search_decoder(LOGITS, LENGTHS, top_paths=2),
            tf.compat.v1.nn.ctc_beam_search_decoder(LOGITS, LENGTHS),
            tf.compat.v1.nn.ctc_beam_search_decoder_v2(LOGITS, LENGTHS),
        ],
    ),
    Program(
        "collapse-repeated",
        lambda tf: tf.nn.collapse_repeated([[1, 1, 2, 1], [3, 3, 3, 4]], [4, 3]),
    ),
    Program("unique-labels", lambda tf: tf.nn.ctc_unique_labels([[3, 4, 4, 3], [1, 0, 2, 0]])),
    Program(
        "embedding-lookup",
        lambda tf: [
            with_gradient(tf, lambda table: tf.nn.embedding_lookup(table, TRUE, 1.0), TABLE),
            tf.nn.embedding_lookup(SHARDS, i32([[6, 2, 3], [4, 5, 0]])),
            tf.compat.v1.nn.embedding_lookup(SHARDS, TRUE),
            tf.nn.embedding_lookup(TABLE[:, 0], 2, max_norm=0.1),
        ],
    ),
    Program("sparse-lookups", sparse_lookups),
    Program("safe-lookups", safe_lookups),
    sampler("Uniform"),
    sampler("Log-Uniform"),
    sampler("Learned-Unigram"),
    sampler("Fixed-Unigram", unigrams=[5, 1, 2, 9, 3, 1], num_reserved_ids=1, distortion=0.75),
    Program(
        "all-candidates",
        lambda tf: tf.nn.all_candidate_sampler(TRUE, 2, 7, True),
        covers="AllCandidateSampler",
    ),
    seeded(
        "unsafe-unigram",
        lambda tf: tf.raw_ops.ThreadUnsafeUnigramCandidateSampler(
            true_classes=TRUE, num_true=2, num_sampled=3, unique=True, range_max=7, seed=1
        ),
        covers="ThreadUnsafeUnigramCandidateSampler",
    ),
    Program(
        "accidental-hits",
        lambda tf: tf.nn.compute_accidental_hits(TRUE, i64([1, 5, 0]), 2),
        covers="ComputeAccidentalHits",
    ),
    seeded("sampled-losses", sampled_losses),
]
