"""A file that is written in place while it is open gives its first values, or an error."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support.environment import run_python
from support.faces import TensorFlowFace, both_faces
from support.values import assert_same
from support.writers import (
    damage,
    data_file,
    write_hdf5,
    write_keras,
    write_npy,
    write_npz,
    write_safetensors,
    write_v1,
    write_v2,
)

both_ways = pytest.mark.parametrize("mmap", [True, False])


def files_beside(path):
    return sorted(Path(path).parent.iterdir())


def copy_over(new, live):
    """As `cp new/* live/`, a tick of the file system's clock later."""
    time.sleep(0.02)
    for file in files_beside(new):
        shutil.copyfile(file, Path(live).parent / file.name)


@both_faces
@both_ways
@pytest.mark.parametrize("write", [write_v2, write_v1, write_safetensors])
def test_other_contents(face, mmap, write, matrix, tmp_path):
    live = write(tmp_path / "live/c", {"m": matrix})
    tensor = face.open(live, mmap=mmap, verify=False)["m"]
    assert_same(tensor[[3]], matrix[[3]])
    copy_over(write(tmp_path / "new/c", {"m": matrix[::-1].copy()}), live)
    for index in ([3], 3, slice(None)):
        with pytest.raises(face.data_loss, match="changed or deleted after it was opened"):
            tensor[index]


def test_under_a_table(prefix, matrix, words, tmp_path):
    table = ckpt.StaticHashTable(ckpt.CheckpointInitializer(prefix, "words", "m"), 0)
    new = {"m": matrix[::-1], "words": words[::-1], "step": np.int64(7)}
    copy_over(write_v2(tmp_path / "new/model", new), prefix)
    with pytest.raises(TensorFlowFace.data_loss):
        table.lookup("w3")


