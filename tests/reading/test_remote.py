"""Files behind requests that cost time, and may fail."""

import itertools
import threading

import numpy as np
import pytest
import tensorflow as tf

from support.faces import both_faces
from support.values import assert_same
from support.writers import boxes, write_keras, write_npz, write_safetensors, write_v1, write_v2

pytestmark = both_faces
VALUES = np.arange(1 << 21, dtype=np.float32).reshape(-1, 64)


@pytest.mark.parametrize("write", [write_v2, write_v1, write_safetensors])
def test_every_format(face, write, remote, matrix):
    write(remote.directory / "c", {"m": matrix, "n": -matrix}, shards=2)
    assert_same(face.read(face.open(remote.url()), "n"), -matrix)


def test_rows_cost_only_their_own_bytes(face, remote):
    write_v2(remote.url("c"), {"m": VALUES})
    tensor = face.open(remote.url("c"))["m"]
    tensor[0]
    remote.reset()
    ids = [30_000, 5, 6, 15_000]
    assert_same(tensor[ids], VALUES[ids])
    assert (remote.count("read"), remote.count("bytes_read")) == (3, 4 * 256)


@pytest.mark.parametrize("code", [tf.errors.UNAVAILABLE, tf.errors.OK], ids=["fails", "short"])
def test_a_bad_read_is_an_error_and_the_next_is_right(face, code, remote):
    write_v2(remote.url("c"), {"m": VALUES})
    tensor = face.open(remote.url("c"))["m"]
    remote.fail("read", code=code, after=1)
    with pytest.raises((OSError, tf.errors.OpError), match="c.data-00000"):
        tensor[[1, 20_000]]
    assert_same(tensor[[1, 20_000]], VALUES[[1, 20_000]])


def test_threads_wait_for_their_requests_side_by_side(face, remote, matrix):
    tensor = face.open(write_v2(remote.url("c"), {"m": matrix}))["m"]
    remote.set_latency(0.01)

    def read_until_overlap():
        for _ in range(200):
            if remote.count("most_at_once") < 2:
                tensor[0]

    (other := threading.Thread(target=read_until_overlap)).start()
    read_until_overlap()
    other.join()
    assert remote.count("most_at_once") == 2


@pytest.mark.parametrize("cuts", [[], [9_000, 20_000]])
def test_rows_come_side_by_side_after_one_stat(face, cuts, remote):
    write_v2(remote.directory / "c", {"m": VALUES}, {"m": boxes(VALUES.shape, [cuts, []])})
    tensor, ids = face.open(remote.url("c"))["m"], np.arange(0, len(VALUES), 2048)
    tensor[ids]
    remote.reset()
    remote.set_latency(0.1)
    assert_same(tensor[ids], VALUES[ids])
    assert (remote.count("stat"), remote.count("read")) == (1, 16)
    assert remote.count("most_at_once") > 8


@pytest.mark.parametrize("write", [write_v2, write_safetensors, write_keras, write_npz])
def test_a_named_checkpoint_is_opened_alone(face, write, remote, matrix):
    path = write(remote.directory / "c", {"m": matrix})
    write_v2(remote.directory / "unrelated", {"m": matrix})
    remote.fail(path_part="unrelated", times=99)
    assert_same(face.read(face.open(f"testfs://{path}"), "m"), matrix)
    assert remote.count("list") == 0


def write_objects(prefix, tensors):
    state = tf.train.Checkpoint(**{f"a{k}": tf.Variable(v, name=k) for k, v in tensors.items()})
    return state.save(prefix)


@pytest.mark.parametrize("code", [tf.errors.UNAVAILABLE, tf.errors.PERMISSION_DENIED])
@pytest.mark.parametrize(
    "write", [write_objects, write_v1, write_safetensors, write_keras, write_npz]
)
def test_a_fault_at_any_request_passes(face, write, code, remote, matrix):
    write(remote.directory / "c", {"m": matrix})
    for request in itertools.count():
        remote.reset()
        remote.fail(code=code, after=request)
        opened = None
        try:
            opened = face.open(remote.url())
            assert_same(opened["m"][[7, 1]], matrix[[7, 1]])
            opened.verify()
        except (OSError, tf.errors.OpError) as error:
            found = type(error), getattr(error, "error_code", code), "injected" in str(error)
        else:
            found = None, code, True
        assert found[0] not in (face.data_loss, face.missing_file), request
        assert found[1:] == (code, True), request
        if sum(map(remote.count, ["stat", "list", "open", "read"])) <= request:
            break
        assert_same(face.read(face.open(remote.url()) if opened is None else opened, "m"), matrix)
