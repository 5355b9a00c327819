"""Both faces behind one interface, with each one's errors."""

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt


class TensorFlowFace:
    open = staticmethod(ckpt.CheckpointReader)
    missing_file = missing_name = tf.errors.NotFoundError
    data_loss = tf.errors.DataLossError
    bad_argument = bad_index = tf.errors.InvalidArgumentError
    past_limit = tf.errors.ResourceExhaustedError
    unsupported = tf.errors.UnimplementedError
    closed = tf.errors.FailedPreconditionError

    @staticmethod
    def read(reader, name):
        return reader.read(name)


class NumpyFace:
    open = staticmethod(tfckpt.open)
    missing_file, missing_name = FileNotFoundError, KeyError
    data_loss = tfckpt.DataLossError
    bad_argument, bad_index = ValueError, IndexError
    past_limit = tfckpt.LimitError
    unsupported = NotImplementedError
    closed = ValueError

    @staticmethod
    def read(checkpoint, name):
        return np.asarray(checkpoint[name])


both_faces = pytest.mark.parametrize(
    "face", [TensorFlowFace, NumpyFace], ids=["tensorflow", "numpy"]
)
