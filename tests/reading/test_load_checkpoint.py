import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.values import assert_same
from support.writers import damage, write_v2


def test_equals_stock_method_for_method(tmp_path, matrix, words):
    values = {
        "m": matrix,
        "w": words,
        "s": np.array(b"x\0", object),
        "i": np.int64(3),
        "q": np.int8([1]),
        "h": matrix.astype(tf.bfloat16.as_numpy_dtype),
    }
    path = write_v2(tmp_path / "c", values, dtypes={"q": tf.qint8})
    ours, stock = ckpt.load_checkpoint(path), tf.train.load_checkpoint(path)
    for method in ("get_variable_to_shape_map", "get_variable_to_dtype_map", "debug_string"):
        assert getattr(ours, method)() == getattr(stock, method)()
    for name in values:
        assert ours.has_tensor(name.encode())
        assert type(ours.get_tensor(name)) is type(stock.get_tensor(name))
        assert_same(ours.CheckpointReader_GetTensor(ours, name), stock.get_tensor(name))
    assert ours.get_tensor("m").flags.writeable
    assert not ours.has_tensor("absent")


def test_errors(prefix, matrix, tmp_path):
    with pytest.raises(tf.errors.NotFoundError):
        ckpt.load_checkpoint(tmp_path / "absent")
    path = tf.train.Checkpoint(v=tf.Variable(1)).write(str(tmp_path / "objects"))
    with pytest.raises(tf.errors.NotFoundError, match="stored keys only"):
        ckpt.load_checkpoint(path).get_tensor("v")
    damage(prefix, matrix)
    reader = ckpt.load_checkpoint(ckpt.CheckpointReader(prefix))
    with pytest.raises(tf.errors.DataLossError, match="checksum"):
        reader.get_tensor("m")
    assert reader.get_tensor("step") == 7
