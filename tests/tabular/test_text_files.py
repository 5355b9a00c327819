"""CSV, TSV and the projector's files, as pandas and NumPy write them and as people save them."""

import csv
import gzip
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support import writers
from support.tabular import assert_packed, options_in

WORDS = ["NA", "null", "007", 'say "hi", then\nleave', "é", " padded ", "=1+1", "1.50"]
IDS = [7, -3, 2**62, 11, 0, 5, 6, 100]
VALUES = np.random.default_rng(0).standard_normal((8, 5), np.float32)


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def frame(keys, prefix="dim_"):
    spread = pd.DataFrame(VALUES).add_prefix(prefix)
    return spread if keys is None else pd.concat([pd.Series(keys, name="id"), spread], axis=1)


@pytest.mark.parametrize("keys", [WORDS, IDS], ids=["words", "ids"])
@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("prefix", ["dim_", ""])
@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("t.csv", {}),
        ("t.CSV.gz", {"encoding": "utf-8-sig", "lineterminator": "\r\n"}),
        ("t.csv.zip", {"quoting": csv.QUOTE_ALL}),
        ("t.txt", {}),
        ("t.csv", {"sep": ";", "decimal": ","}),
        ("t.tsv", {"sep": "\t"}),
    ],
)
def test_a_vector_spread_over_columns(keys, index, prefix, file, options):
    frame(keys, prefix).to_csv(file, index=index, **options)
    ckpt.pack(file, "out")
    assert_packed("out", keys, VALUES)


@pytest.mark.parametrize("keys", [WORDS, IDS], ids=["words", "ids"])
def test_keys_in_the_unnamed_index(keys):
    pd.DataFrame(VALUES, keys).to_csv("t.csv")
    ckpt.pack("t.csv", "out")
    assert_packed("out", keys, VALUES)


@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize(
    "printed",
    [
        lambda row: json.dumps(row.tolist()),
        lambda row: str(list(row)),
        lambda row: np.array2string(row, 30, 12),
        lambda row: "{" + ",".join(map(str, row)) + "}",
        lambda row: " ".join(map(str, row)),
    ],
)
def test_a_vector_in_one_cell(printed, header):
    table = pd.DataFrame({"id": IDS, "embedding": list(map(printed, VALUES))})
    table.to_csv("t.csv", header=header, index=header)
    ckpt.pack("t.csv", "out")
    assert_packed("out", IDS, VALUES)


def test_text_keys_need_no_header():
    frame(WORDS).to_csv("t.csv", header=False, index=False)
    ckpt.pack("t.csv", "out", dtype=tf.float64)
    assert_packed("out", WORDS, pd.read_csv("t.csv", header=None).to_numpy()[:, 1:].astype(float))


@pytest.mark.parametrize("last", ["007", "+7", "x", str(2**63)])
def test_keys_are_integers_only_if_all_are(last):
    keys = [*map(str, range(10, 3000)), last]
    Path("t.csv").write_text("id,x0,x1\n" + "".join(f"{key},1,2\n" for key in keys))
    ckpt.pack("t.csv", "out")
    assert_packed("out", keys, np.float32([[1, 2]] * len(keys)))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: f"\n\n{text}\n  \n",
        lambda text: text.rstrip(),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", ",\n"),
        lambda text: text.replace(",", ", "),
        lambda text: text.replace("id,", ""),
    ],
)
def test_as_people_save_it(save):
    text = frame([*"abcdefgh"]).to_csv(index=False)
    Path("t.csv").write_text(save(text), newline="")
    ckpt.pack("t.csv", "out")
    assert_packed("out", [*"abcdefgh"], VALUES)


