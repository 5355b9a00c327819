"""Every kind of source gives its tokens the right rows."""

import gzip
import json
import tarfile
import warnings
import zipfile

import numpy as np
import pytest
import tensorflow as tf
import tokenizers

import tensorflow_ckpt_ops as ckpt
from support.environment import CORPUS, needs_corpus
from support.writers import write_records, write_v2
from tensorflow_ckpt_ops.layers import CheckpointEmbedding, VocabularyLookup


def rows_of(vocabulary, tokens):
    lookup = VocabularyLookup(vocabulary)
    reserved = lookup.vocabulary_size() - len(lookup.get_vocabulary(include_special_tokens=False))
    return (lookup(tf.constant(tokens)).numpy() - reserved).tolist()


@pytest.fixture
def file(tmp_path):
    def write(contents, name="v.txt"):
        data = contents.encode() if isinstance(contents, str) else contents
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", ["vocab.json", "vocab"])
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_json(name, indent, encoding, file):
    text = json.dumps({"b": 2, "a": 1, "model": 7, "é\0": 0}, indent=indent).encode(encoding)
    for path in (file(text, name), file(gzip.compress(text), name + ".gz")):
        lookup = VocabularyLookup(path)
        assert lookup(["a", "b", "model", "é\0", "?"]).numpy().tolist() == [1, 2, 7, 0, -1]
        assert lookup.vocabulary_size() == 8


def test_plain_text_that_starts_like_json(file):
    assert rows_of(file('{\n"\n:\n}'), ["{", '"', "}"]) == [0, 1, 3]
    whole = ckpt.Vocabulary(file('{"a": 1}', "v.json"), column=tf.lookup.TextFileIndex.WHOLE_LINE)
    assert rows_of(whole, ['{"a": 1}']) == [0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": 1, "a": 2}', "Duplicate"),
        ('{"a": -1}', "not a row number"),
        ('{"a": "b"}', "not a row number"),
        ('{"a": 1', "invalid"),
        ('// exported\n{"a": 1}', "stray character"),
        ('```json\n{"a": 1}\n```', "invalid"),
        ('["a", "a"]', "twice"),
    ],
)
def test_bad_json(text, cause, file):
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"v.json.*{cause}"):
        VocabularyLookup(file(text, "v.json"))


def assert_equals_tokenizers(path):
    expected = tokenizers.Tokenizer.from_file(str(path)).compile().get_vocab()
    assert VocabularyLookup(path)(list(expected)).numpy().tolist() == list(expected.values())


@pytest.mark.parametrize("typed", [True, False])
@pytest.mark.parametrize("kind", ["WordPiece", "BPE", "Unigram"])
def test_tokenizer_json(kind, typed, file):
    ids = {"[UNK]": 0, "b": 2, "a": 1, "ab": 3}
    tokenizer = tokenizers.Tokenizer(
        {
            "WordPiece": lambda: tokenizers.models.WordPiece(ids),
            "BPE": lambda: tokenizers.models.BPE(ids, [("a", "b")]),
            "Unigram": lambda: tokenizers.models.Unigram([(t, -1.5) for t in ids], 0),
        }[kind]()
    )
    tokenizer.add_special_tokens(["[UNK]", "<s>"]), tokenizer.add_tokens(["new"])
    config = json.loads(tokenizer.to_str())
    if not typed:
        del config["model"]["type"]
    assert_equals_tokenizers(file(json.dumps(config, indent=2), "tokenizer.json"))


@needs_corpus
def test_real_files():
    assert_equals_tokenizers(CORPUS / "json_vocab/tokenizers--sentence-transformers-labse.json")
    path = CORPUS / "json_vocab/textgenrnn--textgenrnn_vocab.json"
    expected = json.loads(path.read_bytes())
    assert rows_of(path, list(expected)) == list(expected.values())
    path = CORPUS / "vocab/spm-en-1k.vocab"
    pieces = [line.split("\t")[0] for line in path.read_text().splitlines()]
    assert rows_of(path, pieces) == list(range(len(pieces)))


