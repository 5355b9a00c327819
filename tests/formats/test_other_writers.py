"""NumPy, HDF5 and Keras files as other programs and older versions write them."""

import struct
import zipfile

import h5py
import keras
import numpy as np
import pytest

import tfckpt
from support.values import assert_same


@pytest.mark.parametrize(
    "header",
    [
        '{"descr": "<f4", "fortran_order": False, "shape": (2, 3)}',
        "{ 'shape' : ( 2 , 3 , ) , 'descr' : '>i4' , 'fortran_order' : True }",
        *(
            f"{{'descr':'{descr}','fortran_order':False,'shape':(2,3)}}"
            for descr in ("=f4", "f4", "|f4", "float32", "<f", "uint16", "h", "S4")
        ),
    ],
)
def test_headers_that_numpy_takes(header, tmp_path):
    path, text = tmp_path / "c.npy", header.encode() + b"\n"
    path.write_bytes(b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text + bytes(range(1, 25)))
    assert tfckpt.open(path)["array"][...].tolist() == np.load(path).tolist()


@pytest.mark.parametrize("padding", [h5py.h5t.STR_NULLTERM, h5py.h5t.STR_NULLPAD])
def test_what_follows_a_strings_nul(padding, tmp_path):
    kind = h5py.h5t.C_S1.copy()
    kind.set_size(6), kind.set_strpad(padding)
    with h5py.File(path := tmp_path / "c.h5", "w") as file:
        stored = h5py.h5d.create(file.id, b"s", kind, h5py.h5s.create_simple((2,)))
        stored.write(h5py.h5s.ALL, h5py.h5s.ALL, np.array([b"ab\0old", b"\0x"], "S6"), kind)
    with h5py.File(path) as file:
        assert tfckpt.open(path)["s"][...].tolist() == file["s"][...].tolist()


@keras.saving.register_keras_serializable("tests")
class MyLSTMTable2D(keras.layers.Embedding):
    pass


@pytest.mark.parametrize("zipped", [False, True])
def test_layers_that_only_the_config_names(zipped, tmp_path):
    """Keras 3.5 and before stored no name beside a layer's weights."""
    tables = [keras.layers.Embedding(4, 2, name=name) for name in ("user", "item", "inner")]
    tables.append(MyLSTMTable2D(4, 2, name="custom"))
    ids, tower = keras.Input([]), keras.Sequential([keras.Input([]), tables[2]])
    outputs = [layer(ids) for layer in (tables[1], tower, tables[3], tables[0], tables[1])]
    keras.Model(ids, keras.layers.Add()(outputs)).save(path := tmp_path / "m", zipped=False)
    with h5py.File(path / "model.weights.h5", "a") as file:
        file.visititems(lambda _, group: group.attrs.clear())
    if zipped:
        with zipfile.ZipFile(path := tmp_path / "m.keras", "w") as archive:
            for part in (tmp_path / "m").iterdir():
                archive.write(part, part.name)
    for layer in tables:
        assert_same(tfckpt.open(path)[layer.name][...], layer.embeddings.numpy())