@pytest.mark.parametrize("quoting", [csv.QUOTE_NONE, csv.QUOTE_MINIMAL])
def test_a_quote_far_into_a_file_of_tabs(quoting):
    keys = [*(f"word{n}" for n in range(100_000)), '"', "a", '"b', 'c"']
    with open("t.tsv", "w", newline="") as file:
        options = {"quotechar": None} if quoting == csv.QUOTE_NONE else {}
        rows = [["id", "x0", "x1"], *([key, 0.5, 1.5] for key in keys)]
        csv.writer(file, delimiter="\t", quoting=quoting, **options).writerows(rows)
    ckpt.pack("t.tsv", "out")
    assert_packed("out", keys, np.float32([[0.5, 1.5]] * len(keys)))


@pytest.mark.parametrize("values", [None, "dim_0..dim_11"])
def test_numbered_columns_are_taken_in_the_order_of_their_numbers(values, rng):
    table = pd.DataFrame(wide := rng.random((8, 12), np.float32)).add_prefix("dim_")
    table.assign(dim_3_id=IDS).sort_index(axis=1).to_csv("t.csv", index=False)
    ckpt.pack("t.csv", "out", values=values)
    assert_packed("out", IDS, wide)


def test_one_bad_number_gives_a_matrix_no_tokens():
    Path("t.tsv").write_text("0.5\t1.5\n1.5\t2\nn/a\t3\n")
    with pytest.raises(ValueError, match="row 3: the column '0' has 'n/a'"):
        ckpt.pack("t.tsv", "out")


def test_parts_with_headers_in_any_order_of_columns():
    Path("s").mkdir()
    frame(IDS)[:3].to_csv("s/part-0.csv", index=False)
    frame(IDS)[3:3].to_csv("s/part-1.csv", index=False)
    frame(IDS).iloc[3:, [1, 2, 3, 4, 5, 0]].to_csv("s/part-2.csv", index=False)
    Path("s/part-3.csv").touch()
    ckpt.pack("s", "out")
    assert_packed("out", IDS, VALUES)
    frame(IDS).assign(dim_5=0.5)[[*frame(IDS), "dim_5"]].to_csv("s/part-3.csv", index=False)
    with pytest.raises(ValueError, match="part-3.csv' has more columns"):
        ckpt.pack("s", "out")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("c,1.5", "row 3: it has 2 columns, and the rows before it have 3"),
        ("c,1.5,2.5,3.5", "row 3: it has 4 columns"),
        ("c,,2.5", "row 3: the column 'x0' is null or empty"),
        (",1.5,2.5", "row 3: the column 'id' is null or empty"),
        ("c,1.5,NA", "row 3: the column 'x1' has 'NA', which is no number"),
        ("a,1.5,2.5", "row 3 repeats the key \"a\" of 't.csv', row 2"),
        ("\xe9,1.5,2.5", "row 3: the key .* is not UTF-8"),
    ],
)
def test_a_bad_row_is_named(line, message):
    Path("t.csv").write_text(f"id,x0,x1\na,1.5,2.5\n{line}\nd,1.5,2.5\n", "latin-1")
    with pytest.raises(ValueError, match=f"'t.csv', {message}"):
        ckpt.pack("t.csv", "out")


@pytest.mark.parametrize(
    ("cell", "message"),
    [("[1, 2, 3]", "has 3 values"), ("[1 ... 2]", "printed with"), ("[1, x]", "has no vector")],
)
def test_a_bad_vector_is_named(cell, message):
    Path("t.csv").write_text(f'a,"[1, 2]"\nb,"[1, 2]"\nc,"{cell}"\n')
    with pytest.raises(ValueError, match=f"'t.csv', row 3: .*{message}"):
        ckpt.pack("t.csv", "out")


def test_files_that_cannot_be_read_say_why():
    text = frame(IDS).to_csv()
    Path("utf16.csv").write_text(text, "utf-16")
    Path("cut.csv.gz").write_bytes(gzip.compress(text.encode())[:-30])
    Path("title.csv").write_text(f"My vectors\n{text}")
    Path("header.csv").write_text(text.splitlines()[0])
    with zipfile.ZipFile("two.csv.zip", "w") as archive:
        archive.writestr("a.csv", text), archive.writestr("b.csv", text)
    for file, cause in [
        ("utf16.csv", "not UTF-8"),
        ("cut.csv.gz", "truncated"),
        ("title.csv", "title above"),
        ("header.csv", "no rows"),
        ("two.csv.zip", "2 files"),
    ]:
        with pytest.raises((ValueError, OSError), match=f"{file}.*{cause}"):
            ckpt.pack(file, "out")


