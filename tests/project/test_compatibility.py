"""Programs and files from earlier releases keep working."""

import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from released import write_stored
from support import compatibility
from support.compatibility import RELEASED
from support.values import assert_same

RECORD = "record it with `python -m support.compatibility` in tests/"


def test_nothing_that_was_released_breaks():
    assert compatibility.breaking_changes() == []


def test_the_record_is_complete():
    assert compatibility.released_ops() == compatibility.op_definitions(), RECORD
    assert compatibility.released_signatures() == compatibility.signatures(), RECORD


@pytest.mark.parametrize(
    ("file", "now", "before", "problem"),
    [
        ("ops.pbtxt", '"Ckpt>Close"', '"Ckpt>Shut"', "Shut: it is gone"),
        ("ops.pbtxt", '"reopen"', '"again"', "attribute again"),
        ("ops.pbtxt", '"kinds"', '"other"', "kinds has no default"),
        ("ops.pbtxt", '"bounds"', '"limits"', "inputs"),
        ("signatures.json", '"tfckpt.open"', '"tfckpt.load"', "load: it is gone"),
        ("signatures.json", '"mmap=True"', '"mmap=False"', "mmap=False changed"),
        ("signatures.json", '"names", "destination"', '"destination", "names"', "positional"),
        ("signatures.json", '["path", "dtype"]', '["path"]', "dtype has no default"),
    ],
)
def test_recording_refuses_a_break(file, now, before, problem, tmp_path):
    compatibility_files = [
        shutil.copy(RELEASED / name, tmp_path) for name in ("ops.pbtxt", "signatures.json")
    ]
    (tmp_path / file).write_text((RELEASED / file).read_text().replace(now, before))
    earlier = [Path(path).read_text() for path in compatibility_files]
    with pytest.raises(SystemExit, match=problem):
        compatibility.record(tmp_path)
    assert [Path(path).read_text() for path in compatibility_files] == earlier


def test_recording_takes_an_addition(tmp_path):
    (tmp_path / "ops.pbtxt").write_text("")
    (tmp_path / "signatures.json").write_text('{"tfckpt.open": ["path"]}')
    compatibility.record(tmp_path)
    assert compatibility.released_signatures(tmp_path) == compatibility.signatures()


@pytest.fixture(params=sorted(RELEASED.glob("format_*")), ids=lambda path: path.name)
def stored(request):
    write_stored.write_sources()
    return request.param


@pytest.mark.parametrize("name", ["copied", "referenced"])
def test_models(stored, name):
    tokens, exported = tf.constant([["a", "c", "z"]]), tf.saved_model.load(stored / name)
    for by_id, by_token in (
        keras.models.load_model(stored / f"{name}.keras")(tokens),
        exported.serve(tokens),
    ):
        assert_same(by_id, np.float32([[12, 15, 18]]))
        assert_same(by_token, np.float32([[3, 3.5, 4]]))


def test_iterators(stored):
    state = write_stored.iterators()
    state.read(str(stored / "iterators")).assert_consumed()
    assert b"".join(word.numpy() for word in state.ordered) == b"defghabcdefgh"
    assert (
        b"".join(word.numpy() for word in state.shuffled)
        == (stored / "shuffled_rest.txt").read_bytes()
    )


def test_reader_state_and_literal(stored):
    reader = ckpt.CheckpointRecordReader("m")
    reader.restore_state((stored / "reader_state").read_bytes())
    keys, _ = reader.read_up_to(tf.queue.FIFOQueue(1, tf.string), 9)
    assert [key[-3:] for key in keys.numpy()] == [b"m:3", b"m:4", b"m:5", b"m:6", b"m:7"]
    assert_same(
        ckpt.read_text_literal(stored / "literal.txt", tf.float32), np.float32([[1 / 3, -np.inf]])
    )


def test_packed_tables_deltas_and_block_shuffles(stored):
    if stored.name == "format_1":
        pytest.skip("it had none")
    tables, keys = stored / "tables", write_stored.KEYS
    found = ckpt.load_table(tables / "strings", -1).lookup(keys)
    np.testing.assert_allclose(found, np.arange(120).reshape(40, 3), atol=0.07)
    assert_same(
        ckpt.load_table(tables / "numbers", -1).lookup(write_stored.NUMBERS),
        np.arange(40, dtype="i4"),
    )
    restored = write_stored.trainable(tables / "strings")
    tf.train.Checkpoint(t=restored).read(str(tables / "state"))
    for table in (restored, ckpt.MutableEmbedding.load(tables / "delta")):
        table.apply_gradients(["x", "newer"], tf.ones([2, 3]))
        found = table.lookup(["x", "new", "newer", ""])
        np.testing.assert_allclose(found, np.load(stored / "next_step.npy"), 1e-6)
    assert (
        b"".join(word.numpy() for word in write_stored.blocks())
        == (stored / "blocks.txt").read_bytes()
    )


