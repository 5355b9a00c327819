import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.data.experimental.ops.global_shuffle_op import _global_shuffle

import tensorflow_ckpt_ops as ckpt
from support.values import assert_same
from support.writers import boxes, damage, write_safetensors, write_v1, write_v2

ROWS = 1003
IDS = np.arange(ROWS)
GRID = np.stack([IDS, -IDS, IDS * 2], 1).astype(np.float32)
NAMES = np.array([b"n%d" % i for i in IDS], object)


@pytest.fixture
def path(tmp_path):
    return write_v2(
        tmp_path / "data/c",
        {"ids": IDS, "grid": GRID, "names": NAMES, "short": IDS[:5], "scalar": 1},
        {"grid": boxes(GRID.shape, [[400], [1]])},
        2,
    )


def flat(elements):
    return [number for element in elements for number in np.ravel(element).tolist()]


@pytest.mark.parametrize(
    ("batch_size", "drop"),
    [
        (None, False),
        (1, False),
        (64, False),
        (64, True),
        (5000, False),
        (5000, True),
        (2**62, False),
    ],
)
def test_equals_from_tensor_slices(path, batch_size, drop):
    dataset = ckpt.CheckpointDataset(path, {"x": ("grid", "names"), "y": "ids"}, batch_size, drop)
    stock = tf.data.Dataset.from_tensor_slices({"x": (GRID, NAMES), "y": IDS})
    stock = stock.batch(min(batch_size, 5000), drop) if batch_size else stock
    assert dataset.element_spec == stock.element_spec
    assert dataset.cardinality() == stock.cardinality()
    for found, expected in zip(dataset.as_numpy_iterator(), stock.as_numpy_iterator(), strict=True):
        tf.nest.map_structure(assert_same, found, expected)


