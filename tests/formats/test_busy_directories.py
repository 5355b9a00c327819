"""Paths that stock opens, in directories that hold other things or are changing."""

import json
import subprocess
import sys
import threading

import tensorflow as tf

from support.faces import both_faces
from support.values import assert_same
from support.writers import data_file, write_safetensors, write_v2

pytestmark = both_faces


def test_a_file_url_with_a_host(face, prefix, matrix):
    assert_same(face.read(face.open(f"file://localhost{prefix}"), "m"), matrix)


def test_a_file_under_a_write_lease(face, prefix, matrix):
    code = """
import fcntl, os, signal, sys
file = os.open(sys.argv[1], os.O_RDWR)
signal.signal(signal.SIGIO, lambda *_: fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK))
fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
print("held", flush=True)
sys.stdin.read()
"""
    command = [sys.executable, "-c", code, data_file(prefix)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"held\n"
        assert_same(face.read(face.open(prefix), "m"), matrix)


def test_the_index_of_a_variant(face, matrix, tmp_path):
    write_safetensors(tmp_path / "model", {"a": matrix, "b": -matrix}, shards=2)
    index = tmp_path / "model.safetensors.index.json"
    index.rename(tmp_path / "model.safetensors.index.fp16.json")
    assert_same(face.read(face.open(tmp_path), "b"), -matrix)
    index.write_text(json.dumps({"weight_map": {"b": "not-downloaded.safetensors"}}))
    assert_same(face.read(face.open(tmp_path), "b"), -matrix)


def test_beside_a_sharded_dataset(face, matrix, tmp_path):
    write_v2(tmp_path / "model", {"m": matrix})
    for name in ("train.tfrecord-00000-of-00001", "test.tfrecord-00001-of-00002"):
        with tf.io.TFRecordWriter(str(tmp_path / name)) as writer:
            writer.write(b"example" * 20)
    assert_same(face.read(face.open(tmp_path), "m"), matrix)


def test_while_a_manager_rotates(face, remote):
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(v=tf.Variable(5)), remote.directory, 1)
    manager.save()
    face.open(remote.url())
    # To a reader, a rotation is a file that the state file named, and that is then gone.
    for after in range(remote.count("open")):
        remote.reset()
        remote.fail("open", code=tf.errors.NOT_FOUND, after=after)
        assert face.read(face.open(remote.url()), "v") == 5
    remote.reset()

    def rotate():
        for _ in range(60):
            manager.save()

    (saver := threading.Thread(target=rotate)).start()
    while saver.is_alive():
        assert face.read(face.open(remote.directory), "v") == 5
