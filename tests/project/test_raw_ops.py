"""Every op, with one argument of a valid call changed to what Python would never pass."""

import functools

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
TEXTS = [
    "",
    "m",
    "words",
    "step",
    "text",
    "literal",
    "out",
    "i.n",
    "..",
    "\t",
    "_bad name",
    "\0",
    b"\xff",
]
PAIRS = tf.data.Dataset.range(3).map(lambda n: (n, n))


def text_table():
    return ops.ckpt_table(key_dtype=tf.string, value_dtype=tf.int64)


def int64(*values):
    return [tf.constant(value, tf.int64) for value in values]


def valid_calls(prefix):
    """For each op, a function that gives new inputs and attributes that it accepts."""

    def reader():
        return ops.ckpt_reader(prefix)

    def tensor():
        return ops.ckpt_tensor(reader(), "m", dtype=tf.float32)

    def table():
        initializer = ckpt.CheckpointInitializer(prefix, "words", "m")
        return ckpt.StaticHashTable(initializer, 0).resource_handle

    def vocabulary():
        pairs = tf.lookup.KeyValueTensorInitializer(["w1", "w2"], int64([7, 3])[0])
        return ckpt.StaticHashTable(pairs, -1).resource_handle

    def embedding(opened=True):
        handle = ops.ckpt_mutable_embedding()
        if opened:
            ops.ckpt_open_embedding(
                handle, [reader()], "", "m", key_dtype=tf.int64, dim=4, rule="adam"
            )
        return handle

    @functools.cache
    def matrix_rows():
        handle = ops.ckpt_mutable_embedding()
        ops.ckpt_open_embedding(handle, [], "", "", key_dtype=tf.int64, dim=4, rows=10)
        return handle

    def delta():
        ops.ckpt_save_columns(embedding(), "delta", "", "{}", columns=[0, 1, 2], rule=4)
        return ["delta"]

    def published():
        return ops.ckpt_publish_columns(embedding(), "chain", [""], *int64([])).tops

    def delta_over_base():
        ckpt.MutableEmbedding(dim=4, optimizer="sgd").save("first")
        return [ckpt.MutableEmbedding("first", optimizer="sgd").save("second")]

    def share():
        return {"path": str(prefix), "tensor_name": "m", "begin": 2, "end": 5}

    ids = {"Tkeys": tf.int64}
    search = {"T": tf.float32, "Texclude": [], "Tallow": [], "Tbias": []}
    bags = {"ragged": 1, "Tweights": [tf.float32], "weight_dtype": tf.float32}
    floats, lines = {"dtype": tf.float32}, {"Tkeys": tf.string, "Tvalues": tf.int64}
    return {
        "BindTensor": lambda: ([ops.ckpt_unbound_tensor(**floats), reader(), "m"], {}),
        "CheckpointDataset": lambda: (
            [reader(), ["m"], *int64(2, 2, 1, 0)],
            {"output_types": [tf.float32], "output_shapes": [tf.TensorShape([None, 4])]},
        ),
        **dict.fromkeys(
            ["Close", "CopyReader", "DescribeReader", "Identify", "List", "Verify"],
            lambda: ([reader()], {}),
        ),
        **dict.fromkeys(
            ["Contains", "CountPartitions", "Describe", "IdentifyTensor"],
            lambda: ([reader(), "m"], {}),
        ),
        **dict.fromkeys(["Extract", "ExtractV2"], lambda: ([reader(), ["m"], ["n"], "out"], {})),
        "Gather": lambda: (
            [tensor(), *int64([1, 99]), 0.0],
            {**floats, "Tids": tf.int64, "Tfallback": [tf.float32]},
        ),
        "InitializeTableFromCheckpoint": lambda: (
            [text_table(), reader(), "words", tf.constant([], tf.string), ["w1"]],
            {**lines, "Tstored": tf.string},
        ),
        "InitializeTableFromDataset": lambda: (
            [
                ops.ckpt_table(key_dtype=tf.int64, value_dtype=tf.int64),
                tf.data.experimental.to_variant(PAIRS),
            ],
            {},
        ),
        "InitializeTableFromTextFile": lambda: (
            [text_table(), "text"],
            {**lines, "key_index": 0, "value_index": 1},
        ),
        "InitializeTableFromVectorFile": lambda: (
            [ops.ckpt_table(key_dtype=tf.string, value_dtype=tf.float32), "text"],
            {"Tkeys": tf.string},
        ),
        "Pack": lambda: (
            [table(), "out", [[1.0] * 4]],
            {"tables": 1, "tensors": 0, "bits": 4, "index": "l2", "Tsample": [tf.float32]},
        ),
        "InitializeTableFromVocabulary": lambda: (
            [text_table(), "text"],
            {**lines, "column": 0, "column_stop": 1, "quoted": True},
        ),
        "GroupIntoBags": lambda: (int64([1, 0, 1], 3), {}),
        "Pool": lambda: (
            [tensor(), *int64([1, 2], [0, 1, 2]), [1.0, 2.0]],
            {**floats, **bags, "combiner": "mean"},
        ),
        "TableTopK": lambda: (
            [table(), [[1.0] * 4], *int64(2)],
            {**search, "Tkeys": tf.string},
        ),
        "MatrixTopK": lambda: (
            [[[1.0] * 4] * 3, [[1.0] * 4], *int64(2)],
            {**search, "Trows": tf.float32},
        ),
        "TablePrefetch": lambda: ([table()], {}),
        "TopK": lambda: (
            [tensor(), [[1.0] * 4], *int64(2, [1], [0, 1], [1, 2]), [0.0] * 10],
            {"T": tf.float32, "Texclude": [tf.int64] * 2, "Tallow": [tf.int64]}
            | {"Tbias": [tf.float32]},
        ),
        "VocabularyTopK": lambda: (
            [tensor(), [[1.0] * 4], *int64(2), [["w1"]], [True] * 10, vocabulary()],
            {**search, "Tkeys": tf.string, "Texclude": [tf.string], "Tallow": [tf.bool]},
        ),
        "EmbeddingTopK": lambda: (
            [embedding(), [[1.0] * 4], *int64(2, [[3]])],
            {**search, "Texclude": [tf.int64], **ids},
        ),
        "EmbeddingKeys": lambda: ([embedding()], ids),
        "Pin": lambda: ([tensor(), table()], {}),
        "Replace": lambda: ([tensor(), tensor(), table(), table()], {"tensors": 1, "tables": 1}),
        "SuccessorName": lambda: ([reader(), "m"], {"role": "ids"}),
        "EmbeddingApply": lambda: (
            [embedding(), *int64([1, 1]), [[1.0] * 4], *int64([0, 0]), [1.0, 2.0], 0.1],
            ids,
        ),
        "EmbeddingAssign": lambda: ([embedding(), *int64([1]), [[1.0] * 4]], ids),
        "EmbeddingAdmit": lambda: ([embedding(), *int64([1, 99])], ids),
        "PublishColumns": lambda: ([embedding(), "out", [""], *int64([1])], {"columns": [0, 1]}),
        "AdoptColumns": lambda: (
            [embedding(), published(), *int64([1, 0, 0, 7], 3, [5, 1])],
            {"warms_up": True},
        ),
        "Stats": lambda: ([embedding()], {}),
        "EmbeddingCounts": lambda: ([embedding()], {}),
        "EmbeddingLookup": lambda: ([embedding(), *int64([1, 99])], {**ids, "dim": 4}),
        "EmbeddingRemove": lambda: ([embedding(), *int64([1, 99])], ids),
        "EmbeddingRestore": lambda: ([embedding(), delta(), [""]], {}),
        "EmbeddingSave": lambda: ([embedding(), "out", [""] * 5, "{}"], {}),
        "EmbeddingStep": lambda: (
            [embedding(), *int64([1, 1]), [[1.0] * 4], *int64([0, 0]), [1.0, 2.0], 0.1, *int64(3)],
            {**ids, "rule": "adam", "slots": [1, 2]},
        ),
        "EmbeddingSetColumn": lambda: (
            [matrix_rows(), reader(), "", "m"],
            {"bases": 1, "column": 1},
        ),
        "EmbeddingCopy": lambda: ([embedding(), embedding()], {}),
        "EmbeddingDescribe": lambda: ([embedding()], {}),
        "EmbeddingTouchedKeys": lambda: ([embedding()], ids),
        "SaveColumns": lambda: ([matrix_rows(), "out", "", "{}"], {}),
        "RestoreColumns": lambda: ([embedding(), delta(), "", [""]], {}),
        "ClearKeptBases": lambda: (["out"], {}),
        "WrapIds": lambda: ([matrix_rows(), *int64([1, -1])], {"Tids": tf.int64}),
        "Track": lambda: (
            [[1.0], [2.0], *int64([1]), [1.0]],
            {**ids, "T": tf.float32, "Tanchor": tf.float32, "Tbags": [tf.float32], "table": 1},
        ),
        "ListGradients": lambda: ([*int64([1]), [[1.0] * 4]], {**ids, "T": tf.float32}),
        "UnlistGradients": lambda: (
            [ops.ckpt_list_gradients(*int64([1]), [[1.0] * 4])],
            {**ids, "T": tf.float32, "dim": 4},
        ),
        "DescribeDelta": lambda: (delta(), {}),
        "OpenBase": lambda: (delta_over_base(), {}),
        "MutableEmbedding": lambda: ([], {}),
        "OpenEmbedding": lambda: (
            [embedding(False), reader(), "words", "m"],
            {"bases": 1, "key_dtype": tf.string, "dim": 4},
        ),
        "PoolVectors": lambda: (
            [[[1.0], [2.0]], *int64([1, -1], [0, 1, 2]), [1.0, 2.0]],
            bags,
        ),
        "StoredSource": lambda: ([table()], {"is_table": True}),
        "Prefetch": lambda: ([tensor(), *int64([1])], {"N": 1}),
        "Read": lambda: ([tensor()], floats),
        "ReadTextLiteral": lambda: (["literal"], floats),
        "Reader": lambda: ([prefix], {}),
        "RecordReader": lambda: ([], {}),
        "SaveTable": lambda: ([table(), "out"], {}),
        **dict.fromkeys(["SaveTensor", "StreamTextLiteral"], lambda: ([tensor(), "out"], floats)),
        **dict.fromkeys(["Shape", "VerifyTensor", "Version"], lambda: ([tensor()], {})),
        "Slice": lambda: ([tensor(), *int64([0, 9, 2, 1])], {**floats, "kinds": "si"}),
        "ShareRows": lambda: (int64([2, 4]), share()),
        "ShareTopK": lambda: (
            [
                *int64([2, 0, tf.float32.as_datatype_enum, 1]),
                1.0,
                *(np.ones(count, "f").tobytes() for count in (4, 3)),
                *int64([2, 3], [3], [0, 1]),
            ],
            share(),
        ),
        "Table": lambda: ([], {"key_dtype": tf.string, "value_dtype": tf.int64}),
        "TableFind": lambda: ([table(), ["w1", "x"], 0.0], {**lines, "Tvalues": tf.float32}),
        "Tensor": lambda: ([reader(), "m"], floats),
        "UnboundTensor": lambda: ([], floats),
        "WriteTextLiteral": lambda: (["out", [[1.0, 2.0]]], floats),
    }