@pytest.mark.parametrize(("file", "delimiter"), [("v.tsv", "\t"), ("v.txt", " "), ("v.csv", ",")])
def test_numbers_alone_have_no_tokens(file, delimiter):
    np.savetxt(file, VALUES, delimiter=delimiter)
    ckpt.pack(file, "out")
    assert_packed("out", None, VALUES)
    if delimiter != ",":
        with pytest.raises(tf.errors.InvalidArgumentError, match="numbers alone"):
            ckpt.pack(ckpt.VectorFileInitializer(file), "out")


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
def test_numpys_comments_are_skipped(delimiter):
    np.savetxt("v.txt", VALUES, delimiter=delimiter, header="Run 3\n\na b c d e")
    ckpt.pack("v.txt", "out")
    assert_packed("out", None, VALUES)


QUOTES = ["a", '12"', "b c", 'say "hi"', *"efgh"]


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC])
def test_quoted_keys_without_a_header(quoting):
    pd.DataFrame(VALUES, QUOTES).to_csv("t.tsv", sep="\t", header=False, quoting=quoting)
    ckpt.pack("t.tsv", "out")
    assert_packed("out", QUOTES, VALUES)


@pytest.mark.parametrize("header", [None, True])
def test_a_header_above_word_vectors(header):
    pd.DataFrame(VALUES, pd.Index([*"abcdefgh"], name="word")).to_csv("t.txt", sep=" ")
    ckpt.pack("t.txt", "out", header=header)
    assert_packed("out", [*"abcdefgh"], VALUES)


def test_a_repeated_header_of_numbers_is_no_row():
    keys = ["id", *"bcdefgh"]
    Path("t.csv").write_text(text := frame(keys, "").to_csv(index=False))
    ckpt.pack("t.csv", "out")
    assert_packed("out", keys, VALUES)
    Path("t.csv").write_text(text + text.splitlines()[0])
    with pytest.raises(ValueError, match="row 10 repeats the header"):
        ckpt.pack("t.csv", "out", on_duplicate="last")


def test_other_text_under_the_name_of_a_table():
    Path("w.tsv").write_text("2 3\na 1 2 3\nb 4 5 6\n")
    ckpt.pack("w.tsv", "out")
    assert_packed("out", ["a", "b"], np.float32([[1, 2, 3], [4, 5, 6]]))
    frame(IDS).to_json("t.jsonl", orient="records", lines=True)
    with pytest.raises(ValueError, match="JSON Lines.*read_json"):
        ckpt.pack("t.jsonl", "out")


@pytest.mark.parametrize(
    ("labels", "options"),
    [({"word": QUOTES}, {"header": False}), ({"word": QUOTES, "n": IDS}, {}), ({"id": IDS}, {})],
)
def test_labels_that_pandas_wrote(labels, options):
    np.save("v.npy", VALUES)
    pd.DataFrame(labels).to_csv("m.tsv", sep="\t", index=False, **options)
    ckpt.pack("v.npy", "out", vocabulary="m.tsv", keys="id" if "id" in labels else None)
    assert_packed("out", next(iter(labels.values())), VALUES)


@pytest.mark.parametrize(("header", "count"), [(True, 7), (False, 9)])
def test_a_wrong_number_of_labels_is_not_taken_for_a_header(header, count):
    np.save("v.npy", VALUES)
    labels = pd.DataFrame({"word": [*"abcdefghi"[:count]], "n": range(count)})
    labels.to_csv("m.tsv", sep="\t", index=False, header=header)
    with pytest.raises(ValueError, match=f"has {count} tokens"):
        ckpt.pack("v.npy", "out", vocabulary="m.tsv")


