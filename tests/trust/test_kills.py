"""A kill at any step leaves the old contents or the new, and the next run clears the rest."""

import tempfile

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.kills import assert_old_then_new, leftovers, states_during

# The table and the dense kernel both hold `value`, so the output shows any mixture.
MODEL = """
def model_of(value):
    rows = keras.layers.Embedding(300, 1, keras.initializers.Constant(value), name="e")
    dense = keras.layers.Dense(1, kernel_initializer=keras.initializers.Constant(value))
    return keras.Sequential([keras.Input([], dtype="int64"), rows, dense])

def on_disk(value, path):
    model_of(value).save(path)
    return ckpt.load_model(path, "e")

def with_our_layer(value, path):
    np.save(path, np.full([3, 1], value, "float32"))
    dense = keras.layers.Dense(1, kernel_initializer=keras.initializers.Constant(value))
    rows = ckpt.layers.CheckpointEmbedding(path)
    return keras.Sequential([keras.Input([], dtype="int64"), rows, dense])
"""
exec(MODEL, made := {"keras": keras, "ckpt": ckpt, "np": np})
IDS = np.array([1])


def whole(path):
    return keras.models.load_model(path)(IDS)


def weights(path):
    (model := made["with_our_layer"](3, path.with_name("same.npy"))).load_weights(path, True)
    return model.layers[-1].kernel.numpy() ** 2


def exported(path):
    return (_kept := tf.saved_model.load(path)).serve(IDS)


@pytest.mark.filterwarnings("ignore:A total of")
@pytest.mark.parametrize(
    ("kind", "save", "name", "read"),
    [
        ("on_disk", "model.save(path)", "m.keras", whole),
        ("with_our_layer", "model.save(path, zipped=False)", "m", whole),
        ("with_our_layer", "model.save_weights(path)", "m.weights.h5", weights),
        ("with_our_layer", "model.save_weights(path, True, 1)", "m.weights.json", weights),
        ("on_disk", "ckpt.export_stock(model, path)", "export", exported),
    ],
)
def test_models(kind, save, name, read, tmp_path, monkeypatch):
    (folder := tmp_path / "run").mkdir()
    source = "keras" if kind == "on_disk" else "npy"
    old = made[kind](2, tmp_path / f"old.{source}")
    exec(save, {"ckpt": ckpt, "model": old, "path": folder / name})
    setup = f"{MODEL}\nmodel, path = {kind}(3, '../new.{source}'), {name!r}"
    states = states_during(folder, setup, save)
    assert_old_then_new([float(np.ravel(read(state / name))[0]) for state in states], 4, 9)
    for state in states[:: -(-len(states) // 8)]:
        monkeypatch.setattr(tempfile, "tempdir", str(state / "tmp"))
        exec(save, {"ckpt": ckpt, "model": old, "path": state / name})
        assert not leftovers(state)
    assert not leftovers(folder)


def test_an_export_on_a_file_system_without_links(tmp_path):
    """It has no instant of change, so for a moment the folder holds no model."""
    (folder := tmp_path / "run").mkdir()
    ckpt.export_stock(made["on_disk"](2, tmp_path / "old.keras"), folder / "e")
    setup = f"{MODEL}\nmodel = on_disk(3, '../new.keras')"
    states = states_during(folder, setup, "ckpt.export_stock(model, 'e')", plain=True)
    for state in states:
        if not tf.saved_model.contains_saved_model(state / "e"):
            ckpt.write_text_literal(state / "e/next.txt", [1])
    assert_old_then_new([float(exported(state / "e")[0, 0]) for state in states], 4, 9)


def test_a_delta_and_the_base_that_it_keeps(tmp_path):
    def table_over(value):
        ckpt.pack(tf.lookup.KeyValueTensorInitializer([1, 2], [[value], [value]]), base)
        (table := ckpt.MutableEmbedding(base, optimizer="sgd")).assign([1], [[value]])
        return table

    base, folder = tmp_path / "base", tmp_path / "run"
    table_over(2.0).save(folder / "delta")
    table_over(3.0).save(tmp_path / "new")
    states = states_during(
        folder, "table = ckpt.MutableEmbedding.load('../new')", "table.save('delta')"
    )
    last = table_over(4.0)
    rows = [ckpt.load_table(state / "delta", 0).lookup([1, 2]).numpy().tolist() for state in states]
    assert_old_then_new(rows, [[2], [2]], [[3], [3]])
    for state in states:
        last.save(state / "delta")
        assert (leftovers(state), len(list(state.glob("base-*")))) == ([], 1)


def test_a_killed_server(tmp_path, monkeypatch):
    made["with_our_layer"](2, tmp_path / "m.npy").save(path := tmp_path / "m.keras")
    (folder := tmp_path / "run").mkdir()
    states = states_during(folder, "", "model = keras.models.load_model('../m.keras')")
    assert any(map(leftovers, states))
    for state in states:
        monkeypatch.setattr(tempfile, "tempdir", str(state / "tmp"))
        before = set(leftovers(state))
        assert whole(path) == 4
        assert not before & set(leftovers(state))
