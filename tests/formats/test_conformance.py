"""One suite over every format and both faces, with NumPy's indexing as the oracle."""

import uuid

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support import handmade, torch_files, writers
from support.faces import both_faces
from support.values import COMMON_NUMBERS, DTYPES, NEWER_NUMBERS, assert_same, random_values

V1_DTYPES = [*COMMON_NUMBERS, "bool", "complex128", "string", "qint8", "quint8", "qint32"]
SAFETENSORS_DTYPES = [*COMMON_NUMBERS, *NEWER_NUMBERS, "bool"]
NUMPY_DTYPES = [*COMMON_NUMBERS, "uint32", "uint64", "bfloat16", "bool", "complex128", "string"]
FORMATS = [
    "v2",
    "v2_sharded",
    "v2_unmapped",
    "v2_remote",
    "big_endian",
    "v1",
    "v1_sharded",
    "safetensors",
    "safetensors_sharded",
    "hdf5",
    "hdf5_swapped",
    "keras",
    "keras_deflated",
    "npz",
    "npz_fortran_swapped",
    "npz_fortran_deflated",
    "pytorch",
    "pytorch_sharded",
    "pytorch_strided_swapped",
    "pytorch_strided_deflated",
]
SHAPES = {"cube": (7, 5, 6), "vector": (150,), "scalar": (), "empty": (0, 3), "hollow": (3, 0)}


def dtypes_of(format):
    if format == "big_endian":
        return [dtype for dtype in DTYPES if not dtype.is_quantized]
    by_start = {"v1": V1_DTYPES, "v2": None, "sa": SAFETENSORS_DTYPES, "py": torch_files.DTYPES}
    names = by_start.get(format[:2], NUMPY_DTYPES)
    return [dtype for dtype in DTYPES if names is None or dtype.name in names]


def write_arrays(prefix, values, format):
    arrays = {}
    for name, value in values.items():
        if value.dtype == object:  # These formats end a string at a NUL.
            value.flat[:] = [text.replace(b"\0", b"0") for text in value.flat]
        elif "swapped" in format and value.dtype.name != "bfloat16":
            value = value.byteswap().view(value.dtype.newbyteorder())
        arrays[name] = np.asarray(value, order="F" if "fortran" in format else "C")
    if format.startswith("hdf5"):
        return writers.write_hdf5(prefix, arrays)
    write = writers.write_keras if format.startswith("keras") else writers.write_npz
    return write(prefix, arrays, "deflated" in format)


def write_pytorch(prefix, values, format):
    arrange = torch_files.scattered if "strided" in format else np.copy
    tensors = {name: arrange(np.asarray(value)) for name, value in values.items()}
    if "sharded" in format:
        return torch_files.write_sharded_torch(prefix, tensors, 3)
    order = "big" if "swapped" in format else "little"
    return torch_files.write_torch(prefix, tensors, deflated="deflated" in format, order=order)


@pytest.fixture(scope="module", params=FORMATS)
def stored(request, tmp_path_factory):
    """A checkpoint's path, the options to open it with, and its values."""
    format, rng = request.param, np.random.default_rng(1)
    dtypes = {f"{d.name}/{kind}": d for d in dtypes_of(format) for kind in SHAPES}
    values = {name: random_values(rng, d, SHAPES[name.split("/")[1]]) for name, d in dtypes.items()}
    prefix = tmp_path_factory.mktemp(format) / "model"
    shards = 3 if "sharded" in format else 1
    cuts = {"cube": [[2, 3], [4], [1]], "vector": [[64, 70]]}
    partitions = {
        name: writers.boxes(value.shape, cuts[name.split("/")[1]])
        for name, value in values.items()
        if format not in ("v1", "v2") and name.split("/")[1] in cuts
    }
    if format.startswith("v2"):
        prefix = f"ram://{uuid.uuid4().hex}/model" if format == "v2_remote" else prefix
        path = writers.write_v2(prefix, values, partitions, shards, dtypes)
    elif format.startswith("v1"):
        path = writers.write_v1(prefix, values, partitions, shards, dtypes)
    elif format == "big_endian":
        path = handmade.write_big_endian(prefix, values)
    elif format.startswith("safetensors"):
        path = writers.write_safetensors(prefix, values, shards)
    elif format.startswith("pytorch"):
        path = write_pytorch(prefix, values, format)
    else:
        path = write_arrays(prefix, values, format)
    return path, {"mmap": format != "v2_unmapped"}, values


