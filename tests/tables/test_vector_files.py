"""Word-vector files, with gensim as the oracle."""

import gzip
import zipfile

import numpy as np
import pytest
import tensorflow as tf
from gensim.models import KeyedVectors

import tensorflow_ckpt_ops as ckpt
from support.environment import CORPUS, corpus_items, needs_corpus
from support.values import assert_same


def load(path, **options):
    table = ckpt.StaticHashTable(ckpt.VectorFileInitializer(path, **options), 0)
    keys, values = table.export()
    assert table.value_shape == values.shape[1:]
    return keys.numpy().tolist(), values.numpy()


def assert_equals_gensim(path, **options):
    expected = KeyedVectors.load_word2vec_format(path, unicode_errors="surrogateescape", **options)
    keys, values = load(path, validate_utf8=False, on_duplicate="first")
    assert [key.decode(errors="surrogateescape") for key in keys] == expected.index_to_key
    assert_same(values, expected.vectors)


@pytest.mark.parametrize("kind", ["glove", "text", "binary", "binary with newlines"])
@pytest.mark.parametrize("width", [1, 3, 50])
def test_what_gensim_writes(kind, width, rng, tmp_path):
    vectors = KeyedVectors(width)
    scales = 10.0 ** rng.integers(-12, 12, (4000, width))
    words = ["7", "é", "nan", *(f"w{i}" for i in range(3997))]
    vectors.add_vectors(words, np.float32(rng.normal(size=scales.shape) * scales))
    options = {"binary": kind.startswith("binary")}
    vectors.save_word2vec_format(path := tmp_path / "v", write_header=kind != "glove", **options)
    if kind == "binary with newlines":
        rows = (word.encode() + b" " + vectors[word].tobytes() + b"\n" for word in words)
        path.write_bytes(b"4000 %d\n" % width + b"".join(rows))
    assert_equals_gensim(path, no_header=kind == "glove", **options)
    (tmp_path / "v.gz").write_bytes(gzip.compress(path.read_bytes()))
    with zipfile.ZipFile(tmp_path / "v.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(path, "v")
    for name in ("v.gz", "v.zip"):
        assert_same(load(tmp_path / name)[1], vectors.vectors)


@needs_corpus
@pytest.mark.parametrize("item", corpus_items("word_vectors"))
def test_real_files(item):
    assert_equals_gensim(CORPUS / item["path"], binary=item["path"].endswith(".bin"))


@needs_corpus
def test_real_glove_and_real_faults():
    assert_equals_gensim(CORPUS / "vocab/glove-2d.txt", no_header=True)
    for name, cause in [
        ("vocab/w2v-wrong-count.txt", "501.*500"),
        ("vocab/w2v-gb2312.txt", "not UTF-8"),
        ("word_vectors/finalfusion-rust--utf8-incomplete.bin", "validate_utf8=False"),
    ]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
            load(CORPUS / name)


@pytest.mark.parametrize("header", ["", "4 2\n", "\ufeff\n4 2 \n"])
@pytest.mark.parametrize("ending", ["\n", " \r\n"])
def test_tokens_with_spaces(header, ending, tmp_path):
    lines = ["gate 7 3 4", ". . . 3 4", "a\t1\t-.5", "b  1e1   +2", "   "]
    (tmp_path / "v").write_bytes((header + ending.join(lines)).encode())
    keys, values = load(tmp_path / "v")
    assert keys == [b"gate 7", b". . .", b"a", b"b"]
    assert values.tolist() == [[3, 4], [3, 4], [1, -0.5], [10, 2]]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"5 2\na 1 2\nb 3 4\n", "header for 5 vectors, but holds 2"),
        (b"1 2\na " + bytes(8) + b"b " + bytes(8), "header for 1 vectors, but holds 2"),
        (b"2 3\na 1 2\nb 3 4\n", "vectors of 3 numbers, but its lines have 2"),
        (b"a 1 2\nb 3 4\nc 5", "line 3: it ends in 1 numbers"),
        (b"a 1 2\nb 3 4\nc 5 x", "line 3"),
        (b"a 1 2\na 3 4\n", "line 1 and line 2"),
        (b"2 2\na " + bytes(8) + b"b " + bytes(7), "truncated"),
        (b"just\nwords\n", "no word vectors"),
        (b"", "no word vectors"),
    ],
)
def test_bad_files(contents, cause, tmp_path):
    (tmp_path / "v").write_bytes(contents)
    with pytest.raises((tf.errors.InvalidArgumentError, tf.errors.DataLossError), match=cause):
        load(tmp_path / "v")


def test_integer_tokens(tmp_path):
    (tmp_path / "v").write_text("2 2\n34 1 2\n-1 3 4\n")
    assert load(tmp_path / "v", key_dtype=tf.int64)[0] == [34, -1]
