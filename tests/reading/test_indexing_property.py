"""Random dtypes, shapes, partitionings, slices and ids, against NumPy."""

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support.values import DTYPES, assert_same, random_values
from support.writers import write_v2


def random_partition(rng, box, depth):
    """Halves a box on any axis, again and again, so that cuts need not line up."""
    axes = [axis for axis, side in enumerate(box) if side.stop - side.start > 1]
    if not axes or depth == 0:
        return [box]
    axis = rng.choice(axes)
    cut = int(rng.integers(box[axis].start + 1, box[axis].stop))
    halves = [slice(box[axis].start, cut), slice(cut, box[axis].stop)]
    return [
        part
        for half in halves
        for part in random_partition(rng, (*box[:axis], half, *box[axis + 1 :]), depth - 1)
    ]


def random_term(rng, dim):
    if rng.random() < 0.25:
        return int(rng.integers(-dim, dim))
    start, stop = (
        None if rng.random() < 0.4 else int(rng.integers(-dim - 2, dim + 3)) for _ in range(2)
    )
    return slice(start, stop, [None, 1, 2, 3, -1, -2, 1500, 2**70, -(2**70)][rng.integers(9)])


def random_index(rng, shape):
    terms = [random_term(rng, dim) for dim in shape]
    start, stop = sorted(rng.integers(0, len(shape) + 1, 2))
    if rng.random() < 0.4:
        terms[start:stop] = [...]
    if rng.random() < 0.3:
        terms.insert(start, None)
    return tuple(terms)


@pytest.mark.parametrize("seed", range(124))
def test_reads_agree_with_numpy(seed, tmp_path):
    rng = np.random.default_rng(seed)
    dtype = DTYPES[seed % len(DTYPES)]
    shape = rng.integers(1, 9, rng.integers(1, 5))
    if seed % 2:  # Large enough for several tasks and merged reads.
        shape[rng.integers(len(shape))] *= (
            20_000 if dtype == tf.string else 700_000
        ) // shape.prod()
    shape = tuple(shape.tolist())
    value = random_values(rng, dtype, shape)
    pieces = random_partition(rng, tuple(slice(0, dim) for dim in shape), rng.integers(4))
    path = write_v2(
        tmp_path / "c",
        {"odd": np.zeros(3, np.int8), "t": value},
        {"t": pieces},
        int(rng.integers(1, 4)),
        {"t": dtype},
    )
    mmap = rng.random() < 0.7
    tensor, array = ckpt.CheckpointReader(path, mmap=mmap)["t"], tfckpt.open(path, mmap=mmap)["t"]
    assert_same(tensor.read(), value)
    ids = [
        rng.integers(-shape[0], shape[0], size) for size in [(), 3, (2, 4), min(3000, 4 * shape[0])]
    ]
    mask = rng.random(shape[0]) < 0.5
    for index in [*(random_index(rng, shape) for _ in range(12)), *ids, mask]:
        assert_same(tensor[index], value[index])
        assert_same(array[index], value[index])


@pytest.mark.parametrize("seed", range(30))
def test_array_indices_on_any_axis(seed, tmp_path):
    rng = np.random.default_rng(seed)
    value = rng.random((5, 4, 6, 3))
    array = tfckpt.open(write_v2(tmp_path / "c", {"t": value}))["t"]
    for _ in range(20):
        terms = [
            rng.integers(-dim, dim, 3) if rng.random() < 0.4 else random_term(rng, dim)
            for dim in value.shape
        ]
        start = rng.integers(3)
        terms[start : start + 2] = [
            [...],
            [None, *terms[start : start + 2]],
            terms[start : start + 2],
        ][rng.integers(3)]
        assert_same(array[tuple(terms)], value[tuple(terms)])
    for index in [value > 0.5, (slice(1, 3), value[0, :, :, 0] > 0.5), True, (False, 1), []]:
        assert_same(array[index], value[index])


def test_bad_indices(prefix):
    array, tensor = tfckpt.open(prefix)["m"], ckpt.CheckpointReader(prefix)["m"]
    for index in [
        1.5,
        [0.5],
        "a",
        (..., ...),
        ([0], [4]),
        np.ones(3, bool),
        np.array([2**63 + 1], np.uint64),
        2**70,
    ]:
        with pytest.raises(IndexError):
            array[index]
    for subject in (array, tensor):
        with pytest.raises(ValueError, match="zero"):
            subject[::0]
    with pytest.raises(TypeError, match="first index"):
        tensor[:, [0, 1]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="mask"):
        tensor[[True, False]]


def test_rows_then_slices(prefix, matrix):
    tensor = ckpt.CheckpointReader(prefix)["m"]
    for index in [
        np.s_[[3, -1], 1:3],
        np.s_[[[1], [2]], ..., 0],
        np.s_[[1], None, ::-1],
        np.s_[[]],
    ]:
        assert_same(tensor[index], matrix[index])
