"""Long and large runs, for `make soak`."""

import contextlib
import os
import time
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support.environment import holds_on, private_bytes
from support.values import assert_same
from tfckpt.cli.main import main as tfckpt_main

pytestmark = pytest.mark.soak


def test_open_and_drop_cycles(prefix):
    def cycles(count):
        for _ in range(count):
            reader = ckpt.CheckpointReader(prefix)
            table = ckpt.StaticHashTable(ckpt.CheckpointInitializer(reader, "words", "m"), 0)
            assert table.lookup("w1")[0] == reader["m"][1, 0] == tfckpt.open(prefix)["m"][1, 0]
        return private_bytes(), len(os.listdir("/proc/self/fd"))

    (memory, descriptors), (later_memory, later_descriptors) = cycles(1000), cycles(10_000)
    print(f"{later_memory - memory:,} more bytes after 10,000 cycles")
    assert later_memory - memory < 2e6
    assert (later_descriptors, holds_on(prefix)) == (descriptors, 0)


def test_threads_mix_reads_lookups_and_close(prefix, matrix, words):
    readers = [ckpt.CheckpointReader(prefix) for _ in range(4)]

    def work(seed, seconds):
        rng, deadline, done = np.random.default_rng(seed), time.monotonic() + seconds, 0
        while time.monotonic() < deadline:
            slot, ids = rng.integers(len(readers)), rng.integers(0, 10, 5000)
            reader = readers[slot]
            with contextlib.suppress(tf.errors.FailedPreconditionError):
                assert_same(reader["m"].gather(ids), matrix[ids])
                table = ckpt.StaticHashTable(ckpt.CheckpointInitializer(reader, "words", "m"), 0)
                assert_same(table.lookup(words[ids]), matrix[ids])
                assert_same(reader.read("words"), words)
                done += 1
            if rng.random() < 0.1:
                readers[slot] = ckpt.CheckpointReader(prefix)
                reader.close()
        return done

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(work, range(16), [5] * 16))
        memory = private_bytes()
        rounds = sum(pool.map(work, range(16), [15] * 16))
        print(f"{rounds:,} rounds, {private_bytes() - memory:,} more bytes")
        assert rounds > 0
        assert private_bytes() - memory < 20e6
    readers.clear()
    assert holds_on(prefix) == 0


@pytest.mark.parametrize("source", ["dataset", "text"])
def test_more_than_4_gib_of_keys(source, tmp_path):
    def key(numbers):
        return tf.strings.join(["x" * 10_000, tf.strings.as_string(numbers)])

    pairs = tf.data.Dataset.range(450_000).batch(1000).map(lambda n: (key(n), n))
    initializer = ckpt.DatasetInitializer(pairs)
    if source == "text":
        with open(tmp_path / "keys.txt", "wb") as file:
            file.writelines(line + b"\n" for keys, _ in pairs for line in keys.numpy())
        initializer = ckpt.TextFileInitializer(file.name, tf.string, -2, tf.int64, -1)
    table = ckpt.StaticHashTable(initializer, -1)
    (tmp_path / "keys.txt").unlink(missing_ok=True)
    assert all(np.array_equal(table.lookup(keys), numbers) for keys, numbers in pairs)
    assert table.lookup(key(450_000)) == -1


def test_3_gb_travel_in_flat_memory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = tf.random.stateless_uniform([3_000_000, 256], [0, 0])
    tf.raw_ops.SaveV2(prefix="./c", tensor_names=["m"], shape_and_slices=[""], tensors=[values])
    ids, expected = np.array([0, 2_999_999]), tf.gather(values, [0, 2_999_999])
    del values

    def ship():
        model = keras.Sequential(
            [keras.Input([], dtype="int64"), ckpt.layers.CheckpointEmbedding("c", "m")]
        )
        model.save("m.keras")
        keras.models.load_model("m.keras").export("exported", verbose=False)
        served = tf.saved_model.load("exported")
        assert_same(served.serve(ids), expected)
        for command in ("verify c", "diff c c", "show c m ::4"):
            assert tfckpt_main(command.split()) == 0

    # Imported here, since only a checkout has the benchmarks on its path.
    from benchmarks.measure import added_memory

    memory = added_memory(ship)
    print(f"{memory:,} bytes at the peak")
    assert memory < 200e6
