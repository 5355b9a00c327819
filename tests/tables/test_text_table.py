"""Tables from text files, as people really save them."""

import gzip

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt

LINES = (tf.string, -2, tf.int64, -1)
COLUMNS = (tf.string, 0, tf.int64, 1)
VECTORS = (tf.string, 0, tf.float32, slice(1, None))
SPACE = {"delimiter": " "}


def contents(table):
    keys, values = table.export()
    return dict(zip(keys.numpy().tolist(), values.numpy().tolist(), strict=True))


@pytest.fixture
def load(tmp_path):
    def load(
        data, columns, table=ckpt.StaticHashTable, initializer=ckpt.TextFileInitializer, **options
    ):
        (path := tmp_path / "vocab.txt").write_bytes(data)
        return contents(
            table(initializer(str(path), *columns, **options), tf.zeros([], columns[2]))
        )

    return load


tables = pytest.mark.parametrize(
    "table", [ckpt.StaticHashTable, tf.lookup.StaticHashTable], ids=["ours", "stock"]
)


@tables
@pytest.mark.parametrize(
    ("data", "columns", "options", "expected"),
    [
        (b"\xef\xbb\xbfa\r\nb\r\n\r\n", LINES, {}, {b"a": 0, b"b": 1}),
        (b"a\n\nb\n", LINES, {"on_blank": "skip"}, {b"a": 0, b"b": 1}),
        (b"a\n\nb\n", LINES, {"on_blank": "keep"}, {b"a": 0, b"b": 2}),
        (
            b"a\n\nb\nc",
            LINES,
            {"on_blank": "keep", "vocab_size": 3, "value_index_offset": 5},
            {b"a": 5, b"b": 7},
        ),
        (b"a\nb\n\n\xff", LINES, {"vocab_size": 2}, {b"a": 0, b"b": 1}),
        (b"a\nb\na\n", LINES, {"on_duplicate": "first"}, {b"a": 0, b"b": 1}),
        (b"a\nb\na\n", LINES, {"on_duplicate": "last"}, {b"a": 2, b"b": 1}),
        (b"a||7\n", COLUMNS, {"delimiter": "||"}, {b"a": 7}),
        (b"a\t7\n\nb\t8\na\t7", COLUMNS, {}, {b"a": 7, b"b": 8}),
        (
            'x\u2028y\n a b \n"q\n \n'.encode(),
            LINES,
            {},
            {"x\u2028y".encode(): 0, b" a b ": 1, b'"q': 2, b" ": 3},
        ),
        (b"\xff title\n\na\n", LINES, {"skip_lines": 2}, {b"a": 0}),
        (b"\xd6\xd0\n", LINES, {"validate_utf8": False}, {b"\xd6\xd0": 0}),
        (b"a\n\nb\n", (tf.int64, -1, tf.string, -2), {"on_blank": "keep"}, {0: b"a", 2: b"b"}),
        (b"3\t4\n", (tf.int32, 0, tf.int32, 1), {"value_index_offset": 9}, {3: 4}),
        (
            gzip.compress(b"\xef\xbb\xbfa\n", mtime=0) + gzip.compress(b"b\n", mtime=0),
            LINES,
            {},
            {b"a": 0, b"b": 1},
        ),
        (b"", LINES, {}, {}),
        (b"\n\r\n", COLUMNS, {}, {}),
    ],
)
def test_results(load, table, data, columns, options, expected):
    assert load(data, columns, table, **options) == expected


@tables
@pytest.mark.parametrize(
    ("data", "columns", "options", "cause"),
    [
        (b"a\n\nb\n", LINES, {}, "line 2 is blank.*on_blank"),
        (b"a\nb\na\n", LINES, {}, '"a".*line 1 and line 3.*on_duplicate'),
        (
            b"h\n1\t1\n\n1\t2\n",
            (tf.int64, 0, tf.int64, 1),
            {"skip_lines": 1},
            "key 1 .*line 2 and line 4",
        ),
        (b"a;7\n", COLUMNS, {"delimiter": ","}, 'line 1: found 1 column with delimiter ","'),
        (b"2 3\nx 1 2 3 \ny 4 5 6 \n", VECTORS, SPACE, "line 2.*skip_lines=1"),
        (b"x 1 2\ny 3 4\nz 5\n", VECTORS, SPACE, "line 3: its vector has 1 values, expected 2"),
        (b"word\tcount\na\t1\n", COLUMNS, {}, 'line 1: "count" is not a valid int64.*skip_lines'),
        (b"a\t1\n\nb\t1.0\n", COLUMNS, {}, 'line 3: "1.0"'),
        (b"a\t2147483648\n", (tf.string, 0, tf.int32, 1), {}, "not a valid int32"),
        ("a\nb\n".encode("utf-16"), LINES, {}, "line 1: it is not UTF-8"),
        ("a\nb\n".encode("utf-16-le"), LINES, {}, "line 1: it is not UTF-8"),
        ("a\n中\n".encode("gb2312"), LINES, {}, "line 2: it is not UTF-8.*validate_utf8"),
        (b"a\rb\rc\r", LINES, {}, "CR alone"),
        (b"a\n", LINES, {"vocab_size": 2}, "has 1 entries, but vocab_size is 2"),
    ],
)
def test_errors(load, table, data, columns, options, cause):
    with pytest.raises(tf.errors.InvalidArgumentError, match="vocab.txt.*" + cause):
        load(data, columns, table, **options)


