"""Keras optimizers for large tables."""

from tensorflow_ckpt_ops._keras.rowwise import RowwiseAdagrad

__all__ = ["RowwiseAdagrad"]
