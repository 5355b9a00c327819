"""Files that are not in the page cache, and those that could never fit there."""

import ctypes
import mmap
import os
import time

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support.environment import run_python
from support.values import assert_same
from support.writers import data_file, write_v2

VALUES = np.arange(10_000_001 // 67 * 67, dtype=np.float32).reshape(-1, 67)


def cached_share(path):
    mapped = np.memmap(path, np.uint8, "r")
    pages = np.zeros(-(-mapped.size // mmap.PAGESIZE), np.uint8)
    arguments = map(ctypes.c_void_p, (mapped.ctypes.data, mapped.size, pages.ctypes.data))
    assert ctypes.CDLL(None).mincore(*arguments) == 0
    return (pages & 1).mean()


def evicted(path):
    with open(data_file(path)) as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if cached_share(data_file(path)) > 0.01:
        pytest.skip("this file system keeps its files in memory")
    return path


@pytest.fixture
def cold(tmp_path):
    path = write_v2(tmp_path / "c", {"a": np.int8(1), "m": VALUES})
    tfckpt.open(path).verify()  # As an earlier process would have.
    return evicted(path)


@pytest.mark.parametrize("count", [300, 3000])
def test_cold_rows(count, cold, rng):
    ids = rng.integers(len(VALUES), size=count)
    assert_same(tfckpt.open(cold)["m"][ids], VALUES[ids])
    assert cached_share(data_file(cold)) < count * 1.2 * 4096 / VALUES.nbytes


@pytest.mark.parametrize("quantize", [None, "int8", "int4"])
def test_cold_rows_gather_and_pool_as_cached_ones_do(quantize, cold, tmp_path, rng):
    ckpt.pack(ckpt.CheckpointReader(cold)["m"], path := f"{tmp_path}/packed", quantize=quantize)
    ids = rng.integers(len(VALUES), size=(150, 33))
    rows, sums = (
        np.array(tfckpt.open(path)["values"])[ids],
        tfckpt.open(path)["values"].pool(ids),
    )
    np.testing.assert_allclose(sums, rows.sum(1), rtol=1e-5)
    assert_same(tfckpt.open(evicted(path))["values"][ids], rows)
    assert_same(tfckpt.open(evicted(path))["values"].pool(ids), sums)


def test_a_pass_leaves_the_cache_alone(cold):
    code = """
        import sys, numpy as np, tensorflow_ckpt_ops as ckpt, tfckpt
        expected = np.arange(10_000_001 // 67 * 67, dtype=np.float32).reshape(-1, 67)
        batches = list(ckpt.CheckpointDataset(sys.argv[1], "m", 1000))
        whole = np.asarray(tfckpt.open(sys.argv[1])["m"])
        print((np.concatenate(batches) == expected).all(), (whole == expected).all())
    """
    assert run_python(code, cold, env=os.environ | {"CKPT_CACHE_BYTES": "1000000"}) == "True True\n"
    assert cached_share(data_file(cold)) < 0.1


@pytest.mark.parametrize(
    "open_packed", [lambda path: ckpt.load_table(path, 0), ckpt.layers.CheckpointEmbedding]
)
def test_prefetch_loads_the_index_and_the_values(open_packed, tmp_path):
    keys, values = (
        tf.strings.as_string(tf.range(300_000)),
        VALUES.ravel()[:1_200_000].reshape(-1, 4),
    )
    ckpt.pack(tf.lookup.KeyValueTensorInitializer(keys, values), path := f"{tmp_path}/t")
    served = open_packed(evicted(path))
    assert cached_share(data_file(path)) < 0.5
    served.prefetch()
    deadline = time.monotonic() + 60
    while cached_share(data_file(path)) < 0.99:
        assert time.monotonic() < deadline
        time.sleep(0.01)