def other_scalars(prefix):
    """Values of each dtype that an input could be given by mistake."""
    reader, closed = ckpt.CheckpointReader(prefix), ckpt.CheckpointReader(prefix)
    closed_tensor = closed["m"]
    closed.close()
    handles = [
        *(reader[name].handle for name in reader),
        ckpt.CheckpointReader(prefix).handle,
        closed.handle,
        closed_tensor.handle,
        ckpt.StaticHashTable(ckpt.CheckpointInitializer(reader, "words", "m"), 0).resource_handle,
        *(ops.ckpt_table(key_dtype=key, value_dtype=tf.int64) for key in (tf.string, tf.int64)),
        *(
            tf.raw_ops.AnonymousHashTable(key_dtype=key, value_dtype=tf.int64)
            for key in (tf.string, tf.int64)
        ),
        tf.raw_ops.AnonymousMutableHashTable(key_dtype=tf.int64, value_dtype=tf.int64),
        ops.ckpt_unbound_tensor(dtype=tf.float32),
        ops.ckpt_record_reader(),
        ops.ckpt_mutable_embedding(),
        ckpt.MutableEmbedding(optimizer="sgd", dim=2, key_dtype=tf.string)._store.handles[0],
        tf.Variable(1.0).handle,
    ]
    datasets = [
        PAIRS.batch(2),
        PAIRS.repeat(),
        tf.data.Dataset.range(2),
        PAIRS.map(lambda a, b: (1.0, b)),
    ]
    return {
        tf.string: [tf.constant(text) for text in TEXTS],
        tf.int64: int64(*NUMBERS),
        tf.int32: [tf.constant(number) for number in (0, -1, 2**31 - 1)],
        tf.resource: handles,
        tf.variant: [*map(tf.data.experimental.to_variant, datasets), tf.raw_ops.OptionalNone()],
        tf.float32: [tf.constant(np.nan)],
        tf.float16: [tf.constant(1, tf.float16)],
        tf.bfloat16: [tf.constant(1, tf.bfloat16)],
        tf.float64: [tf.constant(np.inf, tf.float64)],
        tf.bool: [tf.constant(True)],
        tf.complex64: [tf.constant(1j, tf.complex64)],
        tf.qint8: [tf.bitcast(np.int8(1), tf.qint8)],
    }


