"""No value comes from bytes whose checksum has not passed, and a pass is made only once."""

import glob
import os
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support.environment import bytes_read_by
from support.faces import both_faces
from support.values import assert_same
from support.writers import (
    boxes,
    data_file,
    flip,
    write_keras,
    write_npy,
    write_npz,
    write_safetensors,
    write_v2,
)
from tensorflow_ckpt_ops.layers import CheckpointEmbedding
from tfckpt.cli.main import main

# Large enough to be remembered. Only row 7 is ever damaged, and only row 900 is asked for.
ROWS = np.random.default_rng(0).standard_normal([8000, 64], np.float32)
IDS = np.array([900])
DAMAGE = (tf.errors.DataLossError, tfckpt.DataLossError)


def damaged(path, stored=ROWS[7].tobytes()):  # noqa: B008
    file = Path(path) if os.path.isfile(path) else data_file(path)
    flip(file, file.read_bytes().index(stored) + 3, 0x10)
    return path


def model_of(layer):
    return keras.Sequential([keras.Input([], dtype="int64"), layer])


USES = {
    "gather": lambda p: ckpt.CheckpointReader(p)["m"].gather(IDS),
    "slice": lambda p: ckpt.CheckpointReader(p)["m"][900:902],
    "pool": lambda p: ckpt.CheckpointReader(p)["m"].pool([IDS]),
    "top_k": lambda p: ckpt.CheckpointReader(p)["m"].top_k(ROWS[900], 1),
    "layer": lambda p: CheckpointEmbedding(p, "m")(IDS),
    "dataset": lambda p: next(iter(ckpt.CheckpointDataset(p, "m"))),
    "training": lambda p: ckpt.MutableEmbedding(ckpt.CheckpointReader(p)["m"], optimizer="sgd"),
    "warm start": lambda p: ckpt.warm_start_embedding(
        p, "m", ckpt.Vocabulary(["a"], first_row=900), ["a"]
    ),
    "pack": lambda p: ckpt.pack(ckpt.CheckpointReader(p)["m"], f"{p}-packed"),
    "numpy rows": lambda p: tfckpt.open(p)["m"][IDS],
    "numpy pool": lambda p: tfckpt.open(p)["m"].pool([IDS]),
    "numpy top_k": lambda p: tfckpt.open(p)["m"].top_k(ROWS[900], 1),
    "numpy blocks": lambda p: next(tfckpt.open(p)["m"].blocks(2)),
}


@pytest.mark.parametrize("write", [write_v2, write_keras, write_npz])
@pytest.mark.parametrize("use", USES)
def test_one_flipped_byte(use, write, tmp_path):
    path = write(tmp_path / "c", {"m": ROWS})
    USES[use](path)
    with pytest.raises(DAMAGE, match="checksum"):
        USES[use](damaged(path))


@both_faces
def test_only_the_damaged_piece_is_refused_unless_nothing_is_checked(face, tmp_path):
    path = damaged(write_v2(tmp_path / "c", {"m": ROWS}, {"m": boxes(ROWS.shape, [[4000], []])}))
    assert_same(face.open(path)["m"][[5000]], ROWS[[5000]])
    with pytest.raises(face.data_loss, match="verify=False"):
        face.open(path)["m"][IDS]
    assert_same(face.open(path, verify=False)["m"][IDS], ROWS[IDS])


@both_faces
def test_what_verify_has_refused_can_still_be_rescued(face, tmp_path):
    opened = face.open(damaged(write_v2(tmp_path / "c", {"m": ROWS})), verify=False)
    for _ in range(2):
        with pytest.raises(face.data_loss, match="checksum"):
            opened.verify()
        assert_same(opened["m"][IDS], ROWS[IDS])


@both_faces
def test_an_index_beside_another_versions_shard(face, tmp_path):
    old, new = (write_v2(tmp_path / name, {"m": m}) for name, m in [("a", ROWS), ("b", -ROWS)])
    for path in (old, new):
        face.open(path)["m"][IDS]
    os.replace(f"{new}.index", f"{old}.index")
    with pytest.raises(face.data_loss):
        face.open(old)["m"][IDS]


