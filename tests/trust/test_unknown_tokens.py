"""A packed table keeps the row that its vocabulary gives to unknown tokens."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.values import assert_same
from tensorflow_ckpt_ops.layers import CheckpointEmbedding
from tfckpt.cli.main import main


def test_through_every_later_form(prefix, matrix, words, tmp_path):
    rows, out = ckpt.CheckpointReader(prefix)["m"], str(tmp_path / "packed")
    ckpt.pack(rows, out, vocabulary=ckpt.Vocabulary(words, oov_token="w6"))
    ckpt.pack(ckpt.load_table(out, 0), tmp_path / "again")
    assert main(["pack", out, "-o", str(tmp_path / "command")]) == 0
    assert main(["average", out, out, "-o", str(tmp_path / "mean")]) == 0
    (table := ckpt.MutableEmbedding(out, optimizer="sgd")).remove(["w0"])
    table.save(tmp_path / "delta")
    ckpt.pack(table, tmp_path / "merged")
    served = CheckpointEmbedding(out)
    for name in ("packed", "again", "command", "mean", "delta", "merged"):
        served.reload(tmp_path / name)
        for layer in (served, CheckpointEmbedding(tmp_path / name)):
            assert_same(layer(["w2", "?"]), matrix[[2, 6]])
    keras.Sequential([keras.Input([], dtype="string"), served]).save(tmp_path / "m.keras")
    assert_same(keras.models.load_model(tmp_path / "m.keras")(tf.constant(["?"])), matrix[[6]])


def saved(lookup, tokens, path):
    lookup.adapt(tokens)
    rows = keras.layers.Embedding(lookup.vocabulary_size(), 2, name="e")
    model = keras.Sequential([keras.Input([], dtype=tf.constant(tokens).dtype.name), lookup, rows])
    model.save(path)
    return model, ckpt.CheckpointReader(path)["e"], ckpt.Vocabulary.from_keras(path, lookup.name)


@pytest.mark.parametrize(
    ("kind", "tokens", "mask"),
    [
        (keras.layers.StringLookup, ["a", "b", "?"], None),
        (keras.layers.StringLookup, ["a", "b", "?"], "pad"),
        (keras.layers.IntegerLookup, np.int64([5, 1 << 40, 9]), 0),
    ],
)
def test_the_reserved_rows_of_keras(kind, tokens, mask, tmp_path):
    model, rows, vocabulary = saved(kind(mask_token=mask), tokens[:2], tmp_path / "m.keras")
    ckpt.pack(rows, tmp_path / "packed", vocabulary=vocabulary)
    asked = tf.constant(np.append(tokens, [mask] * (mask is not None)).astype(type(tokens[0])))
    assert_same(CheckpointEmbedding(tmp_path / "packed")(asked), model(asked))


def test_several_buckets_are_refused(tmp_path):
    lookup = keras.layers.StringLookup(num_oov_indices=2)
    _, rows, vocabulary = saved(lookup, ["a"], tmp_path / "m.keras")
    with pytest.raises(ValueError, match="first_row=2"):
        ckpt.pack(rows, tmp_path / "packed", vocabulary=vocabulary)


def test_the_command_asks_where_a_short_vocabulary_starts(prefix, matrix, tmp_path, capsys):
    (tokens := tmp_path / "v.txt").write_text("a\nb\n")
    command = ["pack", prefix, "--values", "m", "--vocabulary", str(tokens), "-o", f"{tmp_path}/p"]
    assert main(command) == 2
    assert "--first-row 0" in capsys.readouterr().err
    assert main([*command, "--first-row", "0"]) == 0
    assert_same(CheckpointEmbedding(tmp_path / "p")(["b"]), matrix[[1]])
