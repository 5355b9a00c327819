"""A healthy file that we do not read is named for what it is, with advice."""

import pickle
import re
import tarfile
import zipfile

import h5py
import numpy as np
import pytest

import tfckpt
from support.environment import CORPUS, corpus_items, needs_corpus
from support.faces import both_faces
from support.values import assert_same
from support.writers import write_hdf5, write_npy


@both_faces
def test_each_kind_is_named(face, tmp_path):
    (tmp_path / "script").mkdir()
    with zipfile.ZipFile(tmp_path / "script/model.pt", "w") as archive:
        for member in ("archive/constants.pkl", "archive/data.pkl"):
            archive.writestr(member, pickle.dumps(()))
    with zipfile.ZipFile(tmp_path / "notes.zip", "w") as archive:
        archive.writestr("notes.txt", "")
    with tarfile.open(tmp_path / "m.tar", "w") as archive:
        archive.add(tmp_path / "notes.zip")
    for name, contents, kind in [
        ("script", None, "TorchScript"),
        ("notes.zip", None, "zip archive"),
        ("m.tar", None, "tar archive"),
        ("m.pkl", pickle.dumps({}, protocol=2), "is a pickle"),
        ("m.parquet", b"PAR1" + bytes(8) + b"PAR1", "Parquet file.*tfckpt pack"),
        ("m.feather", b"ARROW1" + bytes(8), "Arrow file.*tfckpt pack"),
        ("m.CSV", b"id,x\n1,0.5\n", "CSV file.*tfckpt pack"),
        ("m.gguf", b"GGUF\3\0\0\0" + bytes(16), "GGUF"),
        ("m.onnx", b"\x08\x08\x12\x07pytorch\x3a\0", "ONNX"),
        ("glove.txt", b"the 0.1 -0.2\nof 0.3 0.4\n", "word vectors"),
        ("w2v.bin", b"1 2\nthe " + bytes(8), "word vectors"),
    ]:
        if contents:
            (tmp_path / name).write_bytes(contents)
        with pytest.raises(face.bad_argument, match=kind):
            face.open(tmp_path / name)


@needs_corpus
@pytest.mark.parametrize("item", corpus_items("foreign") + corpus_items("word_vectors"))
def test_real_files_are_named(item):
    if item["path"].endswith(".pt"):
        assert tfckpt.open(CORPUS / item["path"])["fc1.weight"].shape == (10, 5)
        return
    with pytest.raises(ValueError, match="GGUF" if ".gguf" in item["path"] else "word vectors"):
        tfckpt.open(CORPUS / item["path"])


def follow(error, **names):
    exec(re.search("`(.*?)`", str(error.value))[1], {"h5py": h5py, "numpy": np, **names})


def test_what_the_hdf5_parser_lacks_fails_alone(matrix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    other = write_hdf5(tmp_path / "other", {"m": matrix})
    with h5py.File(path := write_hdf5("c", {"plain": matrix, "group/plain": matrix}), "a") as file:
        file.create_dataset("chunked", data=matrix, chunks=(2, 2))
        file.create_dataset("gzip", data=matrix, compression="gzip")
        file.create_dataset("ordered", data=matrix, track_order=True)
        file.create_dataset("unwritten", (2,), "f4", fillvalue=3)
        file["soft"], file["group/external"] = (
            h5py.SoftLink("/plain"),
            h5py.ExternalLink(other, "m"),
        )
    checkpoint = tfckpt.open(path)
    for name in ("chunked", "gzip", "ordered", "unwritten", "soft", "group/external"):
        with pytest.raises(NotImplementedError, match=name) as error:
            checkpoint[name][...]
        follow(error, path=path, name=name)
        assert_same(tfckpt.open("plain.h5")[name][...], h5py.File(path)[name][()])
    for name in ("plain", "group/plain"):
        assert_same(checkpoint[name][...], matrix)
    checkpoint.verify()


def test_a_newer_superblock(matrix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(NotImplementedError, match="superblock") as error:
        tfckpt.open(path := write_hdf5("c", {"m": matrix}, libver="latest"))
    follow(error, path=path, name="m")
    assert_same(tfckpt.open("plain.h5")["m"][...], matrix)


def test_object_arrays_are_never_unpickled(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    array = np.array(["a", "bé"], object)
    np.savez("c.npz", objects=array, plain=np.arange(3))
    for path, name in [(write_npy("c", array), "array"), ("c.npz", "objects")]:
        with pytest.raises(NotImplementedError, match="pickled") as error:
            tfckpt.open(path)[name][...]
    assert tfckpt.open("c.npz")["plain"][2] == 2
    follow(error, array=array)
    assert tfckpt.open("plain.npy")["array"][1].decode() == "bé"