def test_a_reload_keeps_the_old_rows(tmp_path):
    good, bad = (write_v2(tmp_path / name, {"m": ROWS}) for name in "ab")
    tensor, layer = ckpt.CheckpointReader(good)["m"], CheckpointEmbedding(good, "m")
    damaged(bad)
    for served, call in [(tensor, tensor.gather), (layer, layer)]:
        with pytest.raises(tf.errors.DataLossError):
            served.reload(bad)
        assert_same(call([7]), ROWS[[7]])


@pytest.mark.parametrize(
    "part", ["keys", "values", "_PACKED_TABLE/slots", "_PACKED_TABLE/key_ends"]
)
def test_each_part_of_a_packed_table(part, tmp_path):
    keys = [f"key {n}" for n in range(len(ROWS))]
    for name in ("good", "bad"):
        ckpt.pack(tf.lookup.KeyValueTensorInitializer(keys, ROWS), path := str(tmp_path / name))
    stored = tf.train.load_variable(path, part)
    damaged(path, b"key 7key 8" if part == "keys" else stored.tobytes()[1792:2048])
    served = ckpt.load_table(tmp_path / "good", 0)
    for use in (
        lambda: ckpt.load_table(path, 0).lookup("key 900"),
        lambda: tfckpt.open_table(path)["key 900"],
        lambda: served.reload(path),
        lambda: CheckpointEmbedding(path)(["key 900"]),
    ):
        with pytest.raises(DAMAGE):
            use()
    assert_same(served.lookup("key 7"), ROWS[7])


def test_a_delta_and_its_base(tmp_path):
    base = write_v2(tmp_path / "base", {"m": ROWS})
    table = ckpt.MutableEmbedding(ckpt.CheckpointReader(base)["m"], optimizer="sgd")
    table.assign([0, 1], [-ROWS[7], ROWS[0]])
    first, second = (table.save(tmp_path / name) for name in "ab")
    del table
    with pytest.raises(tf.errors.DataLossError):
        ckpt.load_table(damaged(first, (-ROWS[7]).tobytes()), 0).lookup(tf.constant([1], tf.int64))
    damaged(base)
    with pytest.raises(tf.errors.DataLossError):
        ckpt.load_table(second, 0).lookup(IDS)
    assert main(["verify", second]) == 1


def test_saved_models(tmp_path):
    model_of(keras.layers.Embedding(8000, 64, weights=[ROWS], name="e")).save(
        stock := tmp_path / "stock.keras"
    )
    ckpt.load_model(stock, "e").export(tmp_path / "export", verbose=False)
    with pytest.raises(tf.errors.DataLossError, match="model.weights.h5"):
        ckpt.load_model(damaged(stock), "e")
    assert_same(ckpt.load_model(stock, "e", verify=False)(IDS), ROWS[IDS])
    damaged(*glob.glob(f"{tmp_path}/export/assets/*.data-*"))
    with pytest.raises(tf.errors.DataLossError):
        (loaded := tf.saved_model.load(tmp_path / "export")).serve(IDS), loaded


@pytest.mark.parametrize(
    "command", ["show {} m 900", "dump {} m", "extract {} -o {}x", "pack {} -o {}x", "diff {} {}"]
)
def test_the_command(command, tmp_path, capsys):
    arguments = command.replace("{}", damaged(write_v2(tmp_path / "c", {"m": ROWS}))).split()
    assert main(arguments) == 1
    printed = capsys.readouterr()
    assert "--no-verify" in printed.err + printed.out
    assert str(ROWS[0, 0])[:6] not in printed.out
    assert main([*arguments, "--no-verify"]) == 0


def passes(use, size=ROWS.nbytes):
    """How many times `use` reads the rows."""
    return round(bytes_read_by(use) / size)


def first_row(path):
    return lambda: assert_same(tfckpt.open(path)[""][IDS], ROWS[IDS])


