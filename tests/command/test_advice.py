"""What an error or a warning of the command advises, the command can do, and it helps."""

import re
from pathlib import Path

import gensim
import numpy as np
import pytest
from gensim.test.utils import datapath

import tfckpt
from support import writers
from support.tabular import assert_packed, options_in
from tfckpt.cli.main import main

ROWS = np.float32([[1, 2], [3, 4], [5, 6]])


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def advice(capfd, *arguments):
    main(["pack", *arguments, "-o", "out"])
    message = capfd.readouterr().err
    assert not re.search(r"ckpt\.[A-Za-z]|\w=\S", message)
    return options_in(message)


@pytest.mark.parametrize(
    ("name", "text", "results"),
    [
        ("v.txt", b"a\nb\n", [{"a": 0, "b": 1}]),
        ("v.txt", b"word\na\nb\nc\n", [{"a": 0, "b": 1, "c": 2}]),
        ("v.txt", b"a\nb\na\n", [{"a": 0, "b": 1}, {"b": 1, "a": 2}]),
        ("v.txt", b"a\nb\n\xff\n", [{"a": 0, "b": 1, "\udcff": 2}]),
        ("v.txt", b'"a"\n"b"\n"c"\n', [{"a": 0, "b": 1, "c": 2}]),
        ("v.txt", b"a \nb \nc \n", [{"a": 0, "b": 1, "c": 2}]),
        (
            "v.txt",
            b"a\t1\nb\t1\nc\t1\n",
            [{"a": 0, "b": 1, "c": 2}, {"a\t1": 0, "b\t1": 1, "c\t1": 2}],
        ),
    ],
)
def test_each_option_for_a_vocabulary(name, text, results, cli, capfd):
    Path(name).write_bytes(text)
    source = [writers.write_npy("rows", ROWS), "--vocabulary", name]
    for options, rows in zip(advice(capfd, *source), results, strict=True):
        cli("pack", *source, *options, "-o", "out")
        assert_packed("out", list(rows), ROWS[list(rows.values())])


def test_options_that_lead_on_to_others(cli, capfd):
    Path("v.txt").write_text("a,1\n\nb,2\n")
    source = [writers.write_npy("rows", ROWS), "--vocabulary", "v.txt"]
    skip, keep = advice(capfd, *source)
    column, header = advice(capfd, *source, *keep)
    cli("pack", *source, *keep, *column, "-o", "out")
    assert_packed("out", ["a", "b"], ROWS[[0, 2]])
    (first_row,) = advice(capfd, *source, *skip, *column, *header)
    cli("pack", *source, *skip, *column, *header, *first_row, "-o", "out")
    assert_packed("out", ["b"], ROWS[:1])


def test_several_columns_of_labels(cli, capfd):
    Path("v.tsv").write_text("word\tkind\na\tx\nb\tx\nc\ty\n")
    source = [writers.write_npy("rows", ROWS), "--vocabulary", "v.tsv"]
    named, numbered = advice(capfd, *source)
    for options in ([named[0], "word"], numbered):
        cli("pack", *source, *options, "-o", "out")
        assert_packed("out", ["a", "b", "c"], ROWS)


def test_damage_advises_only_the_option(cli, prefix, matrix):
    writers.damage(prefix, matrix)
    message = cli("dump", prefix, "m", code=1)
    assert "verify=False" not in message
    cli("dump", prefix, "m", *options_in(message)[0])


def follow(message, path):
    exec(re.search("`(.*?)`", message)[1], {"gensim": gensim, "path": path})


@pytest.mark.parametrize("whole_model", [False, True])
def test_gensims_own_file(whole_model, cli):
    model = gensim.models.Word2Vec([["a", "b", "c"]], vector_size=4, min_count=1, workers=1)
    (model if whole_model else model.wv).save("words.model")
    follow(cli("pack", "words.model", "-o", "out", code=2), "words.model")
    cli("pack", "vectors.bin", "-o", "out")
    assert_packed("out", model.wv.index_to_key, model.wv.vectors)


@pytest.mark.parametrize("name", ["lee_fasttext.bin", "lee_fasttext_new.bin"])
def test_a_fasttext_model_of_either_age(name, cli):
    message = cli("pack", datapath(name), "-o", "out", code=2)
    assert "fastText model" in message
    follow(message, datapath(name))
    cli("pack", "vectors.vec", "-o", "out")
    expected = gensim.models.fasttext.load_facebook_vectors(datapath(name))
    np.testing.assert_allclose(tfckpt.open_table("out")["the"], expected["the"], 1e-6)
