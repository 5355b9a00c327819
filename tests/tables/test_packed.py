"""Packed tables, with a Python dict and stock TensorFlow as the oracles."""

import os
import pickle
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support.environment import private_bytes, run_python
from support.values import assert_same, random_values
from support.writers import data_file, flip, write_v2
from tensorflow_ckpt_ops.layers import CheckpointEmbedding
from tfckpt.cli.main import main

VALUE_TYPES = [
    (tf.int64, ()),
    (tf.string, ()),
    (tf.float32, (3,)),
    (tf.bfloat16, (2, 2)),
    (tf.string, (2,)),
    (tf.bool, (0,)),
]


def random_keys(rng, dtype, count):
    if dtype == tf.string:
        sizes = rng.choice([0, 1, 2, 3, 4, 7, 8, 15, 16, 17, 33, 200], count)
        return np.array(
            [bytes(rng.integers(0, 3, size, np.uint8)) for size in sizes] or [b""], object
        )[:count]
    return (rng.integers(-count - 1, count + 1, count) * 4096).astype(dtype.as_numpy_dtype)


def test_a_dict_agrees_across_processes(tmp_path):
    cases = []
    for seed in range(18):
        rng = np.random.default_rng(seed)
        count, policy = [0, 1, 70, 9000][seed % 4], ["first", "last"][seed % 5 % 2]
        key_dtype, (dtype, shape) = (
            [tf.string, tf.int32, tf.int64][seed // 6],
            VALUE_TYPES[seed % 6],
        )
        keys, values = (
            random_keys(rng, key_dtype, count),
            random_values(rng, dtype, (count, *shape)),
        )
        source = write_v2(tmp_path / f"c{seed}", {"k": keys, "v": values})
        ignored = keys[:1].tolist() if seed % 3 == 0 else []
        ckpt.pack(
            ckpt.CheckpointInitializer(source, "k", "v", ignored, policy),
            path := f"{source}.packed",
        )
        pairs = list(zip(keys.tolist(), range(count), strict=True))
        rows = {k: row for k, row in pairs[:: -1 if policy == "first" else 1] if k not in ignored}
        probes = np.concatenate([keys, random_keys(rng, key_dtype, 50)])
        default = random_values(rng, dtype, (1, *shape))
        expected = np.concatenate([values, default])[
            [rows.get(key, count) for key in probes.tolist()]
        ]
        table, stock = ckpt.load_table(path, default[0]), tf.train.load_checkpoint(path)
        assert table.size() == len(rows)
        assert_same(table.lookup(probes), expected)
        assert_same(stock.get_tensor("keys"), keys[sorted(rows.values())])
        assert_same(stock.get_tensor("values"), values[sorted(rows.values())])
        cases.append((tfckpt.open_table(path), probes, default[0], expected))
    (tmp_path / "cases").write_bytes(pickle.dumps(cases))
    code = """
        import pickle, sys
        for table, probes, default, expected in pickle.load(open(sys.argv[1], "rb")):
            found = table.lookup(probes, default)
            flat = "tolist" if found.dtype == object else "tobytes"
            same = getattr(found, flat)() == getattr(expected, flat)()
            table.checkpoint.verify()
            print(same and list(table.checkpoint) == ["keys", "values"])
    """
    assert run_python(code, tmp_path / "cases") == "True\n" * 18


@pytest.mark.parametrize("convert", [tf.identity, tf.strings.as_string])
@pytest.mark.parametrize("repeats", [0, 1000])
def test_keys_whose_scratch_is_given_back_on_the_way(convert, repeats, tmp_path):
    rng, count = np.random.default_rng(0), 1_200_000
    numbers = rng.permutation(count) * 1021
    numbers[rng.choice(count, repeats)] = numbers[rng.choice(count, repeats)]
    keys, kept = convert(numbers), np.sort(np.unique(numbers, return_index=True)[1])
    source = write_v2(tmp_path / "source", {"k": keys, "v": np.arange(count)})
    path = str(tmp_path / "table")
    ckpt.pack(ckpt.CheckpointInitializer(source, "k", "v", on_duplicate="first"), path)
    distinct = tf.gather(keys, kept)
    assert_same(tf.train.load_checkpoint(path).get_tensor("keys"), distinct.numpy())
    assert_same(ckpt.load_table(path, -1).lookup(distinct), kept)


def test_packing_uses_up_only_a_table_that_was_made_for_it(words, matrix, tmp_path):
    class Keeping(tf.lookup.KeyValueTensorInitializer):
        def initialize(self, table):
            self.table = table
            return super().initialize(table)

    ckpt.pack(initializer := Keeping(words, matrix), tmp_path / "a")
    used = initializer.table
    for use in (lambda: used.lookup(words), used.export, lambda: ckpt.pack(used, tmp_path / "a")):
        with pytest.raises(tf.errors.FailedPreconditionError, match="used it up"):
            use()
    ckpt.pack(table := ckpt.StaticHashTable(Keeping(words, matrix), 0), tmp_path / "b")
    assert_same(table.lookup(words), matrix)


@pytest.fixture
def packed(prefix, tmp_path):
    ckpt.pack(ckpt.CheckpointInitializer(prefix, "words", "m"), path := str(tmp_path / "p/table"))
    return path


def test_the_mapping(packed, matrix):
    with tfckpt.open_table(packed) as table:
        assert (len(table), list(table)[:2]) == (10, ["w0", "w1"])
        assert_same(table["w3"], matrix[3])
        assert ("w3" in table, b"w3" in table, "x" in table, 3 in table) == (
            True,
            True,
            False,
            False,
        )
        assert table.get("\udcff") is None
        assert_same(table.lookup([["w1", "x"]], -1), np.float32([[matrix[1], [-1] * 4]]))
        with pytest.raises(KeyError, match="x"):
            table.lookup(["w1", "x"])
        with pytest.raises(TypeError, match="strings"):
            table.lookup([1])
    with pytest.raises(ValueError, match="closed"):
        table["w3"]


def test_every_kind_of_source(prefix, packed, matrix, words, tmp_path):
    rows, out = ckpt.CheckpointReader(prefix)["m"], tmp_path / "out"
    (vocabulary := tmp_path / "v.txt").write_bytes(b"\n".join(words))
    for source, options in [
        (ckpt.load_table(packed, 0), {}),
        (tf.lookup.KeyValueTensorInitializer(words, matrix), {}),
        (ckpt.DatasetInitializer(tf.data.Dataset.from_tensors((words, matrix))), {}),
        (rows, {"vocabulary": vocabulary}),
        (rows, {"vocabulary": {"w7": 7, "w2": 2}}),
        (rows, {"vocabulary": ckpt.Vocabulary(words[2:], first_row=2), "dtype": tf.float16}),
    ]:
        ckpt.pack(source, out, **options)
        assert CheckpointEmbedding(out)(["w7", "w2", "?"]).numpy().tolist() == [
            *matrix[[7, 2]].tolist(),
            [0] * 4,
        ]
    ckpt.pack(rows, out)
    assert_same(CheckpointEmbedding(out)([7]), matrix[[7]])
    for load in (tfckpt.open_table, lambda path: ckpt.load_table(path, 0)):
        with pytest.raises(ValueError, match="keys"):
            load(out)
    with pytest.raises(TypeError, match="takes a path.*not ndarray"):
        ckpt.pack(matrix, out)


def test_the_command(prefix, matrix, tmp_path, capfd):
    (tmp_path / "v.vec").write_text("w7 28 29 30 31\nw7 1 1 1 1\n")
    (tmp_path / "v.txt").write_text("w7\n")
    out = str(tmp_path / "out")
    for arguments in [
        [prefix, "--values", "m", "--keys", "words"],
        [out, "--dtype", "float16"],
        [prefix, "--values", "m", "--vocabulary", str(tmp_path / "v.txt"), "--first-row", "7"],
        [str(tmp_path / "v.vec"), "--on-duplicate", "first", "--quantize", "int4"],
    ]:
        assert main(["pack", *arguments, "-o", out]) == main(["verify", out]) == 0
        np.testing.assert_allclose(tfckpt.open_table(out)["w7"], matrix[7], rtol=1e-6)
    assert capfd.readouterr().err == ""
    assert main(["pack", str(tmp_path / "v.vec"), "-o", out]) == 2
    assert "--on-duplicate first" in capfd.readouterr().err


def test_graphs_sessions_and_remote_files(packed, matrix, remote):
    tokens = tf.constant(["w4", "x"])
    expected = np.float32([matrix[4], [0] * 4])
    unmapped = ckpt.CheckpointReader(packed, mmap=False)
    for path in (packed, unmapped, remote.url("p/table")):
        assert_same(
            tf.function(lambda path=path: ckpt.load_table(path, 0).lookup(tokens))(), expected
        )
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        found = ckpt.load_table(packed, 0).lookup(tf.constant(["w4", "x"]))
        session.run(tf.compat.v1.tables_initializer())
        assert_same(session.run(found), expected)


def test_opening_reads_nothing_and_saving_packs(tmp_path):
    (text := tmp_path / "v.txt").write_text("\n".join(f"token{i}" for i in range(2_000_000)))
    ckpt.pack(ckpt.TextFileInitializer(text, tf.string, -2, tf.int64, -1), tmp_path / "t")
    module = tf.Module()
    module.table = ckpt.StaticHashTable(
        ckpt.TextFileInitializer(text, tf.string, -2, tf.int64, -1), -1
    )
    tf.saved_model.save(module, tmp_path / "saved")
    for load in (
        lambda: ckpt.load_table(tmp_path / "t", -1),
        lambda: tf.saved_model.load(tmp_path / "saved").table,
    ):
        before = private_bytes()
        table = load()
        assert table.lookup(["token1999999", "x"]).numpy().tolist() == [1_999_999, -1]
        assert private_bytes() - before < 15 << 20


def test_a_layer_saves_and_exports(packed, matrix, tmp_path):
    model = keras.Sequential([keras.Input([], dtype="string"), CheckpointEmbedding(packed)])
    model.save(tmp_path / "m.keras"), model.export(tmp_path / "exported", verbose=False)
    shutil.rmtree(tmp_path / "p")
    exported = tf.saved_model.load(tmp_path / "exported")
    for call in (keras.models.load_model(tmp_path / "m.keras"), exported.serve):
        assert_same(call(tf.constant(["w5"])), matrix[[5]])


@pytest.mark.parametrize("quantize", [None, "int4"])
def test_damage_to_any_byte(quantize, prefix, words, tmp_path):
    ckpt.pack(
        ckpt.CheckpointInitializer(prefix, "words", "m"),
        path := tmp_path / "p/t",
        quantize=quantize,
    )
    caught = 0
    for file in (tmp_path / "p").iterdir():
        for offset in range(file.stat().st_size):
            for mask in (0x01, 0xFF):
                flip(file, offset, mask)
                try:
                    with tfckpt.open_table(path) as table:
                        rows = table._rows(words)
                        assert ((rows == np.arange(10)) | (rows == -1)).all()
                        table.lookup(words, 0), table.checkpoint["keys"][[3, 9]]
                        table.checkpoint.verify()
                        assert (rows >= 0).all()
                except (tfckpt.DataLossError, tfckpt.LimitError, ValueError):
                    caught += 1
                flip(file, offset, mask)
    assert caught > 1000


def rewritten(path, out, **changes):
    stock = tf.train.load_checkpoint(path)
    tensors = {name: stock.get_tensor(name) for name in stock.get_variable_to_shape_map()}
    for part, change in changes.items():
        change(tensors[f"_PACKED_TABLE/{part}"])
    return write_v2(out, tensors)


def test_an_index_that_has_its_checksum_but_is_wrong(packed, words, tmp_path):
    for fill in (0, 2**64 - 1):
        path = rewritten(packed, tmp_path / "bad", slots=lambda slots, fill=fill: slots.fill(fill))
        assert not ckpt.load_table(path, 0).lookup(words).numpy().any()
        with pytest.raises(tf.errors.DataLossError, match="does not find"):
            ckpt.CheckpointReader(path).verify()
        assert main(["verify", path]) == 1
    with pytest.raises(ValueError, match="version 2"):
        tfckpt.open(rewritten(packed, tmp_path / "later", header=lambda header: header.put(0, 2)))


def test_overwriting_is_an_error(packed, words, matrix, tmp_path):
    table = ckpt.load_table(packed, 0)
    os.utime(data_file(packed), (1, 1))
    assert_same(table.lookup(words), matrix)
    ckpt.pack(tf.lookup.KeyValueTensorInitializer(words[::-1], matrix), tmp_path / "other")
    Path(data_file(packed)).write_bytes(data_file(tmp_path / "other").read_bytes())
    with pytest.raises(tf.errors.DataLossError, match="changed"):
        table.lookup(words)


def test_packing_needs_few_addresses(tmp_path):
    keys = np.arange(6_000_000) * 7
    write_v2(tmp_path / "c", {"keys": keys, "values": keys + 1})
    code = """
        import resource, tfckpt
        from tfckpt.cli.main import main
        resource.setrlimit(resource.RLIMIT_AS, (16 << 30, 16 << 30))
        assert main("pack c --keys keys --values values -o p".split()) == 0
        print(tfckpt.open_table("p").lookup([0, 7 * 5_999_999, 5], -1).tolist())
    """
    assert run_python(code, cwd=tmp_path).endswith(f"[1, {7 * 5_999_999 + 1}, -1]\n")
