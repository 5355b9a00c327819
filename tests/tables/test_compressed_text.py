"""Text files as people download them."""

import bz2
import lzma
import zipfile

import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.writers import flip

TEXT = b"".join(b"word%d\n" % i for i in range(300_000))


def load(path):
    return ckpt.StaticHashTable(ckpt.TextFileInitializer(path, tf.string, -2, tf.int64, -1), -1)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_zip_of_one_file(method, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "v.zip", "w", method) as archive:
        archive.mkdir("folder")
        archive.writestr("folder/v.txt", TEXT)
        archive.writestr("__MACOSX/folder/._v.txt", b"\0")
    assert load(path).lookup(["word0", "word299999"]).numpy().tolist() == [0, 299_999]
    flip(path, path.stat().st_size // 2, 0x40)
    with pytest.raises(tf.errors.DataLossError, match="v.txt.*damaged"):
        load(path)


def test_other_files_are_named(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "v.txt", "w") as archive:
        archive.writestr("a", "a"), archive.writestr("b", "b")
    for contents, kind in [
        (path.read_bytes(), "zip archive of 2 files"),
        (bz2.compress(b"a\n"), "bzip2"),
        (lzma.compress(b"a\n"), "xz"),
    ]:
        path.write_bytes(contents)
        with pytest.raises(tf.errors.InvalidArgumentError, match=kind):
            load(path)
