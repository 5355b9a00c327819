"""Keras callbacks."""

from tensorflow_ckpt_ops._versions.callback import Publish

__all__ = ["Publish"]