@both_faces
def test_names_shapes_and_whole_reads(face, stored):
    path, options, values = stored
    reader = face.open(path, **options)
    assert list(reader) == sorted(values)
    for name, value in values.items():
        assert name in reader
        assert tuple(reader[name].shape) == value.shape
        assert_same(face.read(reader, name), value)
    reader.verify()


@both_faces
def test_slices_and_rows(face, stored):
    path, options, values = stored
    reader, at = face.open(path, **options), np.s_
    indices = {
        "cube": [
            at[1:6, ::2],
            at[::-1, 3, 5:0:-2],
            at[..., -1],
            at[None, 2, :, None],
            at[4:2],
            at[1, 2, 3],
            at[[6, 0, 0, -4]],
            at[np.array([[1], [2]])],
        ],
        "vector": [
            at[60:140:7],
            at[-1],
            at[::-1],
            at[np.arange(149, -1, -1)],
            at[np.zeros(0, int)],
        ],
        "scalar": [at[...], at[None], ()],
        "empty": [at[:, 1], at[5:]],
        "hollow": [at[1], at[[2, 2]]],
    }
    for name, value in values.items():
        tensor = reader[name]
        for index in indices[name.split("/")[1]]:
            assert_same(tensor[index], value[index])


@both_faces
def test_errors_leave_the_reader_working(face, stored):
    path, options, values = stored
    reader = face.open(path, **options)
    with pytest.raises(face.missing_name, match="float32/cub.*closest.*float32/cube"):
        reader["float32/cub"]
    for index in [7, -8, [0, 7], [-8], (0, 0, 0, 0)]:
        with pytest.raises(face.bad_index, match="float32/cube"):
            reader["float32/cube"][index]
    assert "float32/cub" not in reader
    assert_same(face.read(reader, "float32/cube"), values["float32/cube"])
    tensor = reader["float32/cube"]
    reader.close()
    with pytest.raises(face.closed, match="closed"):
        tensor[0]


def test_dataset(stored):
    path, options, values = stored
    names = {name: name for name in values if name.endswith("cube")}
    reader = ckpt.CheckpointReader(path, **options)
    batches = list(ckpt.CheckpointDataset(reader, names, batch_size=3))
    assert len(batches) == 3
    for i, batch in enumerate(batches):
        for name in names:
            assert_same(batch[name], values[name][3 * i : 3 * i + 3])


def test_stock_reads_what_extract_wrote(stored, tmp_path):
    path, _, values = stored
    reader = ckpt.CheckpointReader(path)
    ckpt.extract(reader, list(values), tmp_path / "out")
    dtypes = [reader.spec(name).dtype for name in values]
    restored = tf.raw_ops.RestoreV2(
        prefix=str(tmp_path / "out"),
        tensor_names=list(values),
        shape_and_slices=[""] * len(values),
        dtypes=dtypes,
    )
    for found, expected in zip(restored, values.values(), strict=True):
        assert_same(found, expected)


@pytest.mark.parametrize("size", [1, 4, 13, 61])
def test_chunks(stored, size):
    path, options, values = stored
    array, value = tfckpt.open(path, **options)["int16/cube"], values["int16/cube"]
    for index in [..., np.s_[::-2, 1:, 2]]:
        chunks = list(array.chunks(index, size))
        assert max(map(len, chunks)) <= size
        assert_same(np.concatenate(chunks), value[index].ravel())


def test_stock_agrees_that_the_handmade_file_is_big_endian(tmp_path, rng):
    values = {
        d.name: random_values(rng, d, (3, 2))
        for d in (tf.float32, tf.complex64, tf.string, tf.int16)
    }
    stock = tf.train.load_checkpoint(handmade.write_big_endian(tmp_path / "big", values))
    for name, value in values.items():
        assert_same(stock.get_tensor(name), value)


@both_faces
@pytest.mark.parametrize("write", [writers.write_v2, handmade.write_big_endian])
def test_stretches_of_short_strings_between_long_ones(face, write, prefix, rng):
    lengths = rng.integers(0, 20, 3000)
    lengths[[0, 127, 128, 1500, 1700]] = [128, 127, 300, 20_000, 128]
    value = np.array([rng.bytes(length) for length in lengths], object)
    reader, ids = face.open(write(prefix, {"s": value})), rng.permutation(len(value))
    assert_same(face.read(reader, "s"), value)
    assert_same(reader["s"][ids], value[ids])