def test_sentencepiece(file):
    text = "<unk>\t0\n▁sun\t-1.5\n"
    assert rows_of(file(text, "x.vocab"), ["▁sun"]) == [1]
    assert rows_of(file("a\nb\tc\n", "plain.vocab"), ["b\tc"]) == [1]
    with pytest.raises(tf.errors.InvalidArgumentError, match="column=0"):
        VocabularyLookup(file(text))
    assert rows_of(ckpt.Vocabulary(file(text), column=0), ["▁sun"]) == [1]


@pytest.mark.parametrize(
    ("text", "options", "tokens"),
    [
        ("9 new york\n1 a", {"column": slice(1, None), "delimiter": " "}, ["new york", "a"]),
        ("1::a::b::c\r\n", {"column": slice(1, 3), "delimiter": "::"}, ["a::b"]),
        ("id\tword\n5\ta\n\n", {"column": 1, "skip_lines": 1}, ["a"]),
        ('"a,b",1\nc,2', {"column": 0, "delimiter": ",", "quoted": True}, ["a,b", "c"]),
        ('"say ""hi"""\n"a\r\n\r\nb"\n5"', {"quoted": True}, ['say "hi"', "a\r\n\r\nb", '5"']),
        ("x\t7\ny\t-3\n", {"column": 1, "key_dtype": tf.int32}, [7, -3]),
        ("a\t1\n\nb\t1", {"column": 0, "on_blank": "skip"}, ["a", "b"]),
    ],
)
def test_columns(text, options, tokens, file):
    vocabulary = ckpt.Vocabulary(file(text), **options)
    assert rows_of(vocabulary, tokens) == list(range(len(tokens)))
    assert VocabularyLookup(vocabulary, invert=True).get_vocabulary()[1:] == tokens


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('a,b\n"c,d\n', "line 2: a quote is never closed"),
        ('a,"b"c', "line 1: a closing quote"),
        ("a,b\nc", "line 2: found 1 column"),
        ("a,b\n\nc,d", "line 2 is blank"),
        ("a,b\nc,b", "line 1 and line 2"),
        (b"a,b\nc,\xe9", "line 2: it is not UTF-8"),
    ],
)
def test_bad_columns(text, cause, file):
    with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
        VocabularyLookup(ckpt.Vocabulary(file(text), column=1, delimiter=",", quoted=True))


def test_quotes_that_are_kept_are_a_warning(file):
    with pytest.warns(UserWarning, match="quoted=True"):
        assert rows_of(ckpt.Vocabulary(file('"a",1\n"b",2'), column=0, delimiter=","), ['"b"']) == [
            1
        ]


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_records(compression, tmp_path):
    tokens = [b"a\nb", b"", b"\xff", *(b"%d" % i for i in range(50_000))]
    path = write_records(tmp_path / "v", tokens, compression)
    assert rows_of(path, tokens) == list(range(len(tokens)))
    with pytest.raises(tf.errors.InvalidArgumentError, match="TFRecord.*Vocabulary"):
        ckpt.StaticHashTable(ckpt.TextFileInitializer(path, tf.string, -2, tf.int64, -1), 0)
    (tmp_path / "v").write_bytes((tmp_path / "v").read_bytes()[:-3])
    with pytest.raises(tf.errors.DataLossError):
        VocabularyLookup(path)


