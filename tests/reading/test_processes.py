"""The NumPy face in forked and spawned workers."""

import numpy as np
import pytest

from support.environment import run_python
from support.writers import write_v1, write_v2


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
