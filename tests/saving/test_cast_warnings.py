"""`extract` says how many values its cast has ruined."""

import warnings

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.writers import write_v2
from tfckpt.cli.main import main

CASES = [
    (np.int64(123456), "float16", "1 value overflowed in"),
    (np.float32([0.5, -0.1, 0, 1.9]), "int8", "2 values vanished to zero in"),
    (np.float32([300, np.nan, 0.1, -128]), "int8", "2 values overflowed and 1 value vanished"),
    (np.int32([-1, 256, 255]), "uint8", "2 values overflowed in"),
    (np.float64([1e300, 1e-300]), "float32", "1 value overflowed and 1 value vanished"),
    (np.float32([1000]), "float8_e4m3fn", "1 value overflowed in"),
    (np.complex128([1 + 1e300j]), "complex64", "1 value overflowed in"),
    (np.full(3_000_000, 1e-9, np.float32), "float16", "3000000 values vanished"),
    (np.float32([0.1, np.inf, np.nan, 0, 65504, 1e-7]), "float16", None),
    (np.int64([2**63 - 1, 0]), "uint64", None),
    (np.int64([2**63 - 1]), "bfloat16", None),
    (np.float32([7, 0]), "bool", None),
]


@pytest.mark.parametrize(("values", "dtype", "expected"), CASES)
def test_both_faces_warn(values, dtype, expected, tmp_path, capfd):
    path, out = write_v2(tmp_path / "c", {"step": values}), str(tmp_path / "out")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ckpt.extract(path, "step", out, tf.as_dtype(dtype))
    capfd.readouterr()
    assert main(["extract", path, "step", "-o", out, "--dtype", dtype]) == 0
    for messages in ([str(w.message) for w in caught], capfd.readouterr().err.splitlines()):
        assert len(messages) == (expected is not None)
        assert all(expected in text and '"step"' in text for text in messages)
