"""Fingerprints of files that have no checksums, and are too large to hash whole."""

import os
import shutil

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.handmade import write_safetensors_bytes
from tensorflow_ckpt_ops._runtime.library import ops

ROWS = 70_000
# What the first release gave write(path, 1, 0).
RECIPE_1 = "43e1bc1c0346fb8b"


def write(path, value, bias=0):
    size = ROWS * 1024
    header = {
        "m": {"dtype": "U8", "shape": [ROWS, 1024], "data_offsets": [0, size]},
        "bias": {"dtype": "U8", "shape": [1], "data_offsets": [size, size + 1]},
        "rest": {"dtype": "U8", "shape": [9999], "data_offsets": [size + 1, size + 10_000]},
    }
    data = bytes([value]) * size + bytes([bias]) + bytes(9999)
    os.replace(write_safetensors_bytes(f"{path}.new", header, data), path)
    os.utime(path, (1_700_000_000, 1_700_000_000))
    return str(path)


def fingerprint(path):
    return ckpt.CheckpointReader(path)._files().fingerprint


def test_contents_count_and_time_does_not(tmp_path):
    path = tmp_path / "m.safetensors"
    found = [fingerprint(write(path, *values)) for values in [(1, 0), (2, 0), (2, 1)]]
    assert len(set(found)) == 3
    assert fingerprint(shutil.copyfile(path, tmp_path / "copy.safetensors")) == found[-1]


def test_a_clone_serves_its_own_file(tmp_path):
    path = tmp_path / "m.safetensors"
    layers = [ckpt.layers.CheckpointEmbedding(write(path, value), "m") for value in (1, 2)]
    clones = [type(layer).from_config(layer.get_config()) for layer in layers]
    assert [np.unique(clone([5])).tolist() for clone in clones] == [[1], [2]]


def test_the_first_recipe_is_still_accepted(tmp_path):
    path = write(tmp_path / "m.safetensors", 1)
    assert fingerprint(path) != RECIPE_1
    ops.ckpt_reader(path, fingerprint=RECIPE_1)
    os.utime(path, (1, 1))
    with pytest.raises(tf.errors.FailedPreconditionError):
        ops.ckpt_reader(path, fingerprint=RECIPE_1)