LABELS = ['"', "word", "two words", "3", *"efgh"]


@pytest.mark.parametrize("source", ["vecs.tsv", "vecs.npy"])
@pytest.mark.parametrize(
    ("header", "line", "options"),
    [
        ("", "{}", []),
        ("word\tcount\n", "{}\t12", []),
        ("", "{}\t12", []),
        ("\ufeffrow\tword\r\n", "5\t{}\r", []),
        ("kind\tword\n", "noun\t{}", ["--keys", "word"]),
        ("kind\tword\n", "noun\t{}", ["--column", 1]),
    ],
)
def test_a_projectors_metadata(cli, source, header, line, options):
    np.savetxt("vecs.tsv", VALUES, delimiter="\t"), writers.write_npy("vecs", VALUES)
    Path("meta.tsv").write_text(header + "".join(line.format(word) + "\n" for word in LABELS))
    cli("pack", source, "--vocabulary", "meta.tsv", *options, "-o", "out")
    assert_packed("out", LABELS, VALUES)


@pytest.mark.parametrize(
    ("file", "text", "results"),
    [
        ("t.csv", "7,0.5\n8,1.5\n", [([7, 8], [0.5, 1.5]), (None, [[7, 0.5], [8, 1.5]])]),
        ("t.tsv", "7\t1\t2\n", [([7], [[1, 2]]), (None, [[7, 1, 2]])]),
        ("t.txt", "7 0.5 2.5 \n", [([7], [[0.5, 2.5]]), (None, [[7, 0.5, 2.5]])]),
        ("t.csv", "id,x,y\n7,0.5,1.5\n", [([7], [[0.5, 1.5]]), (None, [[7, 0.5, 1.5]])]),
        ("t.csv", "0.5,1.5,7\n", [([7], [[0.5, 1.5]]), (None, [[0.5, 1.5, 7]])]),
        ("t.csv", "id,my name,x0,x1\n7,a,1,2\n", [([7], [[1, 2]]), (["a"], [[1, 2]])]),
        ("t.csv", ",name,x0,x1\n7,a,1,2\n", [([7], [[1, 2]]), (["a"], [[1, 2]])]),
        ("t.csv", "id,x0,x1\n7.5,1,2\n", [(None, [[1, 2]]), (None, [[7.5, 1, 2]])]),
        ("t.csv", "id,e,e.1,e.2\na,1.5,2,3\n", [(["a"], [[2, 3]]), (["a"], [[1.5, 2, 3]])]),
        ("t.csv", "id,tags,price\na,,1.5\n", [(["a"], [1.5])]),
        (
            "t.txt",
            "7.0e+00 5.0e-01\n9.0e+00 1.5e+00\n",
            [([7, 9], [0.5, 1.5]), (None, [[7, 0.5], [9, 1.5]])],
        ),
        (
            "t.csv",
            "a,5,9,12\nb,0.5,1.0,2.0\n",
            [(["b"], [[0.5, 1, 2]]), (["a", "b"], [[5, 9, 12], [0.5, 1, 2]])],
        ),
        ("t.csv", "id,v,x0,x1\na,[3],1.0,2.0\n", [(["a"], [[3]]), (["a"], [[1, 2]])]),
        (
            "t.csv",
            "a,0,1\nb,0.5,1.5\n",
            [(["b"], [[0.5, 1.5]]), (["a", "b"], [[0, 1], [0.5, 1.5]])],
        ),
    ],
)
def test_in_doubt_it_asks_and_each_answer_works(cli, file, text, results):
    Path(file).write_text(text)
    answers = options_in(cli("pack", file, "-o", "out", code=2))
    for options, (keys, values) in zip(answers, results, strict=True):
        cli("pack", file, *options, "-o", "out")
        assert_packed("out", keys, np.float32(values))
