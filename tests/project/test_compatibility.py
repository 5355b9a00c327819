"""Programs and files from earlier releases keep working."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

import tensorflow_ckpt_ops as ckpt
from released import write_stored
from support.compatibility import RELEASED, OpList, op_definitions, signatures
from support.values import assert_same

RECORD = "record it with `python -m support.compatibility` in tests/"


def test_ops_only_gain_attributes_with_defaults():
    released = {
        op.name: op for op in text_format.Parse((RELEASED / "ops.pbtxt").read_text(), OpList()).op
    }
    current = {op.name: op for op in op_definitions().op}
    assert released.keys() == current.keys(), f"an op is gone, or is new: {RECORD}"
    for name, old in released.items():
        new = current[name]
        for argument in new.output_arg:
            argument.ClearField("experimental_full_type")
        assert (new.input_arg, new.output_arg, new.is_stateful) == (
            old.input_arg,
            old.output_arg,
            old.is_stateful,
        ), name
        assert all(attribute in new.attr for attribute in old.attr), name
        assert all(
            attribute in old.attr or attribute.HasField("default_value") for attribute in new.attr
        ), name


def test_functions_only_gain_optional_arguments():
    released, current = json.loads((RELEASED / "signatures.json").read_text()), signatures()
    assert released.keys() == current.keys(), f"a name is gone, or is new: {RECORD}"
    for name, old in released.items():
        new = current[name]
        positional = [p for p in old if " = " not in p and not p.startswith("*")]
        assert new[: len(positional)] == positional, name
        assert set(old) <= set(new), name
        assert all("=" in p or p.startswith("*") for p in set(new) - set(old)), name


@pytest.fixture(params=sorted(RELEASED.glob("format_*")), ids=lambda path: path.name)
def stored(request):
    write_stored.write_sources()
    return request.param


@pytest.mark.parametrize("name", ["copied", "referenced"])
def test_models(stored, name):
    tokens, exported = tf.constant([["a", "c", "z"]]), tf.saved_model.load(stored / name)
    for by_id, by_token in (
        keras.models.load_model(stored / f"{name}.keras")(tokens),
        exported.serve(tokens),
    ):
        assert_same(by_id, np.float32([[12, 15, 18]]))
        assert_same(by_token, np.float32([[3, 3.5, 4]]))


def test_iterators(stored):
    state = write_stored.iterators()
    state.read(str(stored / "iterators")).assert_consumed()
    assert b"".join(word.numpy() for word in state.ordered) == b"defghabcdefgh"
    assert (
        b"".join(word.numpy() for word in state.shuffled)
        == (stored / "shuffled_rest.txt").read_bytes()
    )


def test_reader_state_and_literal(stored):
    reader = ckpt.CheckpointRecordReader("m")
    reader.restore_state((stored / "reader_state").read_bytes())
    keys, _ = reader.read_up_to(tf.queue.FIFOQueue(1, tf.string), 9)
    assert [key[-3:] for key in keys.numpy()] == [b"m:3", b"m:4", b"m:5", b"m:6", b"m:7"]
    assert_same(
        ckpt.read_text_literal(stored / "literal.txt", tf.float32), np.float32([[1 / 3, -np.inf]])
    )
