"""Our table, and the initializers for checkpoints and datasets."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.environment import holds_on
from support.values import DTYPES, assert_same, random_values
from support.writers import boxes, damage, data_file, write_v2

SOURCES = ["checkpoint", "dataset", "text"]


@pytest.fixture(params=SOURCES)
def make_initializer(request, prefix, words, tmp_path):
    """Maps w0 ... w9 to 0 ... 9."""
    (path := tmp_path / "vocab.txt").write_bytes(b"\n".join(words))
    return {
        "checkpoint": lambda: ckpt.CheckpointInitializer(prefix, "words"),
        "dataset": lambda: ckpt.DatasetInitializer(
            tf.data.Dataset.from_tensor_slices((words, np.arange(10)))
        ),
        "text": lambda: ckpt.TextFileInitializer(path, tf.string, -2, tf.int64, -1),
    }[request.param]


tables = pytest.mark.parametrize(
    "table_class", [ckpt.StaticHashTable, tf.lookup.StaticHashTable], ids=["ours", "stock"]
)


@pytest.mark.parametrize("seed", range(2 * len(DTYPES)))
def test_agrees_with_a_dict(seed, tmp_path):
    rng = np.random.default_rng(seed)
    key_dtype, value_dtype = [tf.string, tf.int32, tf.int64][seed % 3], DTYPES[seed // 2]
    count, shape = (
        int(rng.choice([2, 70, 40_000], p=[0.3, 0.6, 0.1])),
        [(), (3,), (2, 1)][rng.integers(3)],
    )
    pool = random_values(rng, key_dtype, (count,))
    keys, values = rng.choice(pool, count), random_values(rng, value_dtype, (count, *shape))
    policy = ["first", "last"][rng.integers(2)]
    rows = {
        key: row for row, key in list(enumerate(keys.tolist()))[:: -1 if policy == "first" else 1]
    }
    path = write_v2(
        tmp_path / "c",
        {"k": keys, "v": values},
        {"v": boxes(values.shape, [[1]] * values.ndim)},
        dtypes={"v": value_dtype},
    )
    if seed % 2:
        initializer = ckpt.CheckpointInitializer(path, "k", "v", on_duplicate=policy)
    else:
        initializer = ckpt.DatasetInitializer(
            ckpt.CheckpointDataset(path, ("k", "v"), batch_size=33), policy
        )
    table = ckpt.StaticHashTable(initializer, ckpt.CheckpointReader(path)["v"][0])
    assert table.size() == len(rows)
    assert_same(table.lookup(pool), values[[rows.get(key, 0) for key in pool.tolist()]])
    for found, stored in zip(table.export(), (keys, values), strict=True):
        assert_same(found, stored[sorted(rows.values())])


@tables
def test_eager_function_and_map(table_class, make_initializer):
    keys = tf.constant(["w3", "nope"])
    table = table_class(make_initializer(), -1)
    inside = tf.function(lambda keys: table_class(make_initializer(), -1).lookup(keys))
    mapped = tf.data.Dataset.from_tensors(keys).map(table.lookup, num_parallel_calls=2)
    for found in (
        table[keys],
        tf.function(table.lookup)(keys),
        inside(keys),
        inside(keys),
        next(iter(mapped)),
    ):
        assert found.numpy().tolist() == [3, -1]


@tables
def test_session(table_class, make_initializer):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        table = table_class(make_initializer(), -1)
        found = table.lookup(tf.constant(["w3", "nope"]))
        with pytest.raises(tf.errors.FailedPreconditionError):
            session.run(found)
        for _ in range(2):
            session.run(tf.compat.v1.tables_initializer())
            assert session.run(found).tolist() == [3, -1]


def test_static_vocabulary_table(make_initializer):
    table = tf.lookup.StaticVocabularyTable(make_initializer(), 1)
    assert table.lookup(tf.constant(["w3", "nope"])).numpy().tolist() == [3, 10]


@tables
def test_symbolic_sources_fill_once(table_class, prefix):
    @tf.function(input_signature=[tf.TensorSpec([], tf.string)])
    def look_up(path):
        from_checkpoint = ckpt.CheckpointInitializer(path, "words", key_dtype=tf.string)
        from_text = ckpt.TextFileInitializer(path + ".txt", tf.string, -2, tf.int64, -1)
        return [
            table_class(source, -1).lookup(tf.constant("w2"))
            for source in (from_checkpoint, from_text)
        ]

    with pytest.raises(tf.errors.NotFoundError):
        look_up(prefix)
    (text := Path(prefix + ".txt")).write_text("a\n\nb\n")
    with pytest.raises(tf.errors.InvalidArgumentError):
        look_up(prefix)
    text.write_text("w2\n")
    assert look_up(prefix) == [2, 0]
    text.unlink()
    assert look_up(prefix) == [2, 0]


def test_vector_values(prefix, matrix):
    table = ckpt.StaticHashTable(ckpt.CheckpointInitializer(prefix, "words", "m"), -1)
    ragged = tf.ragged.constant([["w1", "nope"], [], ["w9"]])
    expected = [[matrix[1].tolist(), [-1] * 4], [], [matrix[9].tolist()]]
    assert table.lookup(ragged).to_list() == expected
    assert_same(
        tf.sparse.to_dense(table.lookup(ragged.to_sparse())),
        tf.ragged.constant(expected, tf.float32).to_tensor(),
    )
    assert tf.function(table.lookup).get_concrete_function(
        tf.TensorSpec([None], tf.string)
    ).output_shapes.as_list() == [None, 4]
    found = tf.raw_ops.LookupTableFindV2(
        table_handle=table.resource_handle, keys=["w2", "nope"], default_value=matrix[0]
    )
    assert_same(found, matrix[[2, 0]])
    with pytest.raises(TypeError, match="string"):
        table.lookup(tf.constant([1]))
    with pytest.raises(ValueError, match="default_value"):
        ckpt.StaticHashTable(ckpt.CheckpointInitializer(prefix, "words", "m"), [0.0, 0.0])


def test_only_vector_values_hold_the_files(prefix, matrix):
    with ckpt.CheckpointReader(prefix) as reader:
        numbers, vectors = (
            ckpt.StaticHashTable(ckpt.CheckpointInitializer(reader, "words", values), 0)
            for values in (None, "m")
        )
    assert_same(vectors.lookup("w4"), matrix[4])
    assert holds_on(data_file(prefix)) == 2
    del vectors
    assert holds_on(prefix) == 0
    assert numbers.lookup("w4") == 4


def test_key_value_tensor_initializer():
    table = ckpt.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer([5, 6], [[1.0, 2.0], [3.0, 4.0]]), 0
    )
    assert table.lookup([6, 7]).numpy().tolist() == [[3, 4], [0, 0]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="key 5"):
        ckpt.StaticHashTable(tf.lookup.KeyValueTensorInitializer([5, 5], [1, 2]), 0)


@pytest.mark.parametrize("value_shape", [(), (2,)])
@pytest.mark.parametrize("dense", [False, True])
def test_tables_saved_by_training(dense, value_shape, tmp_path):
    default, keys = tf.zeros(value_shape), tf.range(1, 50, dtype=tf.int64)
    markers = (-1, -2) if dense else ()
    kind = (
        tf.lookup.experimental.DenseHashTable if dense else tf.lookup.experimental.MutableHashTable
    )
    trained = kind(tf.int64, tf.float32, default, *markers)
    trained.insert(keys, tf.random.stateless_normal([49, *value_shape], [0, 0]))
    trained.remove(keys[::7])
    path = tf.train.Checkpoint(t=trained).write(str(tmp_path / "c"))
    table = ckpt.StaticHashTable(
        ckpt.CheckpointInitializer(
            path, "t/.ATTRIBUTES/table-keys", "t/.ATTRIBUTES/table-values", markers
        ),
        default,
    )
    assert table.size() == trained.size()
    assert_same(table.lookup(keys), trained.lookup(keys))


def test_bad_checkpoints(prefix, tmp_path):
    path = write_v2(
        tmp_path / "c",
        {
            "k": np.int64([1, 2, 1]),
            "short": np.ones(2),
            "grid": np.ones((3, 2), np.int64),
            "v": np.eye(3),
        },
    )
    for keys, values, cause in [
        ("k", "short", "2 rows.*3 keys"),
        ("grid", None, "vector of"),
        ("k", "v", "row 0 and row 2"),
    ]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
            ckpt.StaticHashTable(ckpt.CheckpointInitializer(path, keys, values), 0)
    with pytest.raises(TypeError, match="keys must be"):
        ckpt.CheckpointInitializer(path, "short")
    damage(prefix, b"w8w9")
    with pytest.raises(tf.errors.DataLossError):
        ckpt.StaticHashTable(ckpt.CheckpointInitializer(prefix, "words"), 0)


@tables
def test_bad_and_empty_datasets(table_class):
    numbers = tf.data.Dataset.range(4)
    assert (
        table_class(ckpt.DatasetInitializer(numbers.take(0).map(lambda n: (n, n))), 0).size() == 0
    )
    for dataset in (
        numbers,
        numbers.map(lambda n: (n, n, n)),
        numbers.map(lambda n: ([n, n], n)),
        numbers.map(lambda n: {"k": n, "v": n}),
    ):
        with pytest.raises(ValueError):
            ckpt.DatasetInitializer(dataset)
    for dataset, cause in [
        (numbers.map(lambda n: (tf.range(n), tf.range(2 * n))), "element 1.*do not match"),
        (numbers.map(lambda n: (n, tf.range(n))), "element 1.*shape"),
        (numbers.map(lambda n: (n, n)).repeat(), "infinite"),
        (numbers.map(lambda n: (n, 1 // (n - 2))), "division by zero"),
    ]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
            table_class(ckpt.DatasetInitializer(dataset), 0)
    table = table_class(ckpt.DatasetInitializer(numbers.map(lambda n: (n, n))), 0)
    with pytest.raises(TypeError, match="int64.*float32"):
        ckpt.DatasetInitializer(numbers.map(lambda n: (n, 1.0))).initialize(table)


def test_many_threads(prefix, matrix, words):
    table = ckpt.StaticHashTable(ckpt.CheckpointInitializer(prefix, "words", "m"), 0)
    ids = np.random.default_rng(0).integers(0, 10, (32, 5000))
    with ThreadPoolExecutor(8) as pool:
        assert_same(np.stack(list(pool.map(table.lookup, words[ids]))), matrix[ids])


def test_a_dataset_may_fill_another_table():
    def squares():
        pairs = tf.data.Dataset.range(3).map(lambda n: (n, n * n))
        yield 2, ckpt.StaticHashTable(ckpt.DatasetInitializer(pairs), 0).lookup(2)

    dataset = tf.data.Dataset.from_generator(
        squares, output_signature=(tf.TensorSpec([], tf.int64),) * 2
    )
    assert ckpt.StaticHashTable(ckpt.DatasetInitializer(dataset), 0).lookup(2) == 4


def test_keys_of_every_length_are_found():
    keys = [b"a" * at + b"b" + b"a" * (size - at - 1) for size in range(40) for at in range(size)]
    table = ckpt.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(keys, np.arange(len(keys))), -1
    )
    assert table.lookup([*keys, b"", b"aa"]).numpy().tolist() == [*range(len(keys)), -1, -1]


@pytest.mark.parametrize(
    ("dtype", "keys"),
    [
        (tf.int32, [2**32 + 1]),
        (tf.int32, np.array([[2**32 + 1]])),
        (tf.int32, np.float32(1.9)),
        (tf.int64, np.array([1.9])),
        (tf.int64, np.uint64([2**64 - 1])),
    ],
)
def test_a_key_is_never_narrowed_to_another(dtype, keys):
    table = ckpt.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1, -1], [10, 20], dtype), 0)
    for lookup in (lambda: table.lookup(keys), tf.function(lambda: table.lookup(keys))):
        with pytest.raises(TypeError):
            lookup()
    assert table.lookup(np.int16([1, 2])).numpy().tolist() == [10, 0]