@both_faces
def test_a_copy_that_keeps_the_time(face, matrix, tmp_path):
    live = write_v2(tmp_path / "live/c", {"m": matrix})
    tensor, before = face.open(live)["m"], data_file(live).stat()
    copy_over(write_v2(tmp_path / "new/c", {"m": -matrix}), live)
    os.utime(data_file(live), ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(face.data_loss):
        tensor[[3]]


@both_faces
@both_ways
def test_checksums_prove_a_tensor_whole(face, mmap, prefix, matrix, words, tmp_path):
    reader = face.open(prefix, mmap=mmap)
    os.utime(data_file(prefix), (1, 1))
    for _ in range(2):
        assert_same(reader["m"][[3]], matrix[[3]])
        assert_same(reader["words"][[3]], words[[3]])
    new = {"m": matrix, "words": words[::-1], "step": np.int64(7)}
    copy_over(write_v2(tmp_path / "new/model", new), prefix)
    assert_same(reader["m"][[3]], matrix[[3]])
    with pytest.raises(face.data_loss):
        reader["words"][[3]]
    copy_over(write_v2(tmp_path / "new/model", {**new, "words": words}), prefix)
    assert_same(reader["words"][[3]], words[[3]])


def test_cp_under_load_never_ends_the_process(tmp_path):
    rows = np.arange(1, 20_001, dtype=np.int32)[:, None] * np.ones(64, np.int32)
    for name, value in [("same", rows), ("other", -rows), ("live", rows)]:
        write_v2(tmp_path / name / "c", {"m": value})
    code = """
        import subprocess, numpy as np, tfckpt
        ids, refused = np.tile(np.arange(20_000), 5), 0
        for _ in range(15):
            subprocess.run("cp same/* live/", shell=True, check=True)
            tensor = tfckpt.open("live/c")["m"]
            copy = subprocess.Popen("sleep 0.03; cp other/* live/", shell=True)
            try:
                while True:
                    assert (tensor[ids][:, -1] == ids + 1).all()
            except tfckpt.DataLossError:
                refused += 1
            copy.wait()
        print(refused)
    """
    assert run_python(code, cwd=tmp_path) == "15\n"


def write_any(kind, prefix, values):
    prefix.parent.mkdir(exist_ok=True)
    return write_npy(prefix, values) if kind is write_npy else kind(prefix, {"array": values})


every_format = pytest.mark.parametrize(
    "kind",
    [write_v2, write_v1, write_safetensors, write_hdf5, write_keras, write_npy, write_npz],
)


@both_faces
@every_format
@pytest.mark.parametrize("change", ["touch", "chmod", "link", "copy"])
def test_the_same_bytes_are_the_same_file(face, kind, change, matrix, tmp_path):
    tensor = face.open(live := write_any(kind, tmp_path / "live/c", matrix))["array"]
    assert_same(tensor[[3]], matrix[[3]])
    for file in files_beside(live):
        if change == "touch":
            os.utime(file, (1, 1))
        elif change == "chmod":
            file.chmod(0o400)
        elif change == "link":
            os.link(file, tmp_path / file.name)
        else:
            file.write_bytes(file.read_bytes())
    assert_same(tensor[[4]], matrix[[4]])
    assert_same(tensor[:], matrix)


@both_faces
@every_format
def test_other_bytes_under_the_same_time(face, kind, matrix, tmp_path):
    live, new = (write_any(kind, tmp_path / n / "c", m) for n, m in [("a", matrix), ("b", -matrix)])
    for file in files_beside(live) + files_beside(new):
        os.utime(file, (10**9, 10**9))
    tensor = face.open(live)["array"]
    assert_same(tensor[[3]], matrix[[3]])
    for file in files_beside(new):
        shutil.copy2(file, Path(live).parent)
    for index in ([3], slice(None)):
        with pytest.raises(face.data_loss):
            tensor[index]


@both_faces
def test_a_tensor_that_was_not_used_before_such_a_copy(face, matrix, tmp_path):
    live, new = (
        write_safetensors(tmp_path / name, {"a": values, "b": values})
        for name, values in [("live", matrix), ("new", -matrix)]
    )
    shutil.copystat(live, new)
    reader = face.open(live)
    reader["a"][[3]]
    shutil.copy2(new, live)
    with pytest.raises(face.data_loss):
        reader["b"][[3]]


def test_a_writer_whose_mapping_was_open_before(tmp_path):
    writer = np.lib.format.open_memmap(path := tmp_path / "m.npy", "w+", np.float32, (9000, 64))
    writer[:] = 1
    tensor = tfckpt.open(path)["array"]
    assert (tensor[[5]] == 1).all()
    writer[5] = 2
    with pytest.raises(tfckpt.DataLossError):
        tensor[[5]]


@both_faces
def test_a_remote_file_whose_time_moves(face, remote, matrix):
    path = write_v2(remote.directory / "c", {"m": matrix})
    tensor = face.open(remote.url("c"))["m"]
    assert_same(tensor[[3]], matrix[[3]])
    os.utime(data_file(path), (1, 1))
    assert_same(tensor[[4]], matrix[[4]])
    damage(path, matrix[4])
    for _ in range(2):
        with pytest.raises(face.data_loss):
            tensor[[4]]


TRUNCATING = """
import faulthandler, os, sys, threading, numpy as np, tfckpt
ones, ids = np.ones([200_000, 64], np.float32), np.random.permutation(200_000).reshape(-1, 100)
np.save("t.npy", ones)
pools, errors = [lambda: tfckpt.open("t.npy")["array"].pool], (OSError,)
if sys.argv[1] == "both":
    import tensorflow as tf, tensorflow_ckpt_ops as ckpt
    pools.append(lambda: ckpt.CheckpointReader("t.npy")["array"].pool)
    errors += (tf.errors.DataLossError,)
for number in range(10):
    np.save("t.npy", ones)
    (pool := pools[number % len(pools)]())(ids), pool(ids)
    faulthandler.enable()
    (writer := threading.Timer(0.02, os.truncate, ("t.npy", 0))).start()
    try:
        while True:
            assert (np.asarray(pool(ids)) == 100).all()
    except errors:
        writer.join()
print("survived", flush=True)
np.save("own.npy", ones)
own = np.load("own.npy", "r")
os.truncate("own.npy", 0)
own.sum()
"""


@pytest.mark.parametrize("packages", ["one", "both"])
def test_a_later_handler_of_sigbus_gets_only_its_own_faults(packages, tmp_path):
    command = [sys.executable, "-c", TRUNCATING, packages]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (ended.stdout, ended.returncode) == ("survived\n", -signal.SIGBUS)
    assert ended.stderr.count("Fatal Python error: Bus error") == 1
