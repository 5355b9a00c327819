"""PyTorch's files open in place. The oracles are NumPy's views, and PyTorch where it is at hand."""

import argparse
import collections
import os
import pickle
import re
import shutil
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support import writers
from support.environment import CORPUS, needs_corpus
from support.faces import both_faces
from support.torch_files import (
    needs_torch,
    pickled,
    run_torch,
    scattered,
    write_archive,
    write_sharded_torch,
    write_torch,
)
from support.values import assert_same


def assert_holds(path, expected):
    checkpoint = tfckpt.open(path)
    assert list(checkpoint) == sorted(expected)
    for name, value in expected.items():
        assert_same(np.asarray(checkpoint[name]), value)
    checkpoint.verify()


@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
def test_nested_keys_are_joined_and_other_values_skipped(protocol, matrix, tmp_path):
    step, cycle = np.array(7), []
    cycle.append(cycle)
    saved = {
        "model": collections.OrderedDict([("emb.weight", matrix), ("tied", matrix)]),
        "optimizer": {"state": {0: {"step": step}, -70_000: (None, step)}, "lr": 0.1},
        "others": [argparse.Namespace(a=1), {1, 2}, frozenset([3]), b"\xff", 2**80, True, cycle],
        "counts": collections.defaultdict(list, é=[step]),
    }
    expected = {"model.emb.weight": matrix, "model.tied": matrix, "counts.é.0": step}
    expected |= {"optimizer.state.0.step": step, "optimizer.state.-70000.1": step}
    assert_holds(path := write_torch(tmp_path / "c", saved, protocol), expected)
    assert tfckpt.open(path)["emb.weight"].name == "model.emb.weight"


Pair = collections.namedtuple("Pair", "users items")


def test_tensors_inside_objects_are_found(matrix, tmp_path):
    saved = {"pair": Pair(matrix, 2 * matrix), "run": argparse.Namespace(step=3, table=matrix)}
    expected = {"pair.0": matrix, "pair.1": 2 * matrix, "run.table": matrix}
    assert_holds(write_torch(tmp_path / "c", saved), expected)
    with pytest.raises(Exception, match="holds no tensors"):
        ckpt.pack(write_torch(tmp_path / "d", {"step": 3}), tmp_path / "out")


def test_a_bare_tensor_needs_no_name(matrix, tmp_path):
    assert_holds(path := write_torch(tmp_path / "c", matrix), {"tensor": matrix})
    assert_same(ckpt.layers.CheckpointEmbedding(path)([3, 1]), matrix[[3, 1]])


@pytest.mark.parametrize("deflated", [False, True])
def test_any_strides_give_numpys_values(deflated, tmp_path, rng):
    storage, views = rng.random(200_000, np.float32), {}
    for number in range(60):
        shape = rng.integers(1, 9, rng.integers(1, 5))
        strides = 4 * rng.choice([0, 1, 1, 2, 3, 8, 64, 1500, 5000], len(shape))
        start = storage[rng.integers(100) :]
        views[str(number)] = np.lib.stride_tricks.as_strided(start, shape, strides)
    checkpoint = tfckpt.open(write_torch(tmp_path / "c", views, deflated=deflated))
    for name, view in views.items():
        ids = rng.integers(len(view), size=40)
        for index in (..., ids, np.s_[::-2], np.s_[..., -1], np.s_[1:, ..., None]):
            assert_same(checkpoint[name][index], view[index])


def test_a_view_is_served_as_any_matrix_is(tmp_path, rng):
    view = rng.random((3000, 24), np.float32)[5::2, 4:20]
    array = tfckpt.open(path := write_torch(tmp_path / "c", {"w": view}))["w"]
    ids = rng.integers(len(view), size=(500, 4))
    np.testing.assert_allclose(array.pool(ids, combiner="sum"), view[ids].sum(1), 1e-5)
    assert array.top_k(view[7], 5)[1].tolist() == np.argsort(-(view @ view[7]))[:5].tolist()
    ckpt.pack(path, tmp_path / "packed")
    assert_same(tfckpt.open(tmp_path / "packed")["values"][:], view)


@both_faces
def test_rows_of_a_damaged_storage_are_an_error(face, matrix, tmp_path):
    path = write_torch(tmp_path / "c", {"part": matrix[:2], "other": np.arange(3)})
    writers.flip(path, (tmp_path / "c.pt").read_bytes().index(matrix.tobytes()) + 1)
    with pytest.raises(face.data_loss, match="checksum"):
        face.open(path)["part"][[1]]
    assert_same(face.read(face.open(path), "other"), np.arange(3))


