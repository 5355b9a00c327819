"""Vocabularies of other tools give those tools' ids, or an error whose advice does."""

import json
import re
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import tokenizers

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support import writers
from support.environment import CORPUS, needs_corpus
from tensorflow_ckpt_ops.layers import CheckpointEmbedding, VocabularyLookup

PROBE = ["ant", "bee", "cow", "elk", "", "[UNK]"]


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text):
    Path(name).write_text(text, newline="")
    return name


def ids(layer, tokens):
    return layer(tf.constant(tokens)).numpy().tolist()


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "options",
    [{}, {"mask_token": ""}, {"mask_token": "[PAD]", "num_oov_indices": 2}, {"oov_token": "?"}],
)
@pytest.mark.parametrize("on_blank", ["error", "skip", "keep"])
def test_get_vocabulary_in_a_file_gives_the_layers_ids(options, on_blank, end):
    stock = keras.layers.StringLookup(vocabulary=["ant", "bee", "cow"], **options)
    path = write("v.txt", end.join(stock.get_vocabulary()))
    layer = VocabularyLookup(path, on_blank=on_blank, **options)
    assert ids(layer, PROBE) == ids(stock, PROBE)
    assert layer.get_vocabulary() == stock.get_vocabulary()
    back = VocabularyLookup(path, invert=True, on_blank=on_blank, **options)
    assert ids(back, ids(stock, ["cow"])) == [b"cow"]
    layer.reload()
    assert ids(layer, PROBE) == ids(stock, PROBE)


def test_the_same_for_integers():
    stock = keras.layers.IntegerLookup(vocabulary=[9, 4], mask_token=0)
    path = write("v.txt", "\n".join(map(str, stock.get_vocabulary())))
    layer = VocabularyLookup(path, key_dtype=tf.int64, mask_token=0)
    assert ids(layer, [4, 9, 0, 5]) == ids(stock, [4, 9, 0, 5])


@pytest.mark.parametrize("on_blank", ["error", "skip", "keep"])
def test_a_masks_line_asks_for_the_mask(on_blank):
    with pytest.raises(ValueError, match='pass mask_token=""'):
        VocabularyLookup(write("v.txt", "\n[UNK]\nant"), on_blank=on_blank)


BERT = ["[PAD]", "ant", "[UNK]", "bee"]


def test_a_vocabulary_with_its_own_unknown_token_asks_whose_ids():
    path = write("vocab.txt", "\n".join(BERT))
    stored = writers.write_v2("./c", {"k": np.array([token.encode() for token in BERT], object)})
    for source, options in [
        (path, {}),
        (path, {"invert": True}),
        (BERT, {}),
        (stored, {"keys": "k"}),
    ]:
        with pytest.raises(ValueError, match=r"has its own '\[UNK\]'") as error:
            VocabularyLookup(source, **options)
        names = {"ckpt": ckpt, "path": source, "reader": ckpt.CheckpointReader(stored)}
        own = eval(re.search(r"ckpt\.Vocabulary\(.*?\)", str(error.value))[0], names)
        assert ids(VocabularyLookup(own), ["[PAD]", "bee", "elk"]) == [0, 3, 2]
    stock = keras.layers.StringLookup(vocabulary=path)
    assert ids(VocabularyLookup(path, oov_token="[OOV]"), PROBE) == ids(stock, PROBE)


@needs_corpus
def test_real_files_of_bert_and_sentencepiece():
    bert = ckpt.Vocabulary(CORPUS / "vocab/bert-en-uncased.txt", oov_token="[UNK]")
    assert ids(VocabularyLookup(bert), ["[PAD]", "[CLS]", "the", "no such"]) == [0, 101, 1996, 100]
    path = CORPUS / "vocab/spm-en-1k.vocab"
    pieces = [line.split("\t")[0] for line in path.read_text().splitlines()]
    assert ids(VocabularyLookup(path), [*pieces, "no such"]) == [
        *range(len(pieces)),
        pieces.index("<unk>"),
    ]


@pytest.mark.parametrize("name", ["m.vocab", "M.VOCAB"])
def test_sentencepiece_fixes_its_ids(name, matrix, cli):
    path = write(name, "<s>\t0\n<unk>\t0\n\t\t-1.5\n▁a\t-2\n  \n")
    assert ids(VocabularyLookup(path), ["<s>", "\t", "▁a", "", "b"]) == [0, 2, 3, 1, 1]
    rows = writers.write_npy("rows", matrix)
    cli("pack", rows, "--vocabulary", path, "-o", "packed")
    for layer in (CheckpointEmbedding(rows, vocabulary=path), CheckpointEmbedding("packed")):
        assert ids(layer, ["\t", "b"]) == matrix[[2, 1]].tolist()


