"""reload, on tensors, tables and layers. Row r of version v holds 100 * v + r."""

import os
import threading

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.environment import holds_on
from support.writers import write_v2
from tensorflow_ckpt_ops.layers import CheckpointEmbedding, VocabularyLookup

WORDS = {1: ["a", "b", "c"], 2: ["d", "c", "b", "a"]}
A = tf.constant(["a"])


def write(path, version, width=2, dtype=np.float32):
    rows = 100 * version + np.arange(len(WORDS[version]))[:, None].repeat(width, 1)
    return write_v2(path, {"m": rows.astype(dtype), "words": WORDS[version]})


@pytest.fixture
def old(tmp_path):
    return write(tmp_path / "old/c", 1)


@pytest.fixture
def new(tmp_path):
    return write(tmp_path / "new/c", 2)


def first(vectors):
    return np.ravel(vectors)[0]


def servers(path):
    """Each kind of object, how it is asked for the token "a", and its answer in version 2."""
    tensor = ckpt.CheckpointReader(path)["m"]
    table = ckpt.StaticHashTable(ckpt.CheckpointInitializer(path, "words", "m"), 0)
    layer = CheckpointEmbedding(path, "m", keys="words", name="layer")
    return [
        (tensor, lambda: tensor.gather([0]), 200),
        (table, lambda: table.lookup(A), 203),
        (layer, lambda: layer(A), 203),
    ]


@pytest.mark.parametrize("kind", range(3))
def test_traced_functions_switch_and_old_files_are_released(kind, old, new):
    served, call, expected = servers(old)[kind]
    traced = tf.function(call)
    assert first(traced()) == 100
    served.reload(new)
    assert (first(traced()), first(call())) == (expected, expected)
    assert traced.experimental_get_tracing_count() == 1
    assert holds_on(old) == 0
    served.reload()
    assert first(traced()) == 100


@pytest.mark.parametrize("kind", range(3))
def test_a_failure_leaves_the_old_data(kind, old, tmp_path):
    served, call, _ = servers(old)[kind]
    os.truncate(write(tmp_path / "cut", 2) + ".data-00000-of-00001", 3)
    bad = [
        tmp_path / "absent",
        tmp_path / "cut",
        write(tmp_path / "wide", 2, 3),
        write(tmp_path / "f64", 2, 2, float),
    ]
    if kind:
        bad.append(write_v2(tmp_path / "int", {"m": np.ones((1, 2), np.float32), "words": [5]}))
    for path in bad:
        with pytest.raises((tf.errors.OpError, ValueError, TypeError)):
            served.reload(path)
        assert first(call()) == 100


@pytest.mark.parametrize("kind", range(3))
def test_in_a_loaded_saved_model(kind, old, new, tmp_path):
    module = tf.Module()
    module.served, call, expected = servers(old)[kind]
    module.call = tf.function(call, input_signature=[])
    tf.saved_model.save(module, tmp_path / "saved")
    loaded = tf.saved_model.load(tmp_path / "saved")
    loaded.served.reload(new)
    assert (first(loaded.call()), first(module.call())) == (expected, 100)
    # Both are saved with what they serve now.
    module.served.reload(new)
    for root in (loaded, module):
        tf.saved_model.save(root, again := tmp_path / str(id(root)))
        assert first(tf.saved_model.load(again).call()) == expected


@pytest.mark.parametrize("kind", range(2))
def test_as_a_signature(kind, old, new, tmp_path):
    module = tf.Module()
    module.served, call, expected = servers(old)[kind]

    @tf.function(input_signature=[tf.TensorSpec([], tf.string)])
    def switch(path):
        before = call()
        module.served.reload(path)
        return before, call()

    module.switch = switch
    tf.saved_model.save(module, tmp_path / "saved")
    assert list(map(first, tf.saved_model.load(tmp_path / "saved").switch(new))) == [100, expected]


@pytest.mark.parametrize("copy_on_save", [True, False])
def test_in_a_keras_model_and_its_export(copy_on_save, old, new, tmp_path):
    layer = CheckpointEmbedding(old, "m", keys="words", name="words", copy_on_save=copy_on_save)
    model = keras.Sequential([keras.Input([], dtype="string"), layer])
    model.export(tmp_path / "exported", verbose=False)
    loaded = tf.saved_model.load(tmp_path / "exported")
    ckpt.saved_layers(loaded)["words"].reload(new)
    assert (first(loaded.serve(A)), first(model.predict(A, verbose=0))) == (203, 100)
    layer.reload(new)
    model.save(tmp_path / "m.keras")
    assert (
        first(model.predict(A, verbose=0))
        == first(keras.models.load_model(tmp_path / "m.keras")(A))
        == 203
    )


def test_no_call_mixes_keys_and_rows(old, new):
    (_, _, _), (table, by_table, _), (layer, by_layer, _) = servers(old)
    calls, seen, stop = (
        [tf.function(by_table), tf.function(by_layer), by_layer],
        set(),
        threading.Event(),
    )

    def serve(call):
        while not stop.is_set():
            try:
                seen.add(first(call()))
            except Exception as error:
                seen.add(repr(error))

    threads = [threading.Thread(target=serve, args=[call]) for call in calls]
    for thread in threads:
        thread.start()
    for path in [new, old] * 8:
        table.reload(path), layer.reload(path)
    stop.set()
    for thread in threads:
        thread.join()
    assert seen == {100, 203}


