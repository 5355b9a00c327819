"""load_model: Keras's own, with large embeddings left on disk."""

import functools
import os
import warnings
from collections.abc import Iterable
from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._keras_files import skeleton
from tensorflow_ckpt_ops._keras_files.archive import KerasArchive, LayerWeights
from tensorflow_ckpt_ops._keras_files.lookups import LOOKUPS, saved_lookup
from tensorflow_ckpt_ops._keras_files.trainable import apply_trainable, first_optimizer
from tensorflow_ckpt_ops._private.keras_loading import load_state, lookup_within
from tensorflow_ckpt_ops._private.keras_names import layers_within
from tensorflow_ckpt_ops._reading.reader import CheckpointReader
from tensorflow_ckpt_ops._tables.table import StaticHashTable
from tensorflow_ckpt_ops._training.tap import ANCHOR_SHAPE
from tensorflow_ckpt_ops._vocabulary.vocabulary import Vocabulary
from tensorflow_ckpt_ops.layers import _loaded, _loaded_trainable
from tensorflow_ckpt_ops.layers._keyed import KeyedLayer
from tfckpt._drafts import ScratchDirectory

_LARGE_BYTES = 16 << 20
_WHAT_STAYS = (
    "Only Keras's own Embedding and lookup layers can, in a Functional or Sequential model of a "
    ".keras file, and not with LoRA, quantization or tf_idf."
)


def _chosen_lookups(model: Any, names: set[str] | None) -> list[Any]:
    """Those that are named or lie in a named FeatureSpace, or else all."""
    owners = [
        layer
        for layer in layers_within(model)
        if names is None
        or (layer.name in names and isinstance(layer, (*LOOKUPS, keras.utils.FeatureSpace)))
    ]
    found = {id(layer): layer for owner in owners for layer in layers_within(owner)}
    return [
        layer
        for layer in found.values()
        if type(layer) in LOOKUPS[:2] and layer.output_mode != "tf_idf"
    ]


def _report_the_rest(model: Any, names: set[str] | None, kept: list[Any]) -> None:
    layers, kept_ids = layers_within(model), set(map(id, kept))
    if unknown := (names or set()) - {layer.name for layer in layers}:
        candidates = [x.name for x in layers if isinstance(x, (keras.layers.Embedding, *LOOKUPS))]
        known = sorted({*candidates, *(layer.name for layer in kept)})
        raise ValueError(
            f"on_disk names {sorted(unknown)}, which the model lacks; "
            f"its embeddings and lookups are {known}"
        )
    for layer in layers:
        if (
            isinstance(layer, KeyedLayer)
            or id(lookup_within(layer)) in kept_ids
            or (kept and isinstance(layer, keras.utils.FeatureSpace))
        ):
            continue
        if names is not None and layer.name in names:
            raise ValueError(f"layer {layer.name!r} cannot stay on disk. {_WHAT_STAYS}")
        if names is None and isinstance(layer, keras.layers.Embedding):
            size = skeleton.embedding_bytes({**vars(layer), "dtype": layer.variable_dtype})
            if size >= _LARGE_BYTES:
                message = (
                    f"layer {layer.name!r} cannot stay on disk, so it is in memory. {_WHAT_STAYS}"
                )
                warnings.warn(message, stacklevel=4)


def _give_table(archive: KerasArchive, layer: Any, layer_path: str) -> None:
    """The layer stays Keras's own, and so gives the same outputs, but looks up in our table."""
    saved = saved_lookup(archive, layer.get_config(), layer_path)
    if saved is None:
        raise ValueError(f"{archive.path!r} lacks the vocabulary of layer {layer.name!r}")
    vocabulary = Vocabulary._of(saved.tokens, saved.numbering, saved.size or 0)
    default = layer.lookup_table.default_value
    table, pinned = StaticHashTable._from_source(vocabulary._table_source(layer.invert), default)
    vocabulary._rows(table, pinned, invert=True)
    layer.lookup_table = table


def _optimizer_state(
    model: Any, path: str, arrays: dict[str, Any], on_disk: set[Any]
) -> dict[str, Any]:
    """The saved state without that of the rows on disk. Our layers' own weights start anew."""
    saved = [arrays[name] for name in sorted(arrays, key=int) if arrays[name].shape not in on_disk]
    optimizer = functools.reduce(
        lambda owner, name: getattr(owner, name, None), path.split("/"), model
    )
    for position, variable in enumerate(getattr(optimizer, "variables", [])):
        if variable.shape == ANCHOR_SHAPE and "anchor" in variable.name:
            saved.insert(position, variable.numpy())
    return {str(position): array for position, array in enumerate(saved)}


