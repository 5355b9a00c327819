"""Fingerprints of files that have no checksums, at a size that format 2 only sampled."""

import gc
import os
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.handmade import write_safetensors_bytes
from tensorflow_ckpt_ops._runtime.library import ops

ROWS = 70_000
# What the first two releases gave write(path, 1, 0).
RECIPE_1 = "43e1bc1c0346fb8b"
RECIPE_2 = "49ce6041707751ba"


def write(path, value, bias=0, changed=None):
    size = ROWS * 1024
    header = {
        "m": {"dtype": "U8", "shape": [ROWS, 1024], "data_offsets": [0, size]},
        "bias": {"dtype": "U8", "shape": [1], "data_offsets": [size, size + 1]},
        "rest": {"dtype": "U8", "shape": [9999], "data_offsets": [size + 1, size + 10_000]},
    }
    data = bytearray([value]) * size + bytes([bias]) + bytes(9999)
    if changed is not None:
        data[changed] ^= 1
    os.replace(write_safetensors_bytes(f"{path}.new", header, data), path)
    os.utime(path, (1_700_000_000, 1_700_000_000))
    return str(path)


def fingerprint(path):
    return ckpt.CheckpointReader(path)._files().fingerprint


def test_contents_count_and_time_does_not(tmp_path):
    path = tmp_path / "m.safetensors"
    found = [
        fingerprint(write(path, *values)) for values in [(1, 0), (2, 0), (2, 1), (2, 1, 99_999)]
    ]
    assert len(set(found)) == 4
    assert fingerprint(shutil.copyfile(path, tmp_path / "copy.safetensors")) == found[-1]


def test_a_clone_serves_its_own_file(tmp_path):
    path = tmp_path / "m.safetensors"
    layers = [ckpt.layers.CheckpointEmbedding(write(path, value), "m") for value in (1, 2)]
    clones = [type(layer).from_config(layer.get_config()) for layer in layers]
    assert [np.unique(clone([5])).tolist() for clone in clones] == [[1], [2]]


def test_the_earlier_recipes_are_still_accepted(tmp_path):
    path = write(tmp_path / "m.safetensors", 1)
    assert fingerprint(path) not in (RECIPE_1, RECIPE_2)
    ops.ckpt_reader(path, fingerprint=RECIPE_2)
    ops.ckpt_reader(path, fingerprint=RECIPE_1)
    os.utime(path, (1, 1))
    with pytest.raises(tf.errors.FailedPreconditionError):
        ops.ckpt_reader(path, fingerprint=RECIPE_1)


@pytest.mark.parametrize("first_verify", [True, False], ids=["today", "sampled"])
def test_a_large_base_with_one_retrained_row(first_verify, tmp_path):
    """With verify=False the recipe is that of format 2, which stored no such option."""
    path = write(tmp_path / "m.safetensors", 1)
    rows = ckpt.CheckpointReader(path, first_verify)["m"]
    layer = ckpt.layers.TrainableEmbedding(rows, optimizer="sgd")
    keras.Sequential([keras.Input([], dtype="int64"), layer]).save(tmp_path / "m", zipped=False)
    config = tmp_path / "m/config.json"
    config.write_text(config.read_text().replace('"verify": false, ', ""))
    delta = layer.embedding.save(tmp_path / "delta", copy_base=False)
    assert ckpt.MutableEmbedding.load(delta).lookup([97]).numpy().min() == 1
    del rows, layer
    gc.collect()
    write(path, 1, changed=99_999)
    assert keras.models.load_model(tmp_path / "m")(np.array([97])).numpy().min() == 1
    if first_verify:
        with pytest.raises(tf.errors.FailedPreconditionError, match="different"):
            ckpt.load_table(delta, 0)


def test_weights_tell_tables_that_differ_in_one_byte(tmp_path):
    def model(verify=True, **changes):
        reader = ckpt.CheckpointReader(write(tmp_path / "m.safetensors", 1, **changes), verify)
        layer = ckpt.layers.CheckpointEmbedding(reader, "m")
        return keras.Sequential([keras.Input([], dtype="int64"), layer])

    model().save_weights(whole := tmp_path / "whole.weights.h5")
    model(verify=False).save_weights(sampled := tmp_path / "sampled.weights.h5")
    for weights in (whole, sampled):
        model().load_weights(weights)
    with pytest.raises(ValueError, match="another table"):
        model(changed=99_999).load_weights(whole)
