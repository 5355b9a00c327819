"""A seeded property: an object gives the same bits before and after it is saved."""

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.values import COMMON_NUMBERS, assert_same, random_values
from support.writers import write_v2

NUMBERS = [*map(tf.as_dtype, COMMON_NUMBERS), tf.bfloat16, tf.bool]


def assert_saving_changes_nothing(module, compute, directory):
    expected = compute(module)
    module.serve = tf.function(lambda: compute(module), input_signature=[])
    tf.saved_model.save(module, directory, signatures=module.serve)
    loaded = tf.saved_model.load(directory)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        graph = tf.compat.v1.saved_model.load(session, ["serve"], str(directory))
        outputs = graph.signature_def["serving_default"].outputs
        served = session.run({key: output.name for key, output in outputs.items()})
    for found in (module.serve(), loaded.serve(), compute(loaded), served):
        for key, value in expected.items():
            assert_same(found[key], value)
    return expected


def test_a_gather_passes_through_the_tensors_type(tmp_path):
    reader = ckpt.CheckpointReader(write_v2(tmp_path / "c", {"e": np.float32([1.75])}))
    assert_same(reader.tensor("e", tf.int8).gather([0], dtype=tf.float32), np.float32([1]))


@pytest.mark.parametrize("seed", range(8))
def test_tensors(seed, tmp_path):
    rng = np.random.default_rng(seed)
    stored, served, asked = (NUMBERS[i] for i in rng.integers(len(NUMBERS), size=3))
    value = (rng.normal(size=(6, 3)) * 100).astype(stored.as_numpy_dtype)
    module = tf.Module()
    module.tensor = ckpt.CheckpointReader(write_v2(tmp_path / "c", {"m": value})).tensor(
        "m", served
    )
    default = -0.0 if asked.is_floating else np.zeros([], asked.as_numpy_dtype)

    def compute(owner):
        rows = owner.tensor.gather([5, 9, 0], default, dtype=asked)
        return {"whole": owner.tensor.read(), "slice": owner.tensor[::-2], "rows": rows}

    expected = assert_saving_changes_nothing(module, compute, tmp_path / "saved")
    assert_same(expected["rows"][1], np.full(3, default, asked.as_numpy_dtype))


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float32, tf.float64, tf.complex64])
@pytest.mark.parametrize("default", [0.0, -0.0, [-0.0, 0.0], [-0.0, -0.0], np.nan])
def test_tables(dtype, default, rng, tmp_path):
    path = write_v2(tmp_path / "c", {"k": np.int64([4, 2]), "v": random_values(rng, dtype, (2, 2))})
    module = tf.Module()
    module.table = ckpt.StaticHashTable(ckpt.CheckpointInitializer(path, "k", "v"), default)
    expected = assert_saving_changes_nothing(
        module, lambda owner: {"values": owner.table.lookup([2, 3])}, tmp_path / "saved"
    )
    assert_same(expected["values"][1], np.full(2, default, dtype.as_numpy_dtype))
