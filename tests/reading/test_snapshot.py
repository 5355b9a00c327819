"""A reader keeps serving what it opened, or says that it cannot."""

import os
import resource
import shutil
import uuid
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from support.faces import both_faces
from support.handmade import entry, masked_crc, write_index
from support.values import assert_same
from support.writers import data_file, write_v2

pytestmark = both_faces


@pytest.mark.parametrize("mmap", [True, False])
def test_while_a_manager_rotates(face, mmap, tmp_path):
    variable = tf.Variable(tf.zeros([100], tf.int32))
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(v=variable), tmp_path, max_to_keep=1)
    readers = []
    for step in range(4):
        variable.assign(tf.fill([100], step))
        manager.save(checkpoint_number=step // 2)
        readers.append(face.open(tmp_path, mmap=mmap))
    shutil.rmtree(tmp_path)
    for step, reader in enumerate(readers):
        assert_same(face.read(reader, "v"), np.full(100, step, np.int32))
        assert reader["v"][[99]] == step


@pytest.mark.parametrize("mmap", [True, False])
@pytest.mark.parametrize("size", [0, 39_999])
def test_truncation_in_place(face, mmap, size, tmp_path):
    path = write_v2(tmp_path / "c", {"v": np.ones(10_000, np.float32)})
    tensor = face.open(path, mmap=mmap)["v"]
    assert tensor[-1] == 1
    os.truncate(data_file(path), size)
    for index in (-1, [9999], slice(None)):
        with pytest.raises(face.data_loss, match="truncated"):
            tensor[index]


def test_another_file_system(face, matrix):
    path = write_v2(f"ram://{uuid.uuid4().hex}/c", {"m": matrix})
    tensor = face.open(os.path.dirname(path))["m"]
    assert_same(tensor[[2, 3, 9]], matrix[[2, 3, 9]])
    write_v2(path, {"m": matrix[:5]})
    with pytest.raises(face.data_loss, match="changed or deleted"):
        tensor[0]
    tensor = face.open(path)["m"]
    tf.io.gfile.remove(path + ".data-00000-of-00001")
    with pytest.raises(face.data_loss, match="changed or deleted"):
        tensor[0]


@pytest.fixture
def few_descriptors():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.usefixtures("few_descriptors")
@pytest.mark.parametrize("mmap", [True, False])
def test_2000_shards(face, mmap, tmp_path):
    shards = [Path(f"{tmp_path}/c.data-{i:05d}-of-02000") for i in range(2000)]
    entries = {}
    for i, shard in enumerate(shards):
        shard.write_bytes(data := np.int32(i).tobytes())
        entries[f"t{i:04d}"] = entry(tf.int32, [], shard_id=i, size=4, crc32c=masked_crc(data))
    reader = face.open(write_index(tmp_path / "c", entries, num_shards=2000), mmap=mmap)
    reader.verify()
    assert [face.read(reader, f"t{i:04d}") for i in range(0, 2000, 111)] == list(
        range(0, 2000, 111)
    )

    os.truncate(shards[1997], 0)
    with open(shards[1998], "r+b") as unlinked:
        shards[1998].unlink()
        unlinked.truncate(0)
    shards[5].rename(shards[1999])
    assert face.read(reader, "t0005") == 5
    for name in ["t1997", "t1998"] + ["t1999"] * (not mmap):
        with pytest.raises(face.data_loss):
            face.read(reader, name)
    if mmap:
        assert face.read(reader, "t1999") == 1999
