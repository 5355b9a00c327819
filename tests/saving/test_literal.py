import os
import re
import resource
import signal

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.values import (
    COMMON_NUMBERS,
    DTYPES,
    NEWER_NUMBERS,
    assert_same,
    numpy_dtype,
    random_values,
)
from support.writers import damage, to_tensor, write_v2
from support.xla import float_texts

NUMBERS = [dtype for dtype in DTYPES if dtype != tf.string]
FLOATS = [dtype for dtype in NUMBERS if "float" in dtype.name]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "literal.txt"


def cells(path):
    return [line.partition(": ")[2] for line in path.read_text().splitlines()[1:]]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (
            np.float32([[3.14, 2.17], [1.23, 4.56]]),
            "f32[2,2]\n(0, 0): 3.14\n(0, 1): 2.17\n(1, 0): 1.23\n(1, 1): 4.56\n",
        ),
        (np.int8(-5), "s8[]\n(): -5\n"),
        (np.zeros((2, 0), np.uint16), "u16[2,0]\n"),
        (np.array([True, False]), "pred[2]\n(0): true\n(1): false\n"),
        (np.uint64([2**64 - 1]), "u64[1]\n(0): 18446744073709551615\n"),
        (np.complex64([1 / 3 - 1e-45j]), "c64[1]\n(0): (0.333333343, -1.4013e-45)\n"),
        (
            np.uint32([0x7FC00001, 0x7F800001, 0xFFC00000]).view(np.float32),
            "f32[3]\n(0): nan(0x400001)\n(1): nan(0x1)\n(2): -nan\n",
        ),
    ],
)
def test_whole_files(value, text, path):
    ckpt.write_text_literal(path, value)
    assert path.read_bytes() == text.encode()


@pytest.mark.parametrize("dtype", FLOATS, ids=lambda dtype: dtype.name)
def test_floats_print_as_in_xla_and_read_back(dtype, path, rng):
    kind = numpy_dtype(dtype)
    if kind.itemsize <= 2:
        values = (
            np.arange(16 if "float4" in dtype.name else 256**kind.itemsize)
            .astype(f"u{kind.itemsize}")
            .view(kind)
        )
    else:
        info = np.finfo(kind)
        short = [
            f"{rng.integers(10 ** rng.integers(1, info.precision + 2))}e{rng.integers(-45, 30)}"
            for _ in range(10_000)
        ]
        plain = (rng.choice([-1, 1], 60_000) * 10 ** rng.uniform(-5, 10, 60_000)).astype(kind)
        short += plain.tolist()
        powers = np.ldexp(kind.type(1), np.arange(info.minexp - info.nmant, info.maxexp))
        subnormals = np.arange(1, 3000, dtype=kind) * info.smallest_subnormal
        edges = np.array([0, -0.0, np.inf, -np.inf, np.nan, info.max, info.min], kind)
        values = np.concatenate(
            [random_values(rng, dtype, (20_000,)), np.array(short, kind), powers, subnormals, edges]
        )
    ckpt.write_text_literal(path, values)
    assert cells(path) == float_texts(values)
    assert_same(ckpt.read_text_literal(path, dtype), values)


@pytest.mark.parametrize("name", [*COMMON_NUMBERS, *NEWER_NUMBERS, "complex128"])
def test_against_the_compilers_own_text(name, path, rng):
    value = tf.constant(random_values(rng, tf.as_dtype(name), (3,)))
    compiled = tf.function(lambda: tf.identity(tf.constant(value.numpy())), jit_compile=True)
    shape, listed = re.search(
        r"(\w+\[3\])\{0\} constant\(\{(.*)\}\)",
        compiled.experimental_get_compiler_ir()(stage="hlo"),
    ).groups()
    ckpt.write_text_literal(path, value)
    assert (path.read_text().splitlines()[0], ", ".join(cells(path))) == (shape, listed)


