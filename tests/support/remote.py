"""The controls of `testfs://`, which cc/testing/test_file_system.h describes."""

import ctypes
import functools

import tensorflow as tf

from support.environment import TEST_LIBRARIES


@functools.cache
def _library():
    library = ctypes.CDLL(RemoteStore.library)
    library.testfs_count.restype = ctypes.c_int64
    return library


class RemoteStore:
    """A local directory as a remote one. All stores share their controls and counts."""

    library = str(TEST_LIBRARIES / "test_file_system.so")

    def __init__(self, directory):
        self.directory = directory
        self.reset()

    def url(self, name=""):
        return f"testfs://{self.directory / name}"

    def reset(self):
        _library().testfs_reset()

    def set_latency(self, seconds):
        _library().testfs_set_latency(ctypes.c_int64(round(seconds * 1e6)))

    def fail(self, kind="", path_part="", code=tf.errors.UNAVAILABLE, after=0, times=1):
        numbers = map(ctypes.c_int64, (after, times))
        _library().testfs_fail(kind.encode(), path_part.encode(), int(code), *numbers)

    def count(self, name):
        return _library().testfs_count(name.encode())
