"""A file that is written in place while it is open gives its first values, or an error."""

import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

import tensorflow_ckpt_ops as ckpt
from support.environment import run_python
from support.faces import TensorFlowFace, both_faces
from support.values import assert_same
from support.writers import data_file, write_safetensors, write_v1, write_v2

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


@both_faces
def test_without_checksums_only_the_status_may_change(face, matrix, tmp_path):
    path = write_safetensors(tmp_path / "c", {"m": matrix})
    tensor = face.open(path)["m"]
    time.sleep(0.02)
    os.chmod(path, 0o600)
    assert_same(tensor[[3]], matrix[[3]])
    os.utime(path, (1, 1))
    with pytest.raises(face.data_loss):
        tensor[[3]]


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