@pytest.mark.parametrize("dtype", NUMBERS, ids=lambda dtype: dtype.name)
def test_round_trip_in_any_order_and_encoding(dtype, path, rng):
    for shape in [(), (0, 2), (3, 1, 4)]:
        value = random_values(rng, dtype, shape)
        ckpt.write_text_literal(path, to_tensor(value, dtype))
        header, *lines = path.read_text().splitlines()
        path.write_bytes("\r\n\r\n".join(["\ufeff" + header, *rng.permutation(lines)]).encode())
        assert_same(ckpt.read_text_literal(path, dtype), value)


def test_streams_a_stored_tensor_in_a_function(path, tmp_path, rng):
    value = rng.integers(0, 99, (3, 200_001))
    tensor = ckpt.CheckpointReader(write_v2(tmp_path / "c", {"t": value}))["t"]

    @tf.function
    def write_and_read():
        ckpt.write_text_literal(tmp_path / "unread.txt", 1)
        ckpt.write_text_literal(path, tensor)
        return ckpt.read_text_literal(path, tf.int64)

    assert_same(write_and_read(), value)
    assert (tmp_path / "unread.txt").read_text() == "s32[]\n(): 1\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("f64[1]\n(0): 1", 'line 1.*"f64".*float32'),
        ("f32[2\n", "line 1: expected a shape"),
        ("f32[-1]\n", "line 1.*dimension -1"),
        ("f32[100000,100000]\n(0, 0): 1", "more than the file can hold"),
        ("f32[4000000000,4000000000]\n", "overflows"),
        ("f32[2,2]\n(0, 0): 1\n(1, 1): 1\n(0, 1): 1\n", r"cell \(1, 0\) is missing"),
        ("f32[2]\n(1): 1\n\n(1): 1\n", r"line 4: cell \(1\) is repeated"),
        ("f32[1]\n(1): 1\n", "line 2.*out of range"),
        ("f32[1]\n(0, 0): 1\n", "line 2.*out of range"),
        ("f32[1]\n(0) 1\n", "line 2: expected a cell"),
        *[
            (f"f32[1]\n(0): {value}\n", "line 2: expected a value of type f32")
            for value in ("", "x", "1,5", "1e39", "nan(0x800000)", "nan(0x0)")
        ],
    ],
)
def test_bad_files(text, cause, path):
    path.write_text(text)
    with pytest.raises(tf.errors.InvalidArgumentError, match="literal.txt.*" + cause):
        ckpt.read_text_literal(path, tf.float32)


@pytest.mark.parametrize(
    ("text", "dtype"),
    [
        ("s8[]\n(): 128", tf.int8),
        ("u4[]\n(): 16", "uint4"),
        ("f8e4m3fn[]\n(): inf", "float8_e4m3fn"),
        ("f16[]\n(): 1e5", tf.float16),
    ],
)
def test_a_value_must_fit_its_type(text, dtype, path):
    path.write_text(text)
    with pytest.raises(tf.errors.InvalidArgumentError, match="line 2"):
        ckpt.read_text_literal(path, dtype)


@pytest.mark.parametrize("size", [10, 100_000], ids=["at close", "while writing"])
def test_a_full_disk_leaves_the_earlier_file(size, path):
    path.write_text("earlier")
    values = tf.range(size)
    limits, handler = (
        resource.getrlimit(resource.RLIMIT_FSIZE),
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, limits[1]))
    try:
        with pytest.raises(tf.errors.ResourceExhaustedError, match="literal.txt"):
            ckpt.write_text_literal(path, values)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert [file.read_text() for file in path.parent.iterdir()] == ["earlier"]


def test_what_cannot_be_written(path, prefix, matrix, tmp_path):
    damage(prefix, matrix)
    os.mkfifo(pipe := tmp_path / "source/pipe")
    for target, value, error in [
        (path, "text", tf.errors.InvalidArgumentError),
        (path, ckpt.CheckpointReader(prefix)["m"], tf.errors.DataLossError),
        (tmp_path / "absent/x", 1, tf.errors.NotFoundError),
        (pipe, 1, tf.errors.InvalidArgumentError),
    ]:
        with pytest.raises(error):
            ckpt.write_text_literal(target, value)
    assert os.listdir(tmp_path) == ["source"]