def test_loaded_and_tuned_models(stored):
    if stored.name == "format_1":
        pytest.skip("it had none")
    tokens = tf.constant(["a", "b"])
    assert_same(keras.models.load_model(stored / "served.keras")(tokens), np.float32([[1], [1]]))
    resumed = ckpt.load_model(stored / "stock.keras", "e", trainable=keras.optimizers.SGD(0.25))
    resumed.compile("sgd", "mse")
    resumed.load_weights(stored / "tuned.weights.h5")
    load = keras.models.load_model if stored.name == "format_2" else ckpt.load_model
    for model in (resumed, load(stored / "tuned.keras")):
        model.fit(tokens[1:], tf.zeros([1, 1]), verbose=0)
        assert_same(model(tokens), np.float32([[1], [0.25]]))


@pytest.mark.filterwarnings("error:Skipping variable")
@pytest.mark.parametrize(
    "way", ["keras", "ours", "weights", "weights over the model", "checkpoint"]
)
@pytest.mark.parametrize("name", ["layer", "stock"])
def test_runs_go_on_exactly(stored, name, way):
    if stored.name == "format_1":
        pytest.skip("it had none")
    if (name, way) == ("stock", "keras") and stored.name != "format_2":
        pytest.skip("it is a plain model there, whose table has no optimizer of its own")
    run = stored / "runs" / name
    if way in ("weights", "checkpoint"):
        model = (
            write_stored.tuned_layer()
            if name == "layer"
            else write_stored.tuned_stock(stored / "stock.keras")
        )
        model.optimizer.build(model.trainable_variables)
    else:
        model = (keras.models.load_model if way == "keras" else ckpt.load_model)(f"{run}.keras")
    if way == "checkpoint":
        tf.train.Checkpoint(model).read(str(run)).expect_partial()
    elif way.startswith("weights"):
        write_stored.take_step(model), model.load_weights(f"{run}.weights.h5")
    np.testing.assert_allclose(write_stored.take_step(model), np.load(f"{run}.npy"), 1e-6)


def test_a_served_models_weights_and_export(stored, tmp_path):
    if stored.name == "format_1":
        pytest.skip("it had none")
    for path in ("served.keras", "stock.keras"):
        (model := ckpt.load_model(stored / path, "e")).load_weights(
            stored / "runs/served.weights.h5"
        )
    model.get_layer("e").embeddings.assign(np.float32([[1], [2], [3]]))
    model.save(later := tmp_path / "later.keras")
    ckpt.saved_layers(exported := tf.saved_model.load(stored / "runs/served"))["e"].reload(later)
    assert_same(exported.serve(tf.constant(["b"])), np.float32([[3]]))


@pytest.fixture
def shop(stored):
    if not (stored / "shop").exists():
        pytest.skip("it had no versions or indexes")
    return stored / "shop"


def test_versions(shop):
    answers = np.load(shop / "answers.npy")
    for number in (1, 2, 3):
        model = ckpt.load_model(shop / "versions", version=number)
        np.testing.assert_allclose(write_stored.shop_answers(model), answers[number - 1], 1e-5)
    with ckpt.follow(shop / "versions", None) as rolled_back:
        np.testing.assert_allclose(write_stored.shop_answers(rolled_back), answers[1], 1e-5)
    exported = tf.saved_model.load(shop / "exported")
    np.testing.assert_allclose(write_stored.shop_answers(exported.serve), answers[2], 1e-5)


@pytest.mark.parametrize("way", ["versions", "model.keras", "model.weights.h5", "checkpoint"])
def test_idle_rows_and_waiting_keys_go_on_exactly(shop, way):
    if way == "checkpoint":
        tf.train.Checkpoint(model := write_stored.shop()).read(str(shop / way))
    elif way == "model.weights.h5":
        (model := write_stored.shop()).load_weights(shop / way)
    else:
        model = ckpt.load_model(shop / way, version=3 if way == "versions" else None)
    found = [write_stored.shop_step(model, day) for day in (3, 4)]
    np.testing.assert_allclose(found, np.load(shop / "answers.npy")[3:], 1e-5)


def test_a_search_index(shop):
    rows = ckpt.CheckpointReader(shop.parent / "indexed")["values"]
    queries, points = write_stored.points(200, 2), np.float16(write_stored.points(12_000, 1))
    hits = [
        np.isin(
            rows.top_k(query, 10, "l2", recall=0.8)[1],
            np.argsort(((points - query) ** 2).sum(1))[:10],
        )
        for query in queries
    ]
    # An exact search would find all.
    assert 0.78 <= np.mean(hits) < 1
