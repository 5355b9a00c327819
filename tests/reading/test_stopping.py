"""Long calls end at Ctrl-C and at a Session's timeout. A slow store makes them long."""

import os
import signal
import threading

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support.writers import write_v2

MEGABYTES = 320
"""Five rounds of parallel reads, since two more may start before a call sees its signal."""


@pytest.fixture
def large(remote):
    write_v2(remote.directory / "in/c", {"m": np.zeros((MEGABYTES, 1 << 20), np.uint8)})
    lines = (f"{n:0999d}\n" for n in range(64_000))
    (remote.directory / "in/words").write_text("".join(lines))
    (remote.directory / "out").mkdir()
    return remote


@pytest.fixture
def interrupt(large):
    """Sends SIGINT once a megabyte has been read."""

    def watch():
        while large.count("bytes_read") < 1 << 20 and not done.wait(0.002):
            pass
        if not done.is_set():
            os.kill(os.getpid(), signal.SIGINT)

    done, watcher = threading.Event(), threading.Thread(target=watch)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    large.set_latency(0.06)
    watcher.start()
    yield
    done.set()
    watcher.join()
    signal.signal(signal.SIGINT, earlier)


def text_table(store):
    return ckpt.StaticHashTable(
        ckpt.TextFileInitializer(store.url("in/words"), tf.string, -2, tf.int64, -1), -1
    )


def dataset_table(store):
    rows = ckpt.CheckpointDataset(store.url("in/c"), "m").repeat(2)
    return ckpt.StaticHashTable(ckpt.DatasetInitializer(rows.enumerate()), 0)


TENSORFLOW_CALLS = {
    "verify": lambda store: ckpt.CheckpointReader(store.url("in/c")).verify(),
    "extract": lambda store: ckpt.extract(store.url("in/c"), "m", store.directory / "out/c"),
    "literal": lambda store: ckpt.write_text_literal(
        store.directory / "out/text", ckpt.CheckpointReader(store.url("in/c"))["m"]
    ),
    "first use": lambda store: ckpt.CheckpointReader(store.url("in/c"))["m"].gather([1]),
    "text": text_table,
    "dataset": dataset_table,
}
CALLS = {**TENSORFLOW_CALLS, "numpy": lambda store: tfckpt.open(store.url("in/c")).verify()}


def assert_stopped_early(store, call):
    assert 0 < store.count("bytes_read") < (64 if call == "text" else MEGABYTES) * 900_000
    assert os.listdir(store.directory / "out") == []


@pytest.mark.usefixtures("interrupt")
@pytest.mark.parametrize("call", CALLS)
def test_ctrl_c(call, large):
    with pytest.raises(KeyboardInterrupt):
        CALLS[call](large)
    assert_stopped_early(large, call)


@pytest.mark.usefixtures("interrupt")
@pytest.mark.parametrize("call", ["verify", "numpy"])
def test_a_handler_that_returns_stops_nothing(call, large):
    handled = []
    signal.signal(signal.SIGINT, lambda *_: handled.append(large.count("bytes_read")))
    CALLS[call](large)
    assert handled[0] < MEGABYTES << 20 <= large.count("bytes_read")


@pytest.mark.parametrize("call", TENSORFLOW_CALLS)
def test_a_sessions_timeout(call, large):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        made = CALLS[call](large)
        large.set_latency(0.1)
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(
                getattr(made, "initializer", made),
                options=tf.compat.v1.RunOptions(timeout_in_ms=200),
            )
    assert_stopped_early(large, call)