@pytest.mark.parametrize("shards", [3, 2000])
def test_shards(path, shards):
    for i in (0, 1, shards - 1):
        rows = list(range(i * ROWS // shards, (i + 1) * ROWS // shards))
        options = {"num_shards": shards, "shard_index": i}
        assert flat(ckpt.CheckpointDataset(path, "ids", 50, **options)) == rows
        assert (
            sorted(flat(ckpt.CheckpointDataset(path, "ids", 50, shuffle=True, **options))) == rows
        )
        assert len(ckpt.CheckpointDataset(path, "ids", 67, True, **options)) == ROWS // shards // 67


def test_shuffle(path):
    def epochs(seed):
        dataset = ckpt.CheckpointDataset(path, ("ids", "grid"), 100, shuffle=True, seed=seed)
        for ids, grid in dataset:
            assert_same(grid, GRID[ids])
        # Each map is a new pipeline over the same source.
        return [flat(dataset.map(lambda ids, _: ids)) for _ in range(2)] + np.reshape(
            flat(i for i, _ in dataset.repeat(2)), (2, -1)
        ).tolist()

    orders = epochs(1)
    assert orders == epochs(1)
    orders += epochs(2) + epochs(None) + epochs(None)
    assert len({tuple(order) for order in orders}) == 16
    for order in orders:
        assert sorted(order) == IDS.tolist()
        assert abs(np.corrcoef(order, IDS)[0, 1]) < 0.2
        assert abs(np.corrcoef(order[1:], order[:-1])[0, 1]) < 0.2


def test_a_small_shuffle_reaches_every_order_evenly(path):
    orders = (
        ckpt.CheckpointDataset(path, "short", 5, shuffle=True, seed=0)
        .repeat(12_000)
        .batch(12_000)
        .get_single_element()
    )
    _, counts = np.unique(orders, axis=0, return_counts=True)
    assert len(counts) == 120
    assert ((counts - 100) ** 2 / 100).sum() < 180  # Chi-squared with 119 degrees of freedom.


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(
    ("shuffle", "batch_size", "taken"),
    [(False, None, 0), (False, None, 517), (True, None, 1003), (True, 7, 200)],
)
def test_restore_resumes_exactly(path, tmp_path, shuffle, batch_size, taken, symbolic):
    def iterator(path):
        options = tf.data.Options()
        options.experimental_symbolic_checkpoint = symbolic
        rows = ckpt.CheckpointReader(path)["grid"]
        dataset = ckpt.CheckpointDataset(path, "ids", batch_size, shuffle=shuffle).repeat(3)
        return iter(dataset.map(lambda ids: rows.gather(ids)[..., 0]).with_options(options))

    first = iterator(path)
    for _ in range(taken):
        next(first)
    state = tf.train.Checkpoint(i=first).write(str(tmp_path / "state"))
    second = iterator(shutil.copytree(tmp_path / "data", tmp_path / "copy"))
    tf.train.Checkpoint(i=second).read(state)
    assert flat(second) == flat(first)


@pytest.mark.parametrize("write", [write_v2, write_safetensors])
def test_restore_refuses_other_files_and_settings(write, tmp_path):
    path = write(tmp_path / "c", {"ids": IDS})
    state = tf.train.Checkpoint(i=iter(ckpt.CheckpointDataset(path, "ids", 2))).write(
        str(tmp_path / "state")
    )
    other_batches = ckpt.CheckpointDataset(path, "ids", 3)
    write(tmp_path / "c", {"ids": IDS + 1})
    for dataset in (other_batches, ckpt.CheckpointDataset(path, "ids", 2)):
        with pytest.raises(tf.errors.FailedPreconditionError, match="different files or settings"):
            tf.train.Checkpoint(i=iter(dataset)).read(state)


@pytest.mark.parametrize("name", ["ids", "names"])
def test_a_pass_gives_no_row_of_a_damaged_tensor(name, tmp_path):
    path = write_v2(tmp_path / "c", {"ids": IDS, "names": NAMES})
    damage(path, IDS[100:110] if name == "ids" else b"n100n101")
    for shuffle in (False, True, "blocks"):
        with pytest.raises(tf.errors.DataLossError, match="checksum"):
            next(iter(ckpt.CheckpointDataset(path, name, shuffle=shuffle)))
    assert (
        len(list(ckpt.CheckpointDataset(ckpt.CheckpointReader(path, verify=False), name, 10)))
        == 101
    )


def test_skip_and_shards_read_only_their_rows(tmp_path):
    path = write_v2(tmp_path / "c", {"ids": IDS}, {"ids": boxes([ROWS], [[501]])}, 2)
    dataset, shard = (
        ckpt.CheckpointDataset(path, "ids"),
        ckpt.CheckpointDataset(path, "ids", num_shards=2, shard_index=1),
    )
    open(f"{path}.data-00000-of-00002", "w").close()
    assert flat(dataset.skip(501)) == flat(shard) == IDS[501:].tolist()
    assert flat(dataset.skip(5000)) == []
    with pytest.raises(tf.errors.DataLossError):
        next(iter(dataset))


def test_random_access(path):
    dataset = ckpt.CheckpointDataset(path, "ids", 10)
    assert flat([tf.data.experimental.at(dataset, 100)]) == [1000, 1001, 1002]
    assert flat(dataset.shard(7, 3)) == flat(tf.data.Dataset.range(ROWS).batch(10).shard(7, 3))
    order = flat(_global_shuffle(dataset, seed=1))
    assert order != sorted(order) == IDS.tolist()
    with pytest.raises(tf.errors.OutOfRangeError):
        tf.data.experimental.at(dataset, 101)


def test_outlives_its_reader_and_files(path, tmp_path):
    with ckpt.CheckpointReader(path) as reader:
        dataset = ckpt.CheckpointDataset(reader, "ids", 10)
    shutil.rmtree(tmp_path / "data")
    assert flat(dataset.map(lambda ids: ids + 1).prefetch(2)) == (IDS + 1).tolist()


def test_function_session_and_interleave(path):
    total = tf.function(
        lambda size: ckpt.CheckpointDataset(path, "ids", size).reduce(
            np.int64(0), lambda a, b: a + tf.reduce_sum(b)
        )
    )
    assert total(tf.constant(10)) == IDS.sum()
    with pytest.raises(tf.errors.InvalidArgumentError, match="batch_size"):
        total(tf.constant(0))
    paths = tf.data.Dataset.from_tensor_slices([path, path])
    assert (
        flat(
            paths.flat_map(
                lambda p: ckpt.CheckpointDataset(p, "short", row_spec=tf.TensorSpec([], tf.int64))
            )
        )
        == [0, 1, 2, 3, 4] * 2
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match="does not give elements"):
        list(
            paths.flat_map(lambda p: ckpt.CheckpointDataset(p, "grid", row_spec=tf.TensorSpec([2])))
        )
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        iterator = tf.compat.v1.data.make_initializable_iterator(
            ckpt.CheckpointDataset(path, "short", 5)
        )
        session.run(iterator.initializer)
        assert session.run(iterator.get_next()).tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    "run",
    [lambda f: f(), lambda f: tf.function(f).get_concrete_function()],
    ids=["eager", "tracing"],
)
@pytest.mark.parametrize(
    ("tensors", "options", "cause"),
    [
        (("ids", "short"), {}, "first dimensions"),
        ("scalar", {}, "scalar"),
        ((), {}, "at least one"),
        ("ids", {"batch_size": 0}, "batch_size"),
        ("ids", {"num_shards": 2, "shard_index": 2}, "shard_index"),
        ("ids", {"num_shards": 0}, "num_shards"),
    ],
)
def test_errors_come_when_it_is_built(path, run, tensors, options, cause):
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=cause):
        run(lambda: ckpt.CheckpointDataset(path, tensors, **options))


def test_v1_pieces_read_in_step_are_decoded_only_a_few_times(tmp_path):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    tensors = {name: np.ones((4096, 1024), np.float32) for name in "abcdef"}
    dataset = ckpt.CheckpointDataset(write_v1(tmp_path / "c", tensors), tuple(tensors), 64)
    before = bytes_read()
    assert sum(1 for _ in dataset) == 64
    assert bytes_read() - before < 4 * (tmp_path / "c").stat().st_size


def test_an_interleave_resumes(tmp_path):
    paths = [write_v2(tmp_path / f"c{i}", {"n": np.arange(5) + 10 * i}) for i in range(3)]
    dataset = tf.data.Dataset.from_tensor_slices(paths).interleave(
        lambda path: ckpt.CheckpointDataset(path, "n", row_spec=tf.TensorSpec([], tf.int64)), 2
    )
    first, second = iter(dataset), iter(dataset)
    seen = [int(next(first)) for _ in range(3)]
    tf.train.Checkpoint(iterator=first).write(tmp_path / "state")
    tf.train.Checkpoint(iterator=second).read(tmp_path / "state")
    assert seen + [int(n) for n in second] == [int(n) for n in dataset]