def test_the_number_of_rows_may_change(old, new):
    tensor = ckpt.CheckpointReader(old)["m"]
    steady = tf.function(lambda: (tensor[-1], tensor[[-1]], tf.shape(tensor)))
    whole = tf.function(lambda: tensor[1:])
    steady(), whole()
    tensor.reload(new)
    assert (tensor.shape, tensor.read().shape, list(map(first, steady()))) == (
        [4, 2],
        [4, 2],
        [203, 203, 4],
    )
    with pytest.raises(tf.errors.FailedPreconditionError, match="trace the function again"):
        whole()


def test_a_run_moves_on_to_its_latest_checkpoint(tmp_path):
    state = tf.train.Checkpoint(m=tf.Variable([[1.0]]))
    manager = tf.train.CheckpointManager(state, tmp_path, 1)
    manager.save()
    layer = CheckpointEmbedding(tmp_path, "m")
    state.m.assign([[2.0]])
    manager.save()
    layer.reload()
    assert first(layer([0])) == 2


def test_packed_tables_and_text(old, new, tmp_path):
    ckpt.pack(ckpt.CheckpointInitializer(new, "words", "m"), packed := tmp_path / "p")
    (text := tmp_path / "v.vec").write_text("a 1 1\n")
    table = ckpt.StaticHashTable(ckpt.VectorFileInitializer(text), 0)
    text.write_text("a 2 2\n")
    table.reload()
    assert first(table[A]) == 2
    listed = CheckpointEmbedding(old, "m", vocabulary=WORDS[1])
    for served, call, _ in [
        *servers(old)[1:],
        (table, lambda: table[A], 0),
        (listed, lambda: listed(A), 0),
    ]:
        served.reload(packed)
        assert first(call()) == 203
    for by_number in (servers(old)[0][0], CheckpointEmbedding(old, "m")):
        with pytest.raises(tf.errors.InvalidArgumentError, match="row numbers"):
            by_number.reload(packed)


def test_vocabularies_follow_their_rows(old, new, tmp_path):
    (text := tmp_path / "v.txt").write_text("a\nb\nc\n")
    from_file = CheckpointEmbedding(old, "m", vocabulary=ckpt.Vocabulary(text, oov_token="c"))
    stored = CheckpointEmbedding(old, "m", vocabulary=ckpt.CheckpointReader(old)["words"])
    lookup, unknown = VocabularyLookup(text), tf.function(lambda: from_file(["?"]))
    assert first(unknown()) == 102
    text.write_text("\n".join(WORDS[2]))
    from_file.reload(new), stored.reload(new), lookup.reload()
    assert [first(x) for x in (from_file(A), stored(A), unknown(), lookup(A))] == [203, 203, 201, 4]
    assert lookup.vocabulary_size() == 5
    with pytest.raises(ValueError, match="padding"):
        CheckpointEmbedding(old, "m", keys="words", mask_zero=True).reload(new)


def test_a_loaded_model_takes_new_rows_only_for_the_same_vocabulary(tmp_path):
    def save(name, words, value):
        lookup = keras.layers.StringLookup(name="words")
        lookup.adapt(words)
        rows = keras.layers.Embedding(
            3, 2, lambda shape, dtype: value + tf.range(6.0)[::2, None] * tf.ones(shape), name="e"
        )
        model = keras.Sequential([keras.Input([], dtype="string"), lookup, rows])
        rows.embeddings_initializer = keras.initializers.Zeros()
        model.save(path := tmp_path / f"{name}.keras")
        return path

    model = ckpt.load_model(start := save("start", ["a", "a", "b"], 10), ["e", "words"])
    together = CheckpointEmbedding(
        start, "e", vocabulary=ckpt.Vocabulary.from_keras(start, "words")
    )
    model.get_layer("e").reload(save("trained", ["a", "a", "b"], 20))
    with pytest.raises(ValueError, match="other vocabularies"):
        model.get_layer("e").reload(other := save("other", ["a", "b", "b"], 30))
    together.reload(other)
    assert (first(model(A)), first(together(A))) == (22, 34)


@pytest.mark.parametrize(
    ("options", "before", "after"),
    [
        ({"column": 0, "delimiter": ","}, "x,1\na,2\nb,3", "x,1\nb,2\nc,3\na,4"),
        ({"oov_token": "?"}, "?\na\nb", "b\n?\nc\na"),
        ({"first_row": 1}, "a\nb", "b\nc\na"),
    ],
)
def test_a_bare_vocabulary_is_read_like_the_first(options, before, after, old, new, tmp_path):
    (tmp_path / "1").write_text(before), (tmp_path / "2").write_text(after)
    layer = CheckpointEmbedding(old, "m", vocabulary=ckpt.Vocabulary(tmp_path / "1", **options))
    layer.reload(new, vocabulary=tmp_path / "2")
    assert first(layer(A)) == 203
    layer.reload(new)
    assert first(layer(A)) == 203
    layer.reload()
    assert first(layer(A)) == 101


def test_unknown_tokens_keep_their_row_in_a_packed_table(old, new, tmp_path):
    layer = CheckpointEmbedding(old, "m", vocabulary=ckpt.Vocabulary(WORDS[1], oov_token="b"))
    call = tf.function(lambda: layer(tf.constant(["a", "?"]))[:, 0])
    assert call().numpy().tolist() == [100, 101]
    ckpt.pack(ckpt.CheckpointInitializer(new, "words", "m"), tmp_path / "packed")
    layer.reload(tmp_path / "packed")
    assert call().numpy().tolist() == [203, 202]
    layer.reload(old, vocabulary=["b", "c", "a"])
    assert call().numpy().tolist() == [102, 100]
