import json
import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import numpy as np
import pytest

from support.remote import RemoteStore
from support.writers import write_v2
from tfckpt.cli.main import main


@pytest.fixture(scope="session", autouse=True)
def _own_cache_folder(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def matrix():
    return np.arange(40, dtype=np.float32).reshape(10, 4)


@pytest.fixture
def words():
    return np.array([f"w{i}".encode() for i in range(10)], object)


@pytest.fixture
def prefix(tmp_path, matrix, words):
    """A small V2 checkpoint, in a directory of its own."""
    return write_v2(
        tmp_path / "source" / "model", {"m": matrix, "words": words, "step": np.int64(7)}
    )


@pytest.fixture
def remote(tmp_path):
    store = RemoteStore(tmp_path)
    yield store
    store.reset()


@pytest.fixture
def cli(capfd):
    """Runs the command, checks its exit code, and returns what it printed."""

    def run(*arguments, code=0):
        capfd.readouterr()
        assert main([str(argument) for argument in arguments]) == code
        out, err = capfd.readouterr()
        assert err.count("\n") <= (code != 0)
        return json.loads(out, parse_constant=pytest.fail) if "--json" in arguments else out + err

    return run