def _load(
    archive: KerasArchive,
    reader: CheckpointReader,
    model: Any,
    embeddings: list[Any],
    lookups: list[Any],
) -> None:
    groups = archive.weights(reader._verifies)
    # One checksum covers all weights. Within Keras's walk, it would fail as a mismatch of each.
    if stored := [array for group in groups.values() for array in group.values() if array.shape]:
        reader[max(stored, key=lambda array: array.nbytes).name][:1]
    on_disk = {(layer.input_dim, layer.output_dim) for layer in embeddings}
    # A listed vocabulary is in the config, so Keras has loaded it already.
    adapted = [layer for layer in lookups if layer.input_vocabulary is None]
    paths: dict[int, str] = {}

    def weights(path: str) -> LayerWeights:
        arrays = groups.get(path, {})
        if path.partition("/")[0] == "optimizer" and all(map(str.isdigit, arrays)):
            arrays = _optimizer_state(model, path, arrays, on_disk)
        return LayerWeights(path, arrays)

    def give_table(layer: Any, saved: LayerWeights) -> None:
        if id(layer) not in paths:
            paths[id(layer)] = saved.path
            _give_table(archive, layer, saved.path)

    with ScratchDirectory() as scratch, skeleton.intercepted(adapted, give_table):
        root = archive.unpack_assets(scratch)

        def assets(path: str) -> str | None:
            if not any(f"{path}/".startswith(f"{taken}/") for taken in paths.values()):
                archive.unpack_vocabulary(path, scratch)
            folder = os.path.join(root, path)
            return folder if tf.io.gfile.exists(folder) else None

        def has_path(path: str) -> bool:
            return any(
                f"{group}/".startswith(f"{path}/") for group in groups
            ) or archive.has_assets(path)

        load_state(model, weights, assets if archive.has_assets() else None, has_path)


def load_model(
    path: Any,
    on_disk: str | Iterable[str] | None = None,
    *,
    trainable: Any = False,
    verify: bool = True,
    **keras_options: Any,
) -> keras.Model:
    """`keras.models.load_model`, except that large embeddings stay on disk and are never allocated.

    Names, outputs and masks are the same. Lookup layers get our compact table, straight from the
    file.

    Args:
        path: A `.keras` file, or its directory.
        on_disk: The names of Embedding, lookup or FeatureSpace layers. By default, every Embedding
            of 16 MiB or more, and with those the lookup layers.
        trainable: By default the embeddings on disk are frozen. True makes them TrainableEmbeddings
            that follow the model's optimizer, and a Keras optimizer gives them that one instead.
        verify: Whether to check the weights against the file's checksum, in one pass whose result
            is remembered.
        keras_options: `custom_objects`, `compile` and `safe_mode`.
    """
    names = None if on_disk is None else {on_disk} if isinstance(on_disk, str) else set(on_disk)
    # The parts of a model are opened in turn, and a save may land between two of them.
    for _ in range(5):
        archive = KerasArchive.at(path)
        version = archive and archive.version()
        model = _load_model(path, archive, names, trainable, verify, keras_options)
        if version == ((now := KerasArchive.at(path)) and now.version()):
            return model
    raise tf.errors.AbortedError(None, None, f"{path!r} keeps changing while it is loaded")


def _load_model(
    path: Any,
    archive: KerasArchive | None,
    names: set[str] | None,
    trainable: Any,
    verify: bool,
    keras_options: dict[str, Any],
) -> keras.Model:
    config: Any = archive and archive.config()
    chosen = [
        layer
        for layer in skeleton.plain_embeddings(config)
        if (
            skeleton.embedding_bytes(layer["config"]) >= _LARGE_BYTES
            if names is None
            else layer["config"]["name"] in names
        )
    ]
    if archive is None or not (chosen or names):
        model = keras.models.load_model(path, **keras_options)
        _report_the_rest(model, names, [])
        apply_trainable(model, trainable, [])
        return model
    stand_in = _loaded_trainable.Embedding if trainable else _loaded.Embedding
    compile_config = config.get("compile_config")
    reader = CheckpointReader(archive.weights_path, verify)
    model = skeleton.build_skeleton(config, chosen, stand_in, **keras_options)
    embeddings = [layer for layer in layers_within(model) if isinstance(layer, stand_in)]
    lookups = _chosen_lookups(model, names)
    _report_the_rest(model, names, embeddings + lookups)
    _load(archive, reader, model, embeddings, lookups)
    for layer in embeddings:
        layer.become_loaded(reader, archive, first_optimizer(model, trainable, compile_config))
    apply_trainable(model, trainable, embeddings)
    return model
