import numpy as np

from tests.op_table.case import OpCase, Program, bfloat16, f32, i32, i64


def s(value):
    """A string tensor's value, from text or bytes in any nesting."""
    as_bytes = np.frompyfunc(lambda x: x.encode() if isinstance(x, str) else x, 1, 1)
    return np.array(as_bytes(np.array(value, object)), object)


def case(op, id, *inputs, **attrs):
    return OpCase(op, *inputs, id=id, attrs=attrs)


WORDS = s([["Ab", " é\t", ""], [b"a\0", "ΑΣ ß", "x y"]])
LONG = s([b"abcdefghij"[: n % 11] * (1 + n // 5) for n in range(0, 70, 3)])
BROKEN = s([b"a\xe2\x82b\xff\xed\xa0\x80\x01\n\x7f\xef\xbf\xbd", b"", "😀é".encode()])
REALS = f32([1.5, np.nan, -np.inf, 1e20, -1e-7, 1234567])
COLUMNS = [i64([[0, 0], [0, 1], [1, 0]])], [s(["a", "b", "c"])], [i64([2, 2])]
GRAMS = {"separator": "|", "left_pad": "<", "right_pad": ">"}
CROSS = {"num_buckets": 1000, "hash_key": 7, "internal_type": np.int64}
TOKENS = s(["a", "b", "c", "d"]), i64([0, 3, 3, 4])

CASES = [
    case("StringJoin", "scalar", [WORDS, s("-"), WORDS], separator="+"),
    case("StringJoin", "scalars", [s("a"), s(b"\0")]),
    case("StringJoin", "mismatch", [s(["a"]), s(["a", "b"])]),
    Program(
        "ReduceJoin",
        lambda tf: [
            tf.strings.reduce_join(WORDS, i32(a), separator=",")
            for a in (0, -1, [0, 1], [1, 0], [])
        ],
        covers="ReduceJoin",
    ),
    Program("ReduceJoin-empty", lambda tf: tf.strings.reduce_join(WORDS[:, :0], 1, True)),
    Program("ReduceJoin-twice", lambda tf: tf.strings.reduce_join(WORDS, [1, -1])),
    case("UnsortedSegmentJoin", "rows", WORDS, i32([2, 2]), i32(3), separator="/"),
    case("UnsortedSegmentJoin", "all", WORDS, i64([[1, 0, 1], [0, 1, 1]]), i64(2), separator="/"),
    case("UnsortedSegmentJoin", "range", WORDS, i32([2, 3]), i32(3)),
    *[case("StringLength", unit, BROKEN, unit=unit) for unit in ("BYTE", "UTF8_CHAR")],
    *[
        case(op, e, WORDS[:, 1], encoding=e)
        for op in ("StringLower", "StringUpper")
        for e in ("", "utf-8")
    ],
    case("StringLower", "latin", WORDS, encoding="latin-1"),
    case("StringStrip", "", s([" a b\n", "\v\f\r", "\xa0"])),
    *[
        case("Substr", f"{unit}{at}:{n}", s(["héllo", "abc"]), i32(at), i32(n), unit=unit)
        for unit in ("BYTE", "UTF8_CHAR")
        for at, n in [(1, 2), (-2, 5), (3, 1), (1, -1), (4, 1), (-4, 1)]
    ],
    case("Substr", "broadcast", s([["hello"], ["world"]]), i64([0, 1, -1]), i64([1, 2, 3])),
    case("AsString", "reals", REALS),
    case("AsString", "shortest", REALS, shortest=True),
    case("AsString", "scientific", REALS.astype(np.float64), scientific=True, precision=2),
    *[case("AsString", f"fill{f}", REALS, width=8, precision=1, fill=f) for f in "0+- #x"],
    case("AsString", "half", np.float16([0.1, -2])),
    case("AsString", "bfloat16", np.array([0.1, -2], bfloat16)),
    case("AsString", "complex", np.complex64([1 - 2j]), width=5, precision=1),
    case("AsString", "integers", i64([-(2**63), 7]), width=4, fill="0"),
    case("AsString", "unsigned", np.uint64([2**64 - 1])),
    case("AsString", "flags", np.array([True, False]), width=7),
    case("AsString", "text", WORDS, width=3),
    case("AsString", "precision", i32(1), precision=2),
    case("StringToNumber", "reals", s([" 1.5 ", "-Infinity", "nan", "0x10", "1e400", "+.5", "1."])),
    case("StringToNumber", "integers", s([[" 15 ", "+3"], ["-0", "007"]]), out_type=np.int32),
    case("StringToNumber", "unsigned", s(str(2**64 - 1)), out_type=np.uint64),
    *[case("StringToNumber", f"bad{x}", s([x])) for x in ("", "1_0", "1,5", "ab")],
    *[case("StringToNumber", x, s([x]), out_type=np.int32) for x in ("2147483648", "1.0")],
    *[case("EncodeBase64", str(pad), BROKEN, pad=pad) for pad in (False, True)],
    case("DecodeBase64", "", s(["YQ", "YQ==", "-_-_", "", "YWI="])),
    *[case("DecodeBase64", x, s(x)) for x in ("YQ=", "+/+/", "Y")],
    case("RegexFullMatch", "", WORDS, s(r"\pL+|.*\s")),
    case("RegexFullMatch", "invalid", WORDS, s("(?=a)")),
    case("StaticRegexFullMatch", "", WORDS, pattern=" .[[:space:]]"),
    *[
        case("RegexReplace", p + r, s(["abc", "éb bb", ""]), s(p), s(r))
        for p, r in [("x*", "-"), ("b*", "-"), ("^.|$", "#"), (r"\b", "|"), ("(a)|(b)", r"\2\\\0")]
    ],
    *[
        case(
            "RegexReplace",
            f"class{p}{r}{every}",
            s(["a]b, c--é!", "[ 1\n2"]),
            s(p),
            s(r),
            replace_global=every,
        )
        for p, r, every in [
            ("[[:punct:]]", "", True),
            ("[^]a-c]+", "é", True),
            (r"\PL", "_", False),
            (r"\s+", " ", True),
            ("[a][]]", "", True),
            ("z", "", True),
        ]
    ],
    case("RegexReplace", "class-in-bytes", BROKEN, s("[^a]"), s("")),
    case("RegexReplace", "no-group", s(["abc"]), s("(b)"), s(r"\2")),
    case("StaticRegexReplace", "", WORDS, pattern=r"\w", rewrite="_", replace_global=False),
    *[
        case("StringSplit", f"{d}{skip}", s([",a,;é", "", "b;"]), s(d), skip_empty=skip)
        for d in (",;", "")
        for skip in (False, True)
    ],
    *[
        case("StringSplitV2", f"{sep}{n}", s([" a  b<>c ", "", "<><>"]), s(sep), maxsplit=n)
        for sep in ("", "<>")
        for n in (-1, 0, 1)
    ],
    case("StringSplitV2", "empty", s([]), s("")),
    case("StringSplitV2", "matrix", WORDS, s("")),
    *[
        case(
            "StringNGrams",
            f"{widths}{pad}{keep}",
            *TOKENS,
            ngram_widths=widths,
            pad_width=pad,
            preserve_short_sequences=keep,
            **GRAMS,
        )
        for widths, pad, keep in [
            ([1, 2], 0, False),
            ([3], -1, False),
            ([2], 5, True),
            ([5], 1, True),
        ]
    ],
    case("StringToHashBucket", "", LONG, num_buckets=2**62),
    case("StringToHashBucketFast", "", LONG, num_buckets=2**62),
    case("StringToHashBucketFast", "scalar", s("a"), num_buckets=10),
    case("StringToHashBucketStrong", "", LONG, num_buckets=2**62, key=[-1, 2]),
    *[
        case("Fingerprint", str(i), x, s("farmhash64"))
        for i, x in enumerate([WORDS, WORDS[0], REALS.reshape(2, 3).T, i32([]), i32(1)])
    ],
    case(
        "SparseCross",
        "hashed",
        *COLUMNS,
        [i64([[-4], [5]])],
        hashed_output=True,
        out_type=np.int64,
        **CROSS,
    ),
    case(
        "SparseCross",
        "text",
        *COLUMNS,
        [WORDS],
        hashed_output=False,
        out_type="string",
        **CROSS | {"internal_type": "string"},
    ),
    *[
        case(
            "SparseCrossHashed",
            f"{strong}{x.dtype}",
            *COLUMNS,
            [x],
            i64(0),
            np.array(strong),
            i64([1, 2]),
        )
        for strong, x in [(False, WORDS), (True, WORDS), (False, i64([[-4], [300]]))]
    ],
    *[
        case(
            op,
            f"{errors}{controls}",
            BROKEN,
            input_encoding="UTF-8",
            errors=errors,
            replacement_char=63,
            replace_control_characters=controls,
        )
        for op in ("UnicodeDecode", "UnicodeDecodeWithOffsets")
        for errors, controls in [("replace", True), ("ignore", False), ("strict", False)]
    ],
    case(
        "UnicodeDecodeWithOffsets",
        "marks",
        s(b"\xff\xfea\0\x3d\xd8\0\xdeb\0"),
        input_encoding="UTF-16",
    ),
    case("UnicodeDecode", "unknown", BROKEN, input_encoding="no-such"),
    case("UnicodeTranscode", "", BROKEN, input_encoding="utf8", output_encoding="UTF-16-BE"),
    case(
        "UnicodeTranscode",
        "japanese",
        s("日本a".encode("shift_jis")),
        input_encoding="shift_jis",
        output_encoding="UTF-8",
    ),
    *[
        case(
            "UnicodeEncode",
            errors,
            i32([97, 0xD800, 0x1F600, -1, 0xFFFE]),
            i64([0, 2, 2, 5]),
            output_encoding=encoding,
            errors=errors,
        )
        for errors, encoding in [("replace", "UTF-8"), ("ignore", "UTF-32-BE"), ("strict", "UTF-8")]
    ],
    case(
        "UnicodeScript",
        "",
        i32([-1, 0, 97, 0x301, 0x430, 0x4E00, 0x30A2, 0x10300, 0xD800, 0xE000, 0x110000]),
    ),
    Program(
        "wrappers",
        lambda tf: [
            tf.strings.join([WORDS, "!"], "-"),
            tf.strings.reduce_join(WORDS),
            tf.strings.reduce_join(WORDS, 0, True, ","),
            tf.strings.unsorted_segment_join(WORDS, [0, 0], 1),
            tf.strings.length(WORDS, "UTF8_CHAR"),
            tf.strings.lower(WORDS),
            tf.strings.upper(WORDS[0], "utf-8"),
            tf.strings.strip(WORDS),
            tf.strings.substr(WORDS, 0, 1),
            tf.strings.regex_full_match(WORDS, tf.constant("A.")),
            tf.strings.regex_replace(WORDS, "[[:upper:]]", r"<\0>"),
            tf.strings.to_number(tf.as_string([1.25], 1), tf.float64),
            tf.strings.as_string(3, width=2),
            tf.strings.format("{} and {}", (tf.range(9), tf.constant("a"))),
            tf.strings.format("%", tf.eye(2), "%"),
            tf.strings.to_hash_bucket(WORDS, 9),
            tf.strings.to_hash_bucket_fast(WORDS, 9),
            tf.strings.to_hash_bucket_strong(WORDS, 9, [1, 2]),
            tf.strings.unicode_encode([[[97, 98]], [[233, 0]]], "UTF-8"),
            tf.strings.unicode_transcode(WORDS, "UTF-8", "UTF-32-BE"),
            tf.strings.unicode_script([[49, 0x3B1]]),
            tf.strings.ngrams(WORDS, [2, 3], "_", ("<", ">")),
            tf.fingerprint(WORDS),
            tf.sparse.cross_hashed([tf.sparse.from_dense(WORDS), tf.constant([[1], [2]])]),
            tf.sparse.cross_hashed([tf.constant(WORDS)] * 2, 100, 5),
        ],
    ),
    Program(
        "vectorized",
        lambda tf: tf.vectorized_map(
            lambda x: tf.strings.join([tf.strings.upper(x), "!"]), tf.constant(WORDS)
        ),
    ),
    Program(
        "v1",
        lambda tf: [
            (v1 := tf.compat.v1).string_split(["a b,c", ""]),
            v1.string_split(["a b,c"], delimiter=",b", skip_empty=False),
            v1.strings.split("a b"),
            v1.strings.length(WORDS, "n"),
            v1.string_join([WORDS, WORDS]),
            v1.string_strip(WORDS),
            v1.reduce_join(WORDS, reduction_indices=1, keep_dims=True),
            v1.regex_replace(WORDS, "a", "b"),
            v1.substr(WORDS, 0, 2, "n", "UTF8_CHAR"),
            v1.string_to_number(string_tensor="4"),
            v1.string_to_hash_bucket(WORDS, 4),
            v1.string_to_hash_bucket_fast(WORDS, 4),
            v1.string_to_hash_bucket_strong(WORDS, 4, [0, 1]),
        ],
    ),
]
