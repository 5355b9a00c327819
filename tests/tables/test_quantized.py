"""Quantized rows, against their bound and against the layout that the manual gives."""

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support.faces import both_faces
from support.values import assert_same
from support.writers import data_file, flip, write_v2

both_sizes = pytest.mark.parametrize("bits", [8, 4])


def quantized(values, bits, directory):
    source = ckpt.CheckpointReader(write_v2(directory / "source", {"m": values}))["m"]
    ckpt.pack(source, path := str(directory / "packed"), quantize=f"int{bits}")
    return path


def decoded_by_hand(path, bits, width):
    rows = tf.train.load_variable(path, "_PACKED_TABLE/quantized_values")
    codes = rows[:, :-8] if bits == 8 else np.dstack([rows[:, :-8] & 15, rows[:, :-8] >> 4])
    scale, offset = np.hsplit(rows[:, -8:].copy().view(np.float32).astype(float), 2)
    return np.float32(codes.reshape(len(rows), -1)[:, :width] * scale + offset)


@both_sizes
@pytest.mark.parametrize("width", [1, 2, 7, 64])
def test_the_error_is_at_most_half_a_step(bits, width, rng, tmp_path):
    values = np.float32(rng.normal(size=(3000, width)) * 10.0 ** rng.integers(-30, 30, (3000, 1)))
    values[0], values[1], values[2, 0], values[2, -1] = 0.1, -0.0, -3.4e38, 3.4e38
    found = tfckpt.open(path := quantized(values, bits, tmp_path))["values"][...]
    exact = values.astype(float)
    step = np.ptp(exact, axis=1, keepdims=True) / (2**bits - 1)
    # The result is then rounded to float32.
    assert (abs(found - exact) <= step / 2 + np.spacing(abs(found)) / 2).all()
    assert_same(found[:2], values[:2])
    np.testing.assert_array_equal(found, decoded_by_hand(path, bits, width))


@both_faces
@both_sizes
@pytest.mark.parametrize("mmap", [True, False])
def test_every_read_agrees(face, bits, mmap, rng, tmp_path):
    path = quantized(rng.normal(size=(50, 3, 5)), bits, tmp_path)
    expected, reader = decoded_by_hand(path, bits, 15).reshape(50, 3, 5), face.open(path, mmap=mmap)
    assert list(reader) == ["values"]
    for index in [..., 7, np.s_[::-3, 1:, ::-2], np.s_[:, 2, 4], [49, 0, 0], np.s_[3:3]]:
        assert_same(reader["values"][index], expected[index])
    assert_same(np.concatenate(list(tfckpt.open(path)["values"].chunks(size=7))), expected.ravel())
    assert_same(tf.concat(list(ckpt.CheckpointDataset(path, batch_size=8)), 0), expected)
    flip(
        data_file(path),
        data_file(path)
        .read_bytes()
        .index(tf.train.load_variable(path, "_PACKED_TABLE/quantized_values").tobytes()),
    )
    with pytest.raises(face.data_loss, match="checksum"):
        face.read(face.open(path), "values")


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e300])
def test_a_bad_row_is_refused_by_number(bad, tmp_path):
    values = np.zeros((300_000, 4))
    values[299_998, 2] = bad
    with pytest.raises(tf.errors.InvalidArgumentError, match="row 299998"):
        quantized(values, 8, tmp_path)
    assert not list(tmp_path.glob("packed*"))


def test_saving_keeps_the_codes(rng, tmp_path):
    module = tf.Module()
    module.rows = ckpt.CheckpointReader(
        quantized(rng.normal(size=(1000, 64)), 4, tmp_path)
    ).tensor()
    tf.saved_model.save(module, tmp_path / "saved")
    assert sum(file.stat().st_size for file in (tmp_path / "saved/assets").iterdir()) < 45_000
    assert_same(tf.saved_model.load(tmp_path / "saved").rows.read(), module.rows.read())
