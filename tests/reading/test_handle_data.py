import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from tensorflow_ckpt_ops._runtime.library import ops

SPECS = [tf.TensorSpec([None, 3], tf.int64), tf.TensorSpec(None, tf.string)]
modes = pytest.mark.parametrize(
    "run", [lambda f: f(), lambda f: tf.function(f).get_concrete_function()], ids=["eager", "graph"]
)


@modes
@pytest.mark.parametrize(
    "make",
    [
        tf.raw_ops.OptionalNone,
        lambda: tf.raw_ops.AnonymousHashTable(key_dtype=tf.int64, value_dtype=tf.int64),
    ],
    ids=["variant", "resource"],
)
def test_set_get_and_copy(run, make):
    def check():
        source, target = make(), make()
        assert ckpt.get_handle_shape_and_type(source) == []
        ckpt.set_handle_shape_and_type(source, SPECS)
        ckpt.copy_handle_shape_and_type(source, target)
        ckpt.set_handle_shape_and_type(source, SPECS[:1])
        assert ckpt.get_handle_shape_and_type(source) == SPECS[:1]
        assert ckpt.get_handle_shape_and_type(target) == SPECS

    run(check)


def test_stock_handles_and_bad_arguments():
    handle = tf.Variable([1.0, 2.0]).handle
    assert ckpt.get_handle_shape_and_type(handle) == [tf.TensorSpec([2])]
    with pytest.raises(TypeError, match="resource or variant"):
        ckpt.get_handle_shape_and_type(tf.constant(1))
    with pytest.raises(TypeError, match="TensorSpec"):
        ckpt.set_handle_shape_and_type(handle, [[2]])
    ckpt.set_handle_shape_and_type(handle, [])
    assert ckpt.get_handle_shape_and_type(handle) == []


def test_shape_functions_set_and_read_it(prefix):
    with tf.Graph().as_default():
        handle = ops.ckpt_tensor(ops.ckpt_reader(prefix), "m", dtype=tf.float32, shape=[10, 4])
        assert ckpt.get_handle_shape_and_type(handle) == [tf.TensorSpec([10, 4])]
        assert ops.ckpt_gather(handle, [[1, 2, 3]], [], dtype=tf.float32).shape == [1, 3, 4]
        ckpt.set_handle_shape_and_type(handle, [tf.TensorSpec([None, 4])])
        assert ops.ckpt_read(handle, dtype=tf.float32).shape.as_list() == [None, 4]
