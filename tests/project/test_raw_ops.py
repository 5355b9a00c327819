"""Every op, called with arguments that the Python API would never pass. Nothing may abort."""

import contextlib
import os

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager.context import context
from tensorflow.python.eager.execute import quick_execute

import tensorflow_ckpt_ops as ckpt
from support.compatibility import op_definitions
from support.values import assert_same
from tensorflow_ckpt_ops._runtime.library import ops

NUMBERS = [0, 1, 2, -1, -2, 9, 2**31, 2**62, 2**63 - 1, -(2**63)]
TYPES = [
    tf.float32,
    tf.int64,
    tf.string,
    tf.int32,
    tf.bool,
    tf.variant,
    tf.resource,
    tf.complex64,
    tf.qint8,
]
SHAPES = [None, [], [4], [10, 4], [None, 4], [0], [2**31, 2**31]]


@pytest.fixture
def inputs(prefix, tmp_path, monkeypatch):
    """Candidates for an input of each dtype, the plausible ones first."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text").write_text("1\t2\n3\t4\n")
    ckpt.write_text_literal("literal", [1.0])
    reader, closed = ckpt.CheckpointReader(prefix), ckpt.CheckpointReader(prefix)
    closed_tensor = closed["m"]
    closed.close()
    pairs = tf.data.Dataset.range(3).map(lambda n: (n, n))

    def candidates():
        texts = [prefix, "m", "words", "step", "text", "literal", "out", "", "\0", b"\xff"]
        handles = [
            reader.handle,
            *(reader[name].handle for name in reader),
            closed.handle,
            closed_tensor.handle,
            ckpt.StaticHashTable(
                ckpt.CheckpointInitializer(reader, "words", "m"), 0
            ).resource_handle,
            *(ops.ckpt_table(key_dtype=key, value_dtype=tf.int64) for key in (tf.string, tf.int64)),
            tf.raw_ops.AnonymousHashTable(key_dtype=tf.int64, value_dtype=tf.int64),
            tf.raw_ops.AnonymousMutableHashTable(key_dtype=tf.int64, value_dtype=tf.int64),
            ops.ckpt_unbound_tensor(dtype=tf.float32),
            ops.ckpt_record_reader(),
            tf.Variable(1.0).handle,
        ]
        datasets = [
            pairs,
            pairs.batch(2),
            tf.data.Dataset.range(2),
            pairs.map(lambda a, b: (1.0, b)),
        ]
        return {
            tf.string: [tf.constant(text) for text in texts],
            tf.int64: [tf.constant(number, tf.int64) for number in NUMBERS],
            tf.int32: [tf.constant(number) for number in (0, -1, 2**31 - 1)],
            tf.resource: handles,
            tf.variant: [
                *map(tf.data.experimental.to_variant, datasets),
                tf.raw_ops.OptionalNone(),
            ],
            tf.float32: [tf.constant(1.0)],
            tf.bool: [tf.constant(True)],
            tf.complex64: [tf.constant(1j, tf.complex64)],
            tf.qint8: [tf.bitcast(np.int8(1), tf.qint8)],
        }

    return candidates


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_attribute(rng, attribute):
    if attribute.HasField("default_value") and rng.random() < 0.7:
        return None
    allowed = attribute.allowed_values.list
    kind = attribute.type.removeprefix("list(").removesuffix(")")
    choices = {
        "type": list(allowed.type) or [dtype.as_datatype_enum for dtype in TYPES[:3] * 4 + TYPES],
        "string": list(allowed.s) or ["", "i", "s", "ss", "i.n", "..", "x", "\t", "_bad name"],
        "int": [0, 1, 2] if attribute.name == "N" else NUMBERS[:5] * 4 + NUMBERS,
        "bool": [False, True],
        "shape": [tf.TensorShape(shape) for shape in SHAPES],
    }[kind]
    if attribute.type.startswith("list"):
        return [pick(rng, choices) for _ in range(pick(rng, [0, 1, 1, 1, 2]))]
    return pick(rng, choices)


def random_input(rng, scalars):
    tensor = pick(rng, scalars)
    if rng.random() < 0.7:
        return tensor
    if tensor.dtype == tf.resource:
        return tf.reshape(tensor, [1])
    shape = pick(rng, [[0], [1], [1], [3], [3], [2, 2], [0, 2**40]])
    if 0 in shape:
        return tf.reshape(tf.reshape(tensor, [1])[:0], shape)
    return tf.reshape(tf.stack([pick(rng, scalars) for _ in range(np.prod(shape))]), shape)


def call_at_random(rng, op, scalars):
    attributes = {a.name: value for a in op.attr if (value := random_attribute(rng, a)) is not None}
    arguments = []
    for argument in op.input_arg:
        dtypes = attributes.get(
            argument.type_list_attr,
            [attributes.get(argument.type_attr, argument.type)]
            * attributes.get(argument.number_attr, 1),
        )
        arguments += [
            random_input(
                rng, scalars[tf.as_dtype(dtype) if rng.random() < 0.98 else pick(rng, TYPES)]
            )
            for dtype in dtypes
        ]
    flat = tuple(item for pair in attributes.items() for item in pair)
    results = quick_execute(op.name.encode(), len(op.output_arg), arguments, flat, context())
    if op.name.endswith("Dataset") and results:
        specs = tuple(
            tf.TensorSpec(s, d)
            for s, d in zip(attributes["output_shapes"], attributes["output_types"], strict=True)
        )
        list(tf.data.experimental.from_variant(results[0], specs).take(2))


@pytest.mark.parametrize("op", op_definitions().op, ids=lambda op: op.name)
def test_nothing_aborts(op, inputs, prefix, matrix):
    rng, refusals = np.random.default_rng(0), 0
    for _ in range(4):
        scalars = inputs()
        for _ in range(300):
            try:
                call_at_random(rng, op, scalars)
            except tf.errors.OpError as error:
                assert not isinstance(error, tf.errors.OutOfRangeError)  # noqa: PT017
                refusals += 1
        if op.name == "Ckpt>Close":
            break
    assert refusals > 0 or not op.input_arg
    with contextlib.suppress(tf.errors.NotFoundError):  # Extract may have replaced it.
        assert_same(ckpt.CheckpointReader(os.fspath(prefix)).read("m"), matrix)


@pytest.mark.parametrize("position", range(4))
@pytest.mark.parametrize("number", NUMBERS)
def test_a_dataset_takes_any_number(position, number, prefix):
    numbers = [1, 1, 0, 0]
    numbers[position] = number
    batch_size, num_shards, shard_index, _ = numbers

    def build():
        return ops.ckpt_checkpoint_dataset(
            ops.ckpt_reader(prefix),
            ["words"],
            *numbers,
            shuffle=True,
            output_types=[tf.string],
            output_shapes=[None],
        )

    if batch_size < 0 or not 0 <= shard_index < num_shards:
        with pytest.raises(tf.errors.InvalidArgumentError):
            build()
    else:
        dataset = tf.data.experimental.from_variant(build(), tf.TensorSpec(None, tf.string))
        assert sum(np.size(element.numpy()) for element in dataset) == 10 // num_shards
