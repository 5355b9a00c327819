"""A Git LFS pointer is named, whichever file it stands for."""

import os

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.faces import both_faces
from support.writers import write_safetensors, write_v1, write_v2

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 12345\n"


@both_faces
@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.parametrize("write", [write_v2, write_v1, write_safetensors])
def test_each_file_of_a_checkpoint(face, write, shards, tmp_path):
    values = {"a": np.ones(4, np.float32), "b": np.ones(4, np.float32)}
    path = write(tmp_path / "c", values, shards=shards)
    for name in os.listdir(tmp_path):
        contents = (tmp_path / name).read_bytes()
        (tmp_path / name).write_text(POINTER)
        for given in (path, tmp_path):
            with pytest.raises(face.bad_argument, match="Git LFS"):
                [face.open(given)[key][0] for key in values]
        (tmp_path / name).write_bytes(contents)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_text_files(newline, tmp_path):
    (path := tmp_path / "vocab.txt").write_text(POINTER, newline=newline)
    for read in (ckpt.layers.VocabularyLookup, lambda p: ckpt.read_text_literal(p, tf.float32)):
        with pytest.raises(tf.errors.InvalidArgumentError, match="Git LFS"):
            read(path)
