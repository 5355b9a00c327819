import itertools

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.values import DTYPES, assert_same, numpy_dtype
from support.writers import write_v2

NUMBERS = [dtype for dtype in DTYPES if dtype != tf.string and not dtype.is_quantized]
COMMON = [dtype for dtype in NUMBERS if numpy_dtype(dtype).isbuiltin == 1 or dtype == tf.bfloat16]


@pytest.mark.filterwarnings("ignore")
def test_common_types_as_tf_cast(tmp_path, rng):
    def sample(source, target):
        if source.is_integer:
            return rng.integers(0, 256, 800 * source.size, np.uint8).view(source.as_numpy_dtype)
        # A float outside an integer type's range has no defined cast.
        values = rng.uniform(0 if target.is_unsigned else -120, 120, 800) * rng.integers(0, 2, 800)
        values = values if target.is_integer else values ** rng.integers(1, 4, 800)
        return tf.cast(values + 1j * values[::-1] if source.is_complex else values, source).numpy()

    pairs = {f"{a.name}-{b.name}": (sample(a, b), b) for a, b in itertools.product(COMMON, COMMON)}
    reader = ckpt.CheckpointReader(
        write_v2(tmp_path / "c", {name: value for name, (value, _) in pairs.items()})
    )
    for name, (value, target) in pairs.items():
        np.testing.assert_array_equal(
            reader.read(name, target), tf.cast(value, target), name, strict=True
        )


@pytest.mark.parametrize(
    "small", [dtype for dtype in NUMBERS if dtype not in COMMON], ids=lambda dtype: dtype.name
)
def test_small_types_as_ml_dtypes(small, tmp_path, rng):
    wide = (
        rng.integers(-9, 9, 500).astype(np.int32)
        if "int" in small.name
        else rng.uniform(-5, 5, 500).astype(np.float32)
    )
    narrow = wide.astype(small.as_numpy_dtype)
    reader = ckpt.CheckpointReader(write_v2(tmp_path / "c", {"wide": wide, "narrow": narrow}))
    assert_same(reader.read("wide", small), narrow)
    assert_same(reader.read("narrow", wide.dtype), narrow.astype(wide.dtype))


def test_floats_outside_an_integer_range(tmp_path):
    reader = ckpt.CheckpointReader(
        write_v2(tmp_path / "c", {"x": np.array([np.nan, np.inf, -1e300, 1e19])})
    )
    assert reader.read("x", tf.int64).numpy().tolist() == [0, 2**63 - 1, -(2**63), 2**63 - 1]
    assert reader.read("x", tf.uint64).numpy()[3] == 10**19


def test_subnormals_survive_on_every_thread(tmp_path):
    tiny = np.full(1 << 20, 1e-40, np.float32)
    assert_same(
        ckpt.CheckpointReader(write_v2(tmp_path / "c", {"x": tiny})).read("x", tf.float64),
        tiny.astype(float),
    )
