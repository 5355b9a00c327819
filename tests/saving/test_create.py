"""tfckpt.create, with stock TensorFlow and safetensors as the readers."""

import os

import numpy as np
import pytest
import safetensors
import tensorflow as tf

import tfckpt
from support.environment import run_python
from support.values import COMMON_NUMBERS, DTYPES, NEWER_NUMBERS, assert_same, random_values

both_formats = pytest.mark.parametrize("name", ["out", "out.safetensors"])
SHAPES = [(), (7,), (5, 2, 3), (0, 2), (2, 0)]


def test_stock_reads_every_dtype(rng, tmp_path):
    values = {
        f"{dtype.name}/{i}": (dtype, random_values(rng, dtype, shape))
        for dtype in DTYPES
        for i, shape in enumerate(SHAPES)
    }
    with tfckpt.create(path := str(tmp_path / "new/out")) as out:
        for name, (dtype, value) in reversed(values.items()):
            out.write(name, value.shape, dtype, np.array_split(value, 3) if value.ndim else [value])
    with tfckpt.create(copy := str(tmp_path / "copy")) as out:
        for name, array in tfckpt.open(path).items():
            out[name] = array
    for prefix in (path, copy):
        restored = tf.raw_ops.RestoreV2(
            prefix=prefix,
            tensor_names=list(values),
            shape_and_slices=[""] * len(values),
            dtypes=[dtype for dtype, _ in values.values()],
        )
        for found, (_, expected) in zip(restored, values.values(), strict=True):
            assert_same(found, expected)


def test_safetensors_reads_every_dtype(rng, tmp_path):
    values = {
        f'{name} "é\\\n{i}': random_values(rng, tf.as_dtype(name), shape)
        for name in ["bool", *COMMON_NUMBERS, *NEWER_NUMBERS]
        for i, shape in enumerate(SHAPES)
    }
    with tfckpt.create(path := tmp_path / "out.safetensors") as out:
        for name, value in values.items():
            out[name] = value
    stored = dict(safetensors.deserialize(path.read_bytes()))
    for name, value in values.items():
        assert (stored[name]["data"], tuple(stored[name]["shape"])) == (
            value.tobytes(),
            value.shape,
        )
        assert_same(tfckpt.open(path)[name][...], value)


def test_conversions(tmp_path):
    with tfckpt.create(tmp_path / "out") as out:
        out["text"], out["step"], out["swapped"] = ["é", b"a\0"], 7, np.arange(3, dtype=">i4")
        out.write("half", [2, 2], "bfloat16", [np.float64([[1, 2], [3, 4.001]]).T])
        out.write("small", [2], np.int8, [[1, -2]])
    found = {name: array[...].tolist() for name, array in tfckpt.open(tmp_path / "out").items()}
    assert found.pop("text") == ["é".encode(), b"a\0"]
    assert found == {"step": 7, "swapped": [0, 1, 2], "half": [[1, 3], [2, 4]], "small": [1, -2]}


def failing_blocks():
    yield np.zeros((1, 2))
    raise KeyError("mine")


@both_formats
@pytest.mark.parametrize(
    ("dtype", "blocks", "cause"),
    [
        ("float32", lambda: [np.zeros((2, 2))], "3 rows, but got only 2"),
        ("float32", lambda: [np.zeros((2, 2))] * 2, "3 rows, but got at least 4"),
        ("float32", lambda: np.zeros((3, 2)), "whole rows"),
        ("int8", lambda: [np.full((3, 2), 300)], "cannot hold 300"),
        ("int32", lambda: [np.full((3, 2), 0.5)], "cannot hold 0.5"),
        ("float16", lambda: [np.full((3, 2), 1e6)], "cannot hold 1000000"),
        ("float32", lambda: [np.full((3, 2), "1")], "cannot take"),
        ("float32", failing_blocks, "mine"),
        ("nonsense", list, "nonsense"),
    ],
)
def test_an_error_leaves_the_destination(name, dtype, blocks, cause, tmp_path):
    with tfckpt.create(tmp_path / name) as out:
        out["old"] = 1
    files = sorted(os.listdir(tmp_path))
    # Catching the error inside the block must not commit the rest either.
    out = tfckpt.create(tmp_path / name).__enter__()
    out["new"] = 2
    with pytest.raises((ValueError, TypeError, KeyError), match=cause):
        out.write("m", (3, 2), dtype, blocks())
    with pytest.raises(ValueError, match="nothing was written"):
        out.__exit__(None, None, None)
    assert (list(tfckpt.open(tmp_path / name)), sorted(os.listdir(tmp_path))) == (["old"], files)


def test_misuse(tmp_path):
    with pytest.raises(ValueError, match="inside `with"):
        tfckpt.create(tmp_path / "out")["a"] = 1
    with pytest.raises(ValueError, match="twice"), tfckpt.create(tmp_path / "out") as out:
        out["a"] = out["a"] = 1
    with (
        pytest.raises(ValueError, match="cannot hold"),
        tfckpt.create(tmp_path / "o.safetensors") as out,
    ):
        out["a"] = ["text"]
    assert os.listdir(tmp_path) == []


def test_blocks(prefix, matrix, words):
    checkpoint = tfckpt.open(prefix)
    for name, value in [("m", matrix), ("words", words)]:
        assert [len(block) for block in checkpoint[name].blocks(4)] == [4, 4, 2]
        assert_same(np.concatenate(list(checkpoint[name].blocks())), value)


@both_formats
def test_memory_is_bounded(name, tmp_path):
    code = """
        import sys, numpy as np, tfckpt
        peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        with tfckpt.create(sys.argv[1]) as out:
            before = peak()
            out.write("m", (300, 1 << 18), "f4", (np.full((1, 1 << 18), i) for i in range(300)))
        print(peak() - before < 40_000, tfckpt.open(sys.argv[1])["m"][299, -1])
    """
    assert run_python(code, tmp_path / name) == "True 299.0\n"


@pytest.mark.parametrize("dtype", ["M8[s]", [("a", "i4")]])
def test_a_type_that_no_checkpoint_has(dtype, tmp_path):
    with pytest.raises(TypeError, match="cannot hold"), tfckpt.create(tmp_path / "c") as out:
        out["x"] = np.zeros(1, dtype)
