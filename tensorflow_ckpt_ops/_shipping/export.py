"""export_stock: a SavedModel that any TensorFlow runtime can load."""

import os
from typing import Any

import keras
import tensorflow as tf

import tfckpt
from tensorflow_ckpt_ops._private.exporting import captured_resources, export_signature
from tensorflow_ckpt_ops._reading.tensor import CheckpointTensor
from tensorflow_ckpt_ops._runtime.graphs import Path, path_argument
from tensorflow_ckpt_ops._runtime.lowering import lowered_by
from tensorflow_ckpt_ops._saving import gate
from tensorflow_ckpt_ops._saving.files import SUFFIXES
from tensorflow_ckpt_ops._shipping.stock_ops import StockOps
from tensorflow_ckpt_ops._shipping.stored import stream
from tfckpt._drafts import commit_to

# What an earlier export may have written, under names that the next one does not reuse.
_HEX = b"[0-9a-f]" * 32
_OBSOLETE = [
    b"fingerprint.pb",
    b"saved_model.pbtxt",
    b"variables/variables.data-?????-of-?????",
    b"assets.extra/rows_" + _HEX,
    *(
        b"assets/" + kind + _HEX + end.encode()
        for kind in (b"keys_", b"ckpt_")
        for end in SUFFIXES.values()
    ),
]


def _refuse_our_ops(serialized: bytes) -> None:
    if b"Ckpt>" in serialized:
        raise ValueError(
            "the model holds our ops where export_stock cannot replace them: in a tf.function that "
            "was traced before, or in the initializer of a stock table"
        )


def _save_graph(
    model: keras.Model, directory: str, signature: Any, stock: StockOps
) -> dict[str, CheckpointTensor]:
    """Returns the tensors that belong in its checkpoint, by key."""
    root, tensors = tf.Module(), {}

    def serve(*args: Any) -> Any:
        # Saving traces this again.
        with lowered_by(stock):
            return model(*args)

    root.serve = tf.function(serve, input_signature=signature, autograph=False)
    traced = root.serve.get_concrete_function()
    _refuse_our_ops(traced.graph.as_graph_def().SerializeToString())
    for number, (holder, tensor) in enumerate(stock.loaded):
        setattr(root, f"table_{number}", holder.rows)
        tensors[f"table_{number}/.ATTRIBUTES/VARIABLE_VALUE"] = tensor
    root.weights, root.resources = list(traced.variables), captured_resources(traced)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(root, directory, {"serve": traced, "serving_default": traced}, options)
    _refuse_our_ops(tf.io.read_file(f"{directory}/saved_model.pb").numpy())
    return tensors


def _fill_variables(directory: str, tensors: dict[str, CheckpointTensor]) -> None:
    """Streams each tensor into a checkpoint of its own, and makes those the shards of one."""
    parts = [f"{directory}/parts/{number}" for number in range(len(tensors) + 1)]
    with tfckpt.open(f"{directory}/variables") as saved, tfckpt.create(parts[0]) as out:
        for key, array in saved.items():
            if key not in tensors:
                out.write(key, array.shape, array.dtype_name, array.blocks())
    for prefix, (key, tensor) in zip(parts[1:], tensors.items(), strict=True):
        stream(tensor, prefix, key)
    tf.io.gfile.rmtree(f"{directory}/variables")
    tf.raw_ops.MergeV2Checkpoints(
        checkpoint_prefixes=parts, destination_prefix=f"{directory}/variables/variables"
    )
    # It describes the empty variables.
    tf.io.gfile.remove(f"{directory}/fingerprint.pb")


def export_stock(
    model: keras.Model, directory: Path, *, input_signature: Any = None, mapped_at: Any = None
) -> None:
    """Writes a SavedModel of stock ops only, with a `serve` function and signature.

    Each table is streamed in bounded memory. The server holds vocabularies in memory, as stock
    tables, and quantized rows as float32.

    Args:
        model: A Keras model, with any of this package's layers.
        directory: Where it goes. An earlier SavedModel there is replaced once the new one is whole.
            Other files there stay.
        input_signature: As for `model.export`.
        mapped_at: The absolute path where `directory` will be deployed. The server then maps the
            rows from there instead of loading them.
    """
    if mapped_at is not None and not os.path.isabs(mapped_at := os.fsdecode(mapped_at)):
        raise ValueError(f"mapped_at must be an absolute path on the server; got {mapped_at!r}")
    with commit_to(os.fsdecode(path_argument(directory))) as commit:
        new, stock = commit.files, StockOps(commit.files, commit.scratch, mapped_at)
        with gate.saving():
            if tensors := _save_graph(model, new, export_signature(model, input_signature), stock):
                _fill_variables(new, tensors)
        commit.finish(b"saved_model.pb", _OBSOLETE)
