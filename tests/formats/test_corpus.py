"""Real files from public repositories, against stock."""

import gzip

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.environment import CORPUS, corpus_items, needs_corpus
from support.faces import both_faces
from support.values import assert_same

pytestmark = needs_corpus
LINES = (tf.string, -2, tf.int64, -1)


@both_faces
@pytest.mark.parametrize("item", corpus_items("checkpoint"))
def test_every_tensor_equals_stock(face, item):
    stock = tf.train.load_checkpoint(str(CORPUS / item["path"]))
    for path in (CORPUS / item["path"], CORPUS / "checkpoints" / item["name"]):
        reader = face.open(path)
        assert list(reader) == sorted(stock.get_variable_to_shape_map())
        for name in reader:
            assert_same(face.read(reader, name), stock.get_tensor(name))


def test_dense_hash_table():
    path = CORPUS / "checkpoints/autokeras-regressor-table"
    stock = tf.train.load_checkpoint(str(path))
    (keys,) = (name for name in stock.get_variable_to_shape_map() if name.endswith("-keys"))
    values = keys.replace("-keys", "-values")
    expected = dict(zip(stock.get_tensor(keys)[:, 0], stock.get_tensor(values)[:, 0], strict=True))
    del expected[b"-2"]
    table = ckpt.StaticHashTable(
        ckpt.CheckpointInitializer(path, keys, values, ignore_keys=["-2"]), -1
    )
    assert table.size() == len(expected) == 52
    assert table.lookup([*expected, "-2"]).numpy().tolist() == [*expected.values(), -1]


def load(name, *columns, **options):
    initializer = ckpt.TextFileInitializer(CORPUS / "vocab" / name, *columns, **options)
    keys, values = ckpt.StaticHashTable(initializer, 0).export()
    return dict(zip(keys.numpy(), values.numpy().tolist(), strict=True))


def lines_of(name):
    data = (CORPUS / "vocab" / name).read_bytes()
    data = gzip.decompress(data) if name.endswith(".gz") else data
    return data.replace(b"\r\n", b"\n").rstrip(b"\n").split(b"\n")


@pytest.mark.parametrize(
    ("name", "cause", "options"),
    [
        ("bert-en-uncased.txt", None, {}),
        ("bert-multilingual.txt.gz", None, {}),
        ("imagenet-labels-crlf.txt", "on_duplicate", {"on_duplicate": "last"}),
        ("detext-blank-line.txt", None, {"on_blank": "keep"}),
    ],
)
def test_line_numbered_vocabularies(name, cause, options):
    if cause:
        with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
            load(name, *LINES)
    assert load(name, *LINES, **options) == {
        line: i for i, line in enumerate(lines_of(name)) if line
    }


@pytest.mark.parametrize(
    ("name", "cause", "options"),
    [
        ("spm-en-1k.vocab", None, {"delimiter": "\t"}),
        ("glove-2d.txt", None, {}),
        ("w2v-wrong-count.txt", "skip_lines=1", {"skip_lines": 1}),
    ],
)
def test_vector_vocabularies(name, cause, options):
    columns, options = (tf.string, 0, tf.float32, slice(1, None)), {"delimiter": " ", **options}
    if cause:
        with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
            load(name, *columns, delimiter=" ")
    rows = [
        line.rstrip().split(options["delimiter"].encode())
        for line in lines_of(name)[options.get("skip_lines", 0) :]
    ]
    assert load(name, *columns, **options) == {
        key: np.array(rest, np.float32).tolist() for key, *rest in rows
    }


def test_a_file_with_three_faults_names_each_in_turn():
    columns, options = (tf.string, 0, tf.float32, slice(1, None)), {"delimiter": " "}
    for cause, remedy in [
        ("skip_lines=1", {"skip_lines": 1}),
        ("line 3: it is not UTF-8", {"validate_utf8": False}),
        ("line 5: its vector has 9", {"vocab_size": 3}),
    ]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
            load("w2v-gb2312.txt", *columns, **options)
        options |= remedy
    assert "你好".encode("gb2312") in load("w2v-gb2312.txt", *columns, **options)
