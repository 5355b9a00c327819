"""Gives Keras's lookup layers our compact table, straight from a saved model's file."""

import contextlib
from collections.abc import Iterator
from typing import Any

from tensorflow_ckpt_ops._keras_files import skeleton
from tensorflow_ckpt_ops._keras_files.archive import LayerWeights
from tensorflow_ckpt_ops._keras_files.lookups import LOOKUPS, Vocabularies, saved_lookup
from tensorflow_ckpt_ops._private.keras_loading import note_vocabulary_size
from tensorflow_ckpt_ops._private.keras_names import layers_within
from tensorflow_ckpt_ops._tables.table import StaticHashTable
from tensorflow_ckpt_ops._vocabulary.vocabulary import Vocabulary


def _give_table(archive: Vocabularies, layer: Any, layer_path: str) -> None:
    """The layer stays Keras's own, and so gives the same outputs, but looks up in our table."""
    # The code of a subclassed model may have given the layer its first vocabulary again.
    is_filled = layer.input_vocabulary is not None or layer.lookup_table.size() > 0
    stale = {"vocabulary_size": None} if is_filled else {}
    layer.input_vocabulary = None
    saved = saved_lookup(archive, layer.get_config() | stale, layer_path)
    if saved is None:
        raise ValueError(f"{archive.path!r} lacks the vocabulary of layer {layer.name!r}")
    vocabulary = Vocabulary._of(saved.tokens, saved.numbering, saved.size or 0)
    default = layer.lookup_table.default_value
    table, pinned = StaticHashTable._from_source(vocabulary._table_source(layer.invert), default)
    vocabulary._rows(table, pinned, invert=True)
    layer.lookup_table = table
    note_vocabulary_size(layer)


@contextlib.contextmanager
def given_tables(archive: Vocabularies, model: Any, chosen: list[Any]) -> Iterator[set[str]]:
    """While the model is loaded. Gives the paths of the layers that need no file from Keras."""
    lookups = [
        layer
        for layer in layers_within(model)
        if type(layer) in LOOKUPS[:2]
        and layer.output_mode != "tf_idf"
        and (layer.input_vocabulary is not None or any(layer is each for each in chosen))
    ]
    paths: dict[int, str] = {}
    with skeleton.intercepted(lookups, lambda layer, saved: note(layer, saved)):
        taken: set[str] = set()

        def note(layer: Any, saved: LayerWeights) -> None:
            taken.add(paths.setdefault(id(layer), saved.path))

        yield taken
    # Keras would visit a layer again after it had failed, and then forget the failure.
    for layer in lookups:
        # A listed vocabulary is saved as a file once add_tokens has made it longer.
        if id(layer) in paths and (
            layer.input_vocabulary is None or archive.vocabulary(paths[id(layer)])
        ):
            _give_table(archive, layer, paths[id(layer)])
