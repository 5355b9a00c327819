"""The vocabulary of a StringLookup, IntegerLookup or TextVectorization in a saved model."""

import collections
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._keras_files import skeleton
from tensorflow_ckpt_ops._keras_files.archive import KerasArchive, LayerWeights
from tensorflow_ckpt_ops._private.keras_loading import build_model, load_state, lookup_within
from tensorflow_ckpt_ops._private.keras_names import layers_within, to_snake_case
from tensorflow_ckpt_ops._saving.source import TableSource
from tensorflow_ckpt_ops._saving.stored_json import from_json, to_json
from tensorflow_ckpt_ops._saving.vocabulary_sources import FileTokenSource, ListedTokenSource
from tensorflow_ckpt_ops._vocabulary.numbering import Numbering

LOOKUPS = (keras.layers.StringLookup, keras.layers.IntegerLookup, keras.layers.TextVectorization)
_TEXT_VECTORIZATION = {"mask_token": "", "oov_token": "[UNK]", "num_oov_indices": 1}


@dataclass(frozen=True)
class SavedLookup:
    tokens: TableSource
    """From each token to its id."""
    numbering: Numbering
    size: int | None
    """How many ids the layer had, if it says."""


class Vocabularies(Protocol):
    """As a KerasArchive has them."""

    path: str

    def vocabulary(self, layer_path: str) -> tuple[bytes, str] | None: ...


def _in_outside_file(model: str, file: str, numbering: Numbering) -> ValueError:
    """A model's config may name any file on this machine, so only the user opens it."""
    arguments = [repr(file), f"num_oov_indices={numbering.oov_count}"]
    arguments += [f"mask_token={to_json(numbering.mask_token)!r}"]
    arguments += ['key_dtype="int64"'] * isinstance(numbering.oov_token, int)
    return ValueError(
        f"{model!r} holds no tokens of this layer, but only the path {file!r}, as Keras 3.10 and "
        f"before saved it. `ckpt.layers.VocabularyLookup({', '.join(arguments)})` gives the same "
        f"ids, and an embedding takes ckpt.Vocabulary({file!r}, first_row={numbering.reserved})."
    )


def saved_lookup(archive: Vocabularies, settings: Any, layer_path: str) -> SavedLookup | None:
    """`settings` is the layer's config. None if nothing is saved under that path."""
    settings = _TEXT_VECTORIZATION | settings
    dtype = tf.string if "encoding" in settings else tf.int64
    # In the other modes, the mask has no id.
    mask_token = settings["mask_token"] if settings["output_mode"] == "int" else None
    numbering = Numbering.like_keras(
        from_json(mask_token),
        settings["num_oov_indices"],
        oov_token=from_json(settings["oov_token"]),
        hash_integers=settings.get("oov_method") == "farmhash",
        salt=tuple(settings.get("salt") or ()),
    )
    reserved = numbering.reserved
    listed = settings["vocabulary"]
    if isinstance(listed, str):
        if archive.vocabulary(layer_path) is None:
            raise _in_outside_file(archive.path, listed, numbering)
    elif listed is not None:
        if not (isinstance(listed, list) and all(isinstance(t, str | int) for t in listed)):
            listed = keras.saving.deserialize_keras_object(listed)
        tokens = tuple(from_json(to_json(token)) for token in listed)
        special = [numbering.mask_token] * numbering.oov_row + [
            numbering.oov_token
        ] * numbering.oov_count
        tokens = tokens[reserved:] if list(tokens[:reserved]) == special else tokens
        ids = tuple(range(reserved, reserved + len(tokens)))
        return SavedLookup(ListedTokenSource(dtype, tf.int64, tokens, ids), numbering, None)
    if (found := archive.vocabulary(layer_path)) is None:
        return None
    path, member = found
    source = FileTokenSource(
        dtype, tf.int64, path, skip_lines=reserved, from_keras=True, member=member
    )
    return SavedLookup(source, numbering, settings.get("vocabulary_size"))


def _lookups_in_graph(model: Any, path: str, seen: set[Any]) -> Iterator[tuple[Any, str]]:
    """Their configs and paths. Keras names a layer's folder by its class, and counts repeats."""
    counts: collections.Counter[str] = collections.Counter()
    for layer in skeleton.layers_of(model):
        kind = to_snake_case(layer["class_name"])
        inner = f"{path}layers/{kind}" + (f"_{counts[kind]}" if counts[kind] else "")
        counts[kind] += 1
        # A shared layer is saved where it is first met.
        if (identity := layer.get("shared_object_id", inner)) in seen:
            continue
        seen.add(identity)
        if skeleton.is_stock(layer, *(lookup.__name__ for lookup in LOOKUPS)):
            yield layer["config"], inner
        yield from _lookups_in_graph(layer, f"{inner}/", seen)


def _lookups_in_model(archive: KerasArchive, keras_options: Any) -> Iterator[tuple[Any, str]]:
    """The same for every lookup layer, which takes building the model."""
    with skeleton.unallocated():
        model = build_model(archive.config(), **keras_options | {"compile": False})
    layers = [layer for layer in layers_within(model) if isinstance(layer, LOOKUPS)]
    paths: dict[int, str] = {}

    def note_path(layer: Any, weights: LayerWeights) -> None:
        paths.setdefault(id(layer), weights.path)

    tables = list({id(table): table for table in map(lookup_within, layers)}.values())
    with skeleton.intercepted(tables, note_path):
        load_state(model, LayerWeights, None, lambda _: True, skip_mismatch=None)
    for layer in layers:
        table = lookup_within(layer)
        yield table.get_config() | {"name": layer.name}, paths[id(table)]


def find_saved_lookup(path: Any, name: str, keras_options: Any) -> SavedLookup:
    if (archive := KerasArchive.at(path)) is None:
        raise ValueError(
            f"from_keras needs a .keras file or its directory, and {str(path)!r} is neither"
        )
    names: list[str] = []
    # The config alone needs none of the model's own classes.
    for lookups in (
        _lookups_in_graph(archive.config(), "", set()),
        _lookups_in_model(archive, keras_options),
    ):
        listed = list(lookups)
        names = [settings["name"] for settings, _ in listed]
        found = [item for item in listed if item[0]["name"] == name]
        if len(found) > 1:
            raise ValueError(f"{archive.path!r} has {len(found)} lookup layers named {name!r}")
        if found and (saved := saved_lookup(archive, *found[0])):
            return saved
    if name in names:
        raise ValueError(f"{archive.path!r} lacks the vocabulary of layer {name!r}")
    raise ValueError(f"{archive.path!r} has no lookup layer {name!r}; it has {sorted(names)}")