def other_inputs(valid, scalars):
    """The input with other values, with one element changed, and in other shapes."""
    yield from scalars[valid.dtype]
    flat = tf.reshape(valid, [-1])
    yield flat
    if valid.dtype == tf.resource:
        return
    for scalar in scalars[valid.dtype]:
        yield tf.reshape(scalar, [1])
        for at in range(len(flat) if valid.shape.rank else 0):
            yield tf.reshape(tf.concat([flat[:at], [scalar], flat[at + 1 :]], 0), valid.shape)
    yield from (tf.reshape(flat[:0], shape) for shape in ([0], [0, 2**40]))
    yield from (tf.stack([valid] * count) for count in (2, 3))


def other_attributes(attribute, counts):
    allowed = attribute.allowed_values.list
    kind = attribute.type.removeprefix("list(").removesuffix(")")
    choices = {
        "type": [tf.as_dtype(number) for number in allowed.type] or TYPES,
        "string": [*allowed.s, *TEXTS, "s", "ss", "iii", "." * 300, "n" * 300],
        "int": [0, 2] if attribute.name in counts else NUMBERS,
        "bool": [False, True],
        "float": [0.0, -1.0, np.nan, np.inf],
        "shape": [tf.TensorShape(shape) for shape in SHAPES],
    }[kind]
    if attribute.type.startswith("list"):
        return [[], *([choice] * count for choice in choices for count in (1, 2))]
    return choices