@pytest.mark.parametrize(
    "model",
    [
        lambda: tokenizers.models.WordPiece({"a": 0, "<?>": 1, "b": 2}, unk_token="<?>"),
        lambda: tokenizers.models.WordLevel({"a": 0, "b": 1, "<?>": 2}, unk_token="<?>"),
        lambda: tokenizers.models.Unigram([("a", -1.0), ("<?>", 0.0), ("b", -2.0)], 1),
    ],
)
def test_a_tokenizers_unknown_token(model):
    (tokenizer := tokenizers.Tokenizer(model())).save("tokenizer.json")
    expected = [tokenizer.compile().encode(token).ids[0] for token in "abz"]
    assert ids(VocabularyLookup("tokenizer.json"), [*"abz"]) == expected
    assert ids(VocabularyLookup("tokenizer.json", oov_token="a"), ["z"]) == [0]


@pytest.mark.parametrize("dumped", [str, json.dumps])
@pytest.mark.parametrize("num_words", [None, 1, 3, 100])
@pytest.mark.parametrize("oov_token", [None, "<?>"])
def test_keras_legacy_tokenizer(num_words, oov_token, dumped):
    tokenizer = tf.keras.preprocessing.text.Tokenizer(num_words, oov_token=oov_token)
    tokenizer.fit_on_texts(["ant ant ant bée bée cow"])
    words = ["ant", "bée", "cow", "elk"]
    expected = [(found or [-1])[0] for found in tokenizer.texts_to_sequences(words)]
    assert ids(VocabularyLookup(write("t.json", dumped(tokenizer.to_json()))), words) == expected


@pytest.mark.parametrize("options", [{}, {"column": 0}])
@pytest.mark.parametrize("end", [" ", "  \n", " \r\n\t\n\n"])
def test_a_last_line_of_spaces_is_no_token(end, options):
    path = write("v.txt", f"ant\n \nbee\n{end}")
    layer = VocabularyLookup(ckpt.Vocabulary(path, **options))
    assert layer.get_vocabulary() == ["[UNK]", "ant", " ", "bee"]


def test_but_it_is_one_among_characters_or_where_blank_lines_count():
    assert ids(VocabularyLookup(write("v.txt", "a\né\n \n")), [" "]) == [3]
    assert ids(VocabularyLookup(write("w.txt", "ant\nbee\n \n"), on_blank="keep"), [" "]) == [3]


def test_a_layer_from_format_2_keeps_its_ids():
    """Its config had no drops_blank_end, and its facts no numbering."""
    pieces = ckpt.Vocabulary(write("m.vocab", "<unk>\t0\na\t-1\n"), column=0)
    for source, options in [(pieces, {}), (write("v.txt", "[UNK]\nant\n  "), {"oov_token": "?"})]:
        layer = VocabularyLookup(source, copy_on_save=False, on_blank="error", **options)
        config = json.loads(json.dumps(layer.get_config()))
        del config["stored"]["sources"]["table"]["attributes"]["drops_blank_end"]
        config["stored"]["facts"]["lineage"] = "another process"
        expected = [1, 2, 0] if source is pieces else [0, 0, 3]
        assert ids(VocabularyLookup.from_config(config), ["<unk>", "a", "  "]) == expected


def test_from_keras_names_a_vocabulary_that_lies_outside():
    write("ids.txt", "ant\nbee\n")
    stock = keras.layers.StringLookup(vocabulary="ids.txt", mask_token="", name="words")
    keras.Sequential([keras.Input([], dtype="string"), stock]).save("new.keras")
    with zipfile.ZipFile("new.keras") as new, zipfile.ZipFile("old.keras", "w") as old:
        config = json.loads(new.read("config.json"))
        config["config"]["layers"][1]["config"]["vocabulary"] = "ids.txt"
        old.writestr("config.json", json.dumps(config))
        old.writestr("model.weights.h5", new.read("model.weights.h5"))
    with pytest.raises(ValueError, match="only the path 'ids.txt'") as error:
        ckpt.Vocabulary.from_keras("old.keras", "words")
    advised = eval(re.search("`(.*)`", str(error.value))[1])
    assert ids(advised, PROBE) == ids(stock, PROBE)


def test_a_short_file_of_vectors_that_is_cut(cli):
    assert "line 2" in cli("pack", write("v.txt", "a 1 2 3\nb 4 5"), "-o", "out", code=2)
    cli("pack", write("v.txt", "a 1 2 3\nb 4 5 6"), "-o", "out")
    assert tfckpt.open_table("out")["b"].tolist() == [4, 5, 6]


@pytest.mark.parametrize("mask", [None, ""])
def test_get_vocabulary_as_json(mask):
    stock = keras.layers.StringLookup(vocabulary=["a", "b"], mask_token=mask)
    path = write("v.json", json.dumps(stock.get_vocabulary()))
    words = ["b", "", "z", "a"]
    assert ids(VocabularyLookup(path), words) == ids(stock, words)
    assert ids(VocabularyLookup(path, mask_token=mask), words) == ids(stock, words)