def test_nothing_in_a_file_is_called(matrix, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    assert_holds(write_torch(tmp_path / "c", {"a": MakesAFolder(), "m": matrix}), {"m": matrix})
    assert not (tmp_path / "made").exists()


@both_faces
def test_a_pickle_that_is_cut_or_changed_under_a_right_checksum(face, matrix, tmp_path):
    description, storages = pickled({"a": [matrix[1:, ::2]], "b": np.uint16([1])})
    changed = [description[:size] for size in range(len(description))]
    for at, byte in enumerate(description):
        for other in (byte ^ 1, byte ^ 0x80, *b"(Rs"):
            changed.append(description[:at] + bytes([other]) + description[at + 1 :])
    failures = 0
    for each in changed:
        try:
            reader = face.open(write_archive(tmp_path / "c.pt", each, storages))
            for name in reader:
                assert np.isin(face.read(reader, name), [*matrix.flat, 1]).all()
        except (face.data_loss, face.unsupported):
            failures += 1
    assert failures > len(changed) / 2


def test_limits(matrix, tmp_path):
    deep = shared = matrix
    for _ in range(101):
        deep = [deep]
    for _ in range(40):
        shared = [shared, shared]
    for value, limit in [(deep, "100 levels"), (shared, "repeated past")]:
        with pytest.raises(tfckpt.LimitError, match=limit):
            tfckpt.open(write_torch(tmp_path / "c", value))
    with pytest.raises(tfckpt.LimitError, match="16000000 values"):
        tfckpt.open(write_archive(tmp_path / "c.pt", b"\x80\2" + b"N" * 16_000_001, {}))
    assert_holds(write_torch(tmp_path / "c", deep[0]), {".".join("0" * 100): matrix})


def test_what_a_folder_means(matrix, tmp_path):
    write_torch(tmp_path / "training_args", argparse.Namespace(lr=0.1))
    os.rename(write_torch(tmp_path / "c", {"a": matrix}), tmp_path / "pytorch_model.bin")
    assert list(tfckpt.open(tmp_path)) == ["a"]
    write_sharded_torch(tmp_path / "pytorch_model", {"b": matrix, "c": matrix.T})
    assert_holds(tmp_path, {"b": matrix, "c": matrix.T})
    writers.write_hdf5(tmp_path / "tf_model", {"d": matrix})
    assert list(tfckpt.open(tmp_path)) == ["d"]


def test_an_archive_that_was_packed_again(matrix, tmp_path):
    zipfile.ZipFile(write_torch(tmp_path / "c", {"m": matrix})).extractall(tmp_path / "out")
    again = shutil.make_archive(str(tmp_path / "again"), "zip", tmp_path / "out")
    assert_holds(again, {"m": matrix})


def test_safetensors_from_it_say_that_they_are_pytorchs(matrix, tmp_path):
    ckpt.extract(
        write_torch(tmp_path / "c", {"m": matrix.T}), None, out := tmp_path / "o.safetensors"
    )
    with safetensors.safe_open(out, "np") as written:
        assert written.metadata() == {"format": "pt"}
        assert_same(written.get_tensor("m"), matrix.T)


# Saves what torch.load finds in each file, by a walk of its own.
TORCH_READS = """
def tensors(value, path):
    if isinstance(value, torch.nn.Module):
        value = value.state_dict()
    if isinstance(value, torch.Tensor):
        yield ".".join(path) or "tensor", value.detach()
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from tensors(item, [*path, str(key)])

import glob
for file in glob.glob("*.pt"):
    found = dict(tensors(torch.load(file, weights_only=False), []))
    numpy.savez(file + ".npz", **{
        f"{name}|{str(t.dtype)[6:]}|{','.join(map(str, t.shape))}":
        t.flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy()
        for name, t in found.items()
    })
"""


def assert_equal_to_torchs(folder, code="", count=1):
    run_torch(code + TORCH_READS, folder)
    files = [*folder.glob("*.pt")]
    assert len(files) == count
    for file in files:
        expected = {}
        for label, stored in np.load(f"{file}.npz").items():
            name, dtype, shape = label.split("|")
            sizes = [int(size) for size in shape.split(",") if size]
            expected[name] = stored.view(getattr(ml_dtypes, dtype, dtype)).reshape(sizes)
        assert expected
        assert_holds(file, expected)


@needs_torch
def test_what_pytorch_writes(tmp_path):
    code = """
import datetime
torch.manual_seed(0)
from torch import nn
model = nn.Sequential(nn.Embedding(50, 8), nn.BatchNorm1d(8), nn.Linear(8, 50))
model[2].weight = model[0].weight
optimizer = torch.optim.Adam(model.parameters())
model(torch.arange(4)).sum().backward(); optimizer.step()
torch.save(model.state_dict(), "state.pt")
torch.save(model, "whole.pt")
torch.save(model[0].weight, "parameter.pt")
nested = {"model": model.state_dict(), "optimizer": optimizer.state_dict(),
          "rng": torch.get_rng_state(), "day": datetime.date.today(),
          "array": numpy.arange(3), "device": torch.device("cpu")}
for protocol in (2, 4, 5):
    torch.save(nested, f"nested{protocol}.pt", pickle_protocol=protocol)
w, noted, noted_parameter = torch.randn(40, 6, 8), torch.ones(2), torch.nn.Parameter(torch.ones(3))
noted.note = noted_parameter.note = "an attribute"
torch.save([w, w[3], w[5:, 1], w[::3, :, 2:7], w.permute(2, 0, 1), w[0].T, w[0, 0].expand(5, 8),
            w[0, 0, :1].expand(4), w[0].diagonal(), w.flatten().unfold(0, 9, 2), w[:0], w[1, 2, 3],
            w[None].contiguous(memory_format=torch.channels_last),
            noted, noted_parameter], "views.pt")
names = ("bfloat16 float16 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool "
         "complex64 complex128 float8_e5m2 float8_e4m3fn")
torch.save({n: (9 * w.abs()).to(getattr(torch, n))[2:, 1] for n in names.split()}, "dtypes.pt")
torch.serialization.set_crc32_options(False)
torch.save({"w": w, "part": w[2:, 1]}, "unchecked.pt")
"""
    assert_equal_to_torchs(tmp_path, code, 9)


@needs_torch
def test_pytorch_reads_our_handmade_files_as_we_do(matrix, tmp_path):
    values = {"a": [scattered(matrix), np.uint16([1, 2])], "b": matrix.astype(ml_dtypes.bfloat16)}
    write_torch(tmp_path / "little", values)
    write_torch(tmp_path / "big", {"m": matrix.T, "c": np.complex64([1j])}, order="big")
    assert_equal_to_torchs(tmp_path, count=2)


@needs_corpus
@needs_torch
def test_the_real_file(tmp_path):
    shutil.copy(CORPUS / "foreign/burn--checkpoint.pt", tmp_path)
    # No stranger's pickle is run.
    assert_equal_to_torchs(
        tmp_path,
        "import functools\nload = torch.load\n"
        "torch.load = lambda file, **_: load(file, weights_only=True)\n",
    )


@needs_torch
def test_what_is_no_plain_tensor_fails_alone_and_its_advice_works(tmp_path):
    made = """
w = torch.eye(3)
odd = {"sparse": w.to_sparse(), "quantized": torch.quantize_per_tensor(w, 1.0, 0, torch.qint8),
       "conjugate": (w * (1 + 0j)).conj()}
"""
    run_torch(made + "torch.save(odd | {'w': w, 'meta': w.to('meta')}, 'c.pt')", tmp_path)
    checkpoint, converted = tfckpt.open(tmp_path / "c.pt"), []
    for name in ("sparse", "quantized", "conjugate"):
        with pytest.raises(NotImplementedError, match=name) as error:
            checkpoint[name][...]
        converted.append(
            re.search("`tensor(.*)`", str(error.value))[1].join([f"odd[{name!r}]", ""])
        )
    with pytest.raises(NotImplementedError, match="no plain tensor"):
        checkpoint["meta"][...]
    run_torch(made + f"torch.save([w, {', '.join(converted)}], 'plain.pt')", tmp_path)
    for array in (checkpoint["w"], *tfckpt.open(tmp_path / "plain.pt").values()):
        assert (array[...] == np.eye(3)).all()


@needs_torch
@pytest.mark.parametrize(
    ("kind", "save"),
    [
        ("PyTorch 1.5", "torch.save(m.state_dict(), 'c.pt', _use_new_zipfile_serialization=False)"),
        ("TorchScript", "torch.jit.script(m).save('c.pt')"),
    ],
)
def test_other_formats_are_named_and_their_advice_works(kind, save, tmp_path):
    run_torch(f"m = torch.nn.Embedding.from_pretrained(torch.eye(3))\n{save}", tmp_path)
    with pytest.raises(ValueError, match=kind) as error:
        tfckpt.open(tmp_path / "c.pt")
    run_torch("path = 'c.pt'\n" + re.search("`(.*)`", str(error.value))[1], tmp_path)
    assert_holds(tmp_path / "weights.pt", {"weight": np.eye(3, dtype=np.float32)})


def test_the_old_format_is_named_also_as_a_shard(tmp_path):
    (tmp_path / "m.bin.index.json").write_text('{"weight_map": {"a": "m.bin"}}')
    (tmp_path / "m.bin").write_bytes(pickle.dumps(0x1950A86A20F9469CFC6C, 2) + bytes(9))
    with pytest.raises(ValueError, match="PyTorch 1.5"):
        tfckpt.open(tmp_path)["a"][...]