def test_archives_and_binaries(file, tmp_path, rng):
    with zipfile.ZipFile(path := tmp_path / "v.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("vocab.json", '{"a": 3}')
    assert rows_of(path, ["a"]) == [3]
    with pytest.raises(tf.errors.InvalidArgumentError, match="binary file"):
        VocabularyLookup(file(rng.bytes(1000)))


def test_lists_dicts_and_tensors(prefix):
    stored = ckpt.CheckpointReader(prefix)["words"]
    for source in (["w0", "w1"], np.array(["w0", "w1"]), tf.constant(["w0", "w1"]), stored):
        assert VocabularyLookup(source)(["w1", "?"]).numpy().tolist() == [2, 0]
    assert VocabularyLookup(["", "[UNK]", "a"], mask_token="")(["a"]) == [2]
    assert VocabularyLookup({5: 1, 9: 0}, oov_token=5)([9, 7]).numpy().tolist() == [0, 1]
    assert VocabularyLookup({"a": 3}, invert=True)([3, 0]).numpy().tolist() == [b"a", b"[UNK]"]
    for source in ({"a", "b"}, ["a", 1], [1.5], {"a": -1}, 7):
        with pytest.raises((TypeError, ValueError)):
            ckpt.Vocabulary(source)
    with pytest.raises(ValueError, match="its own ids"):
        VocabularyLookup({"a": 0}, num_oov_indices=2)
    with pytest.raises(ValueError, match="skip_lines to the Vocabulary"):
        VocabularyLookup(ckpt.Vocabulary(["a"]), skip_lines=1)


@pytest.fixture
def rows(tmp_path):
    return write_v2(tmp_path / "rows", {"m": np.float32([[1], [2], [4], [8]])})


def test_first_row(rows):
    with pytest.raises(ValueError, match=r"first_row.*from_keras"):
        CheckpointEmbedding(rows, vocabulary=["a", "b"])
    spare = CheckpointEmbedding(rows, vocabulary=ckpt.Vocabulary(["a", "b"], first_row=0))
    spare.reload(vocabulary=["b", "a"])
    assert CheckpointEmbedding.from_config(spare.get_config())(["a"]) == [[2]]
    with warnings.catch_warnings(action="error"):
        layer = CheckpointEmbedding(rows, vocabulary=ckpt.Vocabulary(["a", "b"], first_row=2))
    assert layer(["a", "b", "?"]).numpy().tolist() == [[4], [8], [0]]
    with pytest.raises(ValueError, match="only 4 rows"):
        CheckpointEmbedding(rows, vocabulary=ckpt.Vocabulary(["a", "b"], first_row=3))


def test_oov_token(rows):
    vocabulary = ckpt.Vocabulary(["a", "[UNK]", "b", "c"], oov_token="[UNK]")
    layer = CheckpointEmbedding(rows, vocabulary=vocabulary)
    for embed in (layer, layer.to_stock()):
        assert embed(tf.constant([["?", "b"]])).numpy().tolist() == [[[2], [4]]]
    assert VocabularyLookup(vocabulary)(["?", "a"]).numpy().tolist() == [1, 0]
    with pytest.raises(ValueError, match="not in the vocabulary"):
        CheckpointEmbedding(rows, vocabulary=ckpt.Vocabulary(["a"], oov_token="?"))


def test_mask_token(rows):
    options = {"vocabulary": {"the": 0, "good": 2}, "mask_token": ""}
    tokens = tf.constant([["good", "", ""], ["the", "?", ""]])
    mean = CheckpointEmbedding(rows, **options, combiner="mean")
    for found in (mean(tokens), mean(tf.RaggedTensor.from_tensor(tokens)), mean.to_stock()(tokens)):
        assert found.numpy().tolist() == [[4], [0.5]]
    layer = CheckpointEmbedding(rows, **options)
    assert layer(tokens)[..., 0].numpy().tolist() == [[4, 0, 0], [1, 0, 0]]
    assert layer.compute_mask(tokens).numpy().tolist() == [[1, 0, 0], [1, 1, 0]]
    ids = CheckpointEmbedding(rows, mask_token=-1, combiner="mean")
    assert ids([[2, -1, 3]]) == [[6]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="id -2"):
        ids([[-2]])


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("word\tcount\na\t9\nb\t8", "skip_lines"),
        ("a 9\nb 8", "column"),
        ("a,9\nb,8", "column"),
        ("0\ta\n1\tb", "column"),
        ("a \nb \n", "ends with a space"),
    ],
)
def test_lines_that_look_like_more_than_a_token_are_a_warning(text, advice, file):
    with pytest.warns(UserWarning, match=advice):
        VocabularyLookup(file(text))


@pytest.mark.filterwarnings("error")
def test_phrases_and_numbers_are_no_warning(file):
    assert VocabularyLookup(file("route 66\nnew york\n1,000\n7")).vocabulary_size() == 5


def test_a_tar_archive_or_a_checkpoint_is_named(file, tmp_path):
    with tarfile.open(tmp_path / "v.tar.gz", "w:gz") as archive:
        archive.add(file("a\nb"), "v.txt")
    ckpt.pack(tf.lookup.KeyValueTensorInitializer(["a"], [1]), tmp_path / "packed")
    for name, cause in [("v.tar.gz", "tar archive"), ("packed", "is a checkpoint")]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
            VocabularyLookup(tmp_path / name)