@pytest.mark.parametrize("write", [write_v2, write_keras, write_safetensors])
def test_a_pass_is_remembered_until_the_file_is_written(write, tmp_path):
    path = write(tmp_path / "c", {"m": ROWS})
    assert [passes(first_row(path)) for _ in range(2)] == [1, 0]
    assert passes(lambda: ckpt.CheckpointReader(path)["m"].gather(IDS)) == 0
    file = data_file(path) if write is write_v2 else Path(path)
    times = file.stat()
    file.write_bytes(file.read_bytes())
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert [passes(first_row(path)) for _ in range(2)] == [1, 0]
    assert passes(tfckpt.open(path).verify) == 1


@pytest.mark.parametrize("write", [write_v2, write_safetensors])
@pytest.mark.parametrize(
    "use",
    [
        lambda path: np.asarray(tfckpt.open(path)["m"]),
        lambda path: ckpt.extract(path, "m", f"{path}-copy"),
        lambda path: CheckpointEmbedding(ckpt.CheckpointReader(path), "m"),
    ],
)
def test_a_whole_read_or_a_fingerprint_is_the_pass(use, write, tmp_path):
    path = write(tmp_path / "c", {"m": ROWS})
    use(write(tmp_path / "warm", {"m": ROWS}))
    assert [passes(lambda: use(path)), passes(first_row(path))] == [1, 0]


@pytest.mark.parametrize("name", ["c", "c.safetensors", "c.npy"])
def test_our_writers_record_what_they_write(name, tmp_path):
    source, path = write_npy(tmp_path / "source", ROWS), str(tmp_path / name)
    for _ in range(2):
        assert main(["dump" if name == "c.npy" else "extract", source, "-o", path]) == 0
        assert passes(first_row(path)) == 0


def test_a_rewrite_right_after_a_pass_is_never_trusted(tmp_path):
    for _ in range(30):
        with tfckpt.create(path := tmp_path / "c") as out:
            out["m"] = ROWS
        times = data_file(path).stat()
        flip(data_file(path), 5)
        os.utime(data_file(path), ns=(times.st_atime_ns, times.st_mtime_ns))
        with pytest.raises(tfckpt.DataLossError):
            tfckpt.open(path)["m"][IDS]


@pytest.mark.parametrize("state", ["missing", "file", "folder", "pipe", "full", "noise", "cut"])
def test_a_bad_cache_costs_only_another_pass(state, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache := tmp_path / "cache"))
    path, remembered = write_v2(tmp_path / "c", {"m": ROWS}), cache / "tfckpt/checksums"
    first_row(path)()
    shutil.rmtree(cache) if state in ("missing", "file") else remembered.unlink()
    {
        "missing": tuple,
        "file": cache.touch,
        "folder": remembered.mkdir,
        "pipe": lambda: os.mkfifo(remembered),
        "full": lambda: remembered.symlink_to("/dev/full"),
        "noise": lambda: remembered.write_bytes(np.random.default_rng(0).bytes(1 << 20)),
        "cut": lambda: remembered.write_bytes(b"abc"),
    }[state]()
    assert passes(first_row(path)) == 1
    with pytest.raises(tfckpt.DataLossError):
        first_row(damaged(path))()


def test_a_remote_pass_is_remembered_and_a_slow_one_explains_itself(remote):
    path = write_v2(remote.directory / "c", {"m": ROWS})
    os.utime(data_file(path), (10**9, 10**9))
    code = """if 1:
        import ctypes, sys, tfckpt
        tfckpt.open(sys.argv[1])
        store = ctypes.CDLL(sys.argv[2])
        tensor = tfckpt.open("testfs://" + sys.argv[1])["m"]
        store.testfs_set_latency(ctypes.c_int64(int(sys.argv[3])))
        tensor[[0]]
        print(store.testfs_count(b"bytes_read") > 10**6)
    """
    command = [sys.executable, "-c", code, path, remote.library]
    first, second = (
        subprocess.run([*command, latency], capture_output=True, text=True, check=True)
        for latency in ("2050000", "0")
    )
    assert (first.stdout, second.stdout) == ("True\n", "False\n")
    assert "Checking 2 MB" in first.stderr
    assert "verify=False" in first.stderr
    assert "Checking" not in second.stderr