def changed_calls(op, valid, scalars):
    """Calls that differ from a valid one in one input or attribute. A type changes its inputs."""
    for position, tensor in enumerate(valid()[0]):
        for other in other_inputs(tf.convert_to_tensor(tensor), scalars):
            inputs, attributes = valid()
            yield [*inputs[:position], other, *inputs[position + 1 :]], attributes
    for attribute in op.attr:
        for value in other_attributes(attribute, {arg.number_attr for arg in op.input_arg}):
            inputs, attributes = valid()
            changed = []
            for argument in op.input_arg:
                listed = len(attributes.get(argument.type_list_attr, [None]))
                given = [inputs.pop(0) for _ in range(attributes.get(argument.number_attr, listed))]
                if attribute.name == argument.type_attr:
                    given = scalars[value][:1] * len(given)
                elif attribute.name == argument.type_list_attr:
                    given = [scalars[dtype][0] for dtype in value]
                elif attribute.name == argument.number_attr:
                    given = (given or scalars[tf.as_dtype(argument.type or tf.float32)][:1]) * value
                changed += given
            yield changed, {**attributes, attribute.name: value}


def call(op, inputs, attributes):
    flat = tf.nest.map_structure(
        lambda value: value.as_datatype_enum if isinstance(value, tf.DType) else value,
        tuple(item for pair in attributes.items() for item in pair),
    )
    tensors = [tf.convert_to_tensor(value) for value in inputs]
    results = quick_execute(op.name.encode(), len(op.output_arg), tensors, flat, context())
    if op.name == "Ckpt>CheckpointDataset":
        specs = tuple(map(tf.TensorSpec, attributes["output_shapes"], attributes["output_types"]))
        list(tf.data.experimental.from_variant(results[0], specs))


@pytest.mark.parametrize("op", op_definitions().op, ids=lambda op: op.name)
def test_nothing_aborts(op, prefix, matrix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text").write_text("1\t2\n3\t4\n")
    ckpt.write_text_literal("literal", [1.0])
    valid = valid_calls(prefix)[op.name.removeprefix("Ckpt>")]
    call(op, *valid())
    accepted, codes = 0, set()
    for inputs, attributes in changed_calls(op, valid, other_scalars(prefix)):
        try:
            call(op, inputs, attributes)
            accepted += 1
        except tf.errors.OpError as error:
            codes.add(error.error_code)
        except UnicodeDecodeError:
            # TensorFlow itself refused an attribute, and quoted its bytes.
            assert b"\xff" in [value for value in attributes.values() if isinstance(value, bytes)]
    assert accepted > 0 or op.name in ("Ckpt>DescribeDelta", "Ckpt>OpenBase")
    assert codes or not op.input_arg or op.name in ("Ckpt>Track", "Ckpt>ListGradients")
    assert not codes & {tf.errors.OUT_OF_RANGE, tf.errors.INTERNAL}
    assert_same(ckpt.CheckpointReader(prefix).read("m"), matrix)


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
