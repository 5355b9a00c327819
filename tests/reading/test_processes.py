"""The NumPy face in forked and spawned workers."""

import multiprocessing
import operator
import pickle

import numpy as np
import pytest

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support.environment import run_python
from support.writers import damage, write_v1, write_v2


@pytest.mark.parametrize("write", [write_v2, write_v1])
def test_a_fork_during_a_first_read(write, tmp_path, remote):
    path = write(tmp_path / "c", {"words": np.array([b"a", b"bc"], object)})
    # The slow store keeps the thread inside its first read until after the fork.
    code = """
        import ctypes, os, signal, sys, threading, time
        import tfckpt
        tfckpt.open(sys.argv[1])
        store = ctypes.CDLL(sys.argv[2])
        words = tfckpt.open("testfs://" + sys.argv[1])["words"]
        store.testfs_set_latency(ctypes.c_int64(200_000))
        reads = store.testfs_count(b"read")
        threading.Thread(target=lambda: words[0]).start()
        while store.testfs_count(b"read") == reads:
            time.sleep(0.01)
        if os.fork() == 0:
            signal.alarm(20)
            store.testfs_reset()
            print(words[1].decode(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(code, path, remote.library) == "bc\n"


def test_spawned_workers_take_checkpoints_and_arrays(prefix, matrix):
    checkpoint = tfckpt.open(prefix)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(operator.getitem, (checkpoint["m"], 3)).tolist() == matrix[3].tolist()
        assert pool.apply(operator.getitem, (checkpoint, "step"))[()] == 7


def test_a_pickle_holds_the_options_and_no_data(tmp_path):
    values = np.arange(100_000)
    path = write_v2(tmp_path / "c", {"m": values})
    pickles = [pickle.dumps(tfckpt.open(path, verify)["m"]) for verify in (False, True)]
    assert len(pickles[0]) < 1000
    damage(path, values)
    assert np.count_nonzero(pickle.loads(pickles[0]) != values) == 1
    with pytest.raises(tfckpt.DataLossError):
        np.asarray(pickle.loads(pickles[1]))
    write_v2(path, {"m": -values})
    with pytest.raises(ValueError, match="is different from"):
        pickle.loads(pickles[0])


def test_equality_is_never_silently_false(prefix, matrix):
    checkpoint = tfckpt.open(prefix)
    assert (checkpoint["m"] == 1).tolist() == (matrix == 1).tolist()
    assert (checkpoint["m"] == checkpoint["m"]).all()
    assert checkpoint["step"] == 7
    assert checkpoint == checkpoint
    with pytest.raises(TypeError, match="read"):
        operator.ne(ckpt.CheckpointReader(prefix)["step"], 7)
