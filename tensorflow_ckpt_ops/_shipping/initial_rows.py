"""cc/catalog/initial_rows.cc, in stock ops."""

import math
from typing import Any

import numpy as np
import tensorflow as tf


def _bits(number: int) -> tf.Tensor:
    return tf.constant(np.uint64(number % 2**64))


def _scrambled(bits: tf.Tensor) -> tf.Tensor:
    for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)]:
        bits = tf.bitwise.bitwise_xor(bits, tf.bitwise.right_shift(bits, _bits(shift))) * _bits(
            factor
        )
    return bits


def _uniform(bits: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.bitwise.right_shift(bits, _bits(40)), tf.float64) / 2**24


def _normal(bits: tf.Tensor) -> tf.Tensor:
    turn = tf.cast(tf.bitwise.bitwise_and(bits, _bits(0xFFFFFF)), tf.float64) / 2**24
    return tf.sqrt(-2 * tf.math.log(1 - _uniform(bits))) * tf.cos(turn * np.float64(2 * math.pi))


def initial_rows(keys: tf.Tensor, attributes: dict[str, Any]) -> tf.Tensor:
    """`attributes` are those of Ckpt>OpenEmbedding."""
    offset = np.float32(attributes["offset"])
    if (kind := attributes["initializer"]) == "constant":
        return tf.constant(offset)
    if keys.dtype == tf.string:
        codes = tf.reshape(
            tf.bitcast(tf.fingerprint(tf.reshape(keys, [-1, 1])), tf.uint64), tf.shape(keys)
        )
    else:
        codes = tf.bitcast(tf.cast(keys, tf.int64), tf.uint64)
    start = _scrambled(tf.bitwise.bitwise_xor(codes, _scrambled(_bits(attributes["initial_seed"]))))
    steps = np.arange(1, attributes["dim"] + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = _scrambled(start[..., tf.newaxis] + steps)
    values = _uniform(bits) if kind == "uniform" else _normal(bits)

    def draw_again(bits: tf.Tensor, values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        bits = tf.where(tf.abs(values) > 2, _scrambled(bits + _bits(1)), bits)
        return bits, _normal(bits)

    if kind == "truncated_normal":
        _, values = tf.while_loop(
            lambda _, values: tf.reduce_any(tf.abs(values) > 2), draw_again, (bits, values)
        )
    return tf.cast(
        values * np.float64(np.float32(attributes["scale"])) + np.float64(offset), tf.float32
    )