def test_vectors(load):
    assert load(b"2 3\nx 1 2 3 \ny 4 5 6 \n", VECTORS, skip_lines=1, **SPACE) == {
        b"x": [1, 2, 3],
        b"y": [4, 5, 6],
    }
    assert load(b"1,-8,x\n", (tf.string, 2, tf.int8, slice(0, 2)), delimiter=",") == {b"x": [1, -8]}
    assert load(b"k,a,\n", (tf.string, 0, tf.string, slice(1, None)), delimiter=",") == {
        b"k": [b"a", b""]
    }
    assert load(b"k 0.5\n", (tf.string, 0, tf.bfloat16, slice(1, None)), **SPACE) == {b"k": [0.5]}
    assert load(b"", VECTORS) == {}
    assert (
        load(b"\na\n", (tf.int64, -1, tf.int8, slice(5, None)), vocab_size=1, on_blank="keep") == {}
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match="only scalars"):
        load(b"x 1 2\n", VECTORS, tf.lookup.StaticHashTable, **SPACE)


def test_a_damaged_gzip_file_is_not_a_short_one(load):
    whole = gzip.compress(b"".join(b"%d\n" % i for i in range(100)))
    for data in [whole[:size] for size in range(2, len(whole))] + [whole[:-5] + b"\1" + whole[-4:]]:
        with pytest.raises(tf.errors.DataLossError, match="gzip"):
            load(data, LINES)


@pytest.mark.parametrize(
    ("dtype", "fields"),
    [
        (tf.int64, [" 7 ", "+3", "-007", "9223372036854775807", "5\0x"]),
        (
            tf.float32,
            [
                ".5",
                "5.",
                "1e3",
                "0x1p4",
                "inf",
                "-Infinity",
                "1e99",
                "1e-99",
                " 2 ",
                "+1",
                "1.5\0x",
                "0.1",
                "1e-45",
            ],
        ),
        (tf.float64, ["0." + "3" * 200, "1e999", "-0", "2.5E-3"]),
        (tf.string, ["", "a\rb", "\0", '"x"']),
    ],
)
def test_fields_parse_as_in_stock(load, dtype, fields):
    data = "".join(f"key{i}\t{field}\textra\r\n" for i, field in enumerate(fields)).encode()
    columns = (tf.string, 0, dtype, 1)
    expected = load(
        data,
        columns,
        lambda *a: tf.lookup.StaticHashTable(*a, experimental_is_anonymous=True),
        tf.lookup.TextFileInitializer,
    )
    assert load(data, columns) == expected


@pytest.mark.parametrize("seed", range(12))
def test_random_files_agree_with_a_dict(load, seed):
    rng = np.random.default_rng(seed)
    count = 400_000 if seed < 4 else int(rng.integers(1, 300))
    on_blank, on_duplicate = ["skip", "keep"][seed % 2], ["first", "last"][seed // 2 % 2]
    lines = [
        b"" if n % 17 == 0 else f"é{n} ".encode() * (1 + n % 3)
        for n in rng.integers(0, count, count).tolist()
    ]
    lines[0] = b"x" * (5_000_000 if seed == 0 else 1)
    numbered = list(enumerate(filter(None, lines) if on_blank == "skip" else lines))
    expected = {
        line: number for number, line in numbered[:: -1 if on_duplicate == "first" else 1] if line
    }
    data = (b"\r\n" if seed % 3 else b"\n").join(lines)
    assert (
        load(
            gzip.compress(data, 1) if seed % 4 == 3 else data,
            LINES,
            on_blank=on_blank,
            on_duplicate=on_duplicate,
        )
        == expected
    )


def test_the_first_bad_line_of_a_large_file(load):
    lines = [b"k%d\t%d" % (i, i) for i in range(400_000)]
    lines[7], lines[300_000], lines[390_000] = b"", b"bad", b"\xff"
    with pytest.raises(tf.errors.InvalidArgumentError, match="line 300001: found 1 column"):
        load(b"\n".join(lines), COLUMNS)


@tables
def test_a_new_table_shows_the_new_file(table, tmp_path):
    (path := tmp_path / "vocab.txt").write_text("a\nb\n")
    initializer = ckpt.TextFileInitializer(path, *LINES)
    old = table(initializer, -1)
    path.write_text("b\na\n")
    assert (
        contents(table(initializer, -1))
        == contents(table(ckpt.TextFileInitializer(path, *LINES), -1))
        == {b"b": 0, b"a": 1}
    )
    assert contents(old) == {b"a": 0, b"b": 1}


@pytest.mark.parametrize(
    "options",
    [
        {"key_index": -3},
        {"key_index": -1},
        {"value_index": slice(2, 1)},
        {"value_index": slice(0, 4, 2)},
        {"vocab_size": 0},
        {"delimiter": ""},
        {"skip_lines": -1},
        {"on_blank": "x"},
        {"on_duplicate": "x"},
    ],
)
def test_bad_arguments(options):
    with pytest.raises(ValueError):
        ckpt.TextFileInitializer(
            "f",
            **{
                "key_dtype": tf.string,
                "key_index": 0,
                "value_dtype": tf.int64,
                "value_index": 1,
                **options,
            },
        )
