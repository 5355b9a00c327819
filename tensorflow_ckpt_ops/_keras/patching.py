"""Importing these puts their patches and dispatchers in place."""

from tensorflow_ckpt_ops._keras import dispatch, load_weights, safe_saving, step, xla

__all__ = ["dispatch", "load_weights", "safe_saving", "step", "xla"]
