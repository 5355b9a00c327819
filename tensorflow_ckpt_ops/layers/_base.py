"""What both layers share: opening their data, their config, and saving."""

import copy
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import tensorflow as tf

from tensorflow_ckpt_ops._private.keras_names import in_safe_mode
from tensorflow_ckpt_ops._reading.reader import CheckpointReader
from tensorflow_ckpt_ops._runtime.graphs import path_argument
from tensorflow_ckpt_ops._saving.identity import Identity
from tensorflow_ckpt_ops._saving.stored_json import (
    FORMAT_VERSION,
    Json,
    check_format,
    from_json,
    to_json,
)
from tensorflow_ckpt_ops._serving.reloading import counts_failures
from tensorflow_ckpt_ops.layers._data import LayerData
from tensorflow_ckpt_ops.layers._identity import DataIdentity
from tensorflow_ckpt_ops.layers._keyed import KeyedLayer
from tensorflow_ckpt_ops.layers._saved import SavedLayer
from tensorflow_ckpt_ops.layers._source import LayerSource

_NOT_ABOUT_DATA = ("combiner", "copy_on_save", "mask_zero")

# What the layers of this process serve, so that a clone needs no source that may be gone.
_LIVE: "weakref.WeakValueDictionary[tuple[str, bool], LayerData]" = weakref.WeakValueDictionary()


def source_path(source: Any) -> str:
    """How a config names a path or an open reader."""
    path = source._files().path if isinstance(source, CheckpointReader) else path_argument(source)
    return str(to_json(path))


@dataclass(eq=False)
class _State:
    """Plain attributes, which Keras would otherwise wrap, track and try to save."""

    arguments: Json
    source: LayerSource | None = None
    data: LayerData | None = None
    from_config: bool = False
    untrusted: bool = False
    """Whether the source came from a config in safe mode, so that no error may quote its files."""

    saved: Callable[[], SavedLayer | None] = lambda: None

    def identity(self) -> Identity:
        source = self.data.source if self.data else self.source
        return source.identity if source else Identity()


def _describes(stored: Json | None, arguments: Json) -> bool:
    """A config whose arguments were edited no longer describes what `stored` does."""
    if stored is None:
        return False
    check_format(stored)
    return bool(stored["opened_with"].items() <= arguments.items())


def _unsafe(name: Any) -> ValueError:
    return ValueError(
        f"the config of layer {name!r} names a file on this machine without its fingerprint. "
        "If you trust the model, load it with safe_mode=False."
    )


class StoredLayer(KeyedLayer):
    """A layer without weights, whose data lives in files."""

    def __init__(
        self, arguments: dict[str, Any], stored: dict[str, Any] | None = None, **kwargs: Any
    ) -> None:
        """`arguments` are the subclass's own, as JSON. `stored` comes only from a config."""
        super().__init__(**kwargs)
        self._state = state = _State(arguments)
        self._data_identity = DataIdentity(self.name, state.identity)
        if stored is None or not _describes(stored, arguments):
            if stored is not None and in_safe_mode():
                raise _unsafe(self.name)
            return
        state.source = LayerSource.parse(stored["sources"], stored["facts"])
        state.from_config, state.untrusted = True, bool(in_safe_mode())
        # A model that is being loaded checks its references. Its copies are about to arrive.
        if not self._by_reference or in_safe_mode() is None:
            state.data = _LIVE.get((self._source.lineage, self._by_reference))
        if self._by_reference:
            self._data()

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        stored = config.get("stored")
        if in_safe_mode() and not (
            stored is not None and LayerSource.parse(stored["sources"], stored["facts"]).is_pinned
        ):
            raise _unsafe(config.get("name"))
        layer: Self = super().from_config(config)
        return layer

    @property
    def _by_reference(self) -> bool:
        return not self._state.arguments["copy_on_save"]

    @property
    def _source(self) -> LayerSource:
        source = self._state.data.source if self._state.data else self._state.source
        assert source is not None
        return source

    def _serve(self, data: LayerData) -> None:
        self._state.data, self._state.source = data, data.source

    def _data(self) -> LayerData:
        if self._state.data is None:
            try:
                self._serve(LayerData.open(self._source, self._by_reference))
            except tf.errors.OpError as error:
                raise self._cannot_reopen(error) from None
        assert self._state.data is not None
        return self._state.data

    def _given_up(self) -> LayerData:
        """For a passing layer, which lives until a garbage collection and must hold no files."""
        data, self._state.data, self._state.source = self._data(), None, None
        return data

    def prefetch(self) -> None:
        """Starts loading the layer's files into the page cache."""
        for part in (self._data().table, self._data().rows):
            if part is not None:
                part.prefetch()

    @counts_failures
    def _reload(self, open_fresh: Callable[[], tuple[LayerData, LayerSource]]) -> None:
        """`open_fresh` gives the parts to replace, and the source of the result."""
        if not tf.executing_eagerly():
            raise ValueError("a layer's reload runs eagerly; traced functions see its result")
        data, (fresh, source) = self._data(), open_fresh()
        source = data.source.succeeded_by(source, self._state.arguments.get("mask_zero", False))
        old = data.source.lineage, self._by_reference
        data.switch_to(fresh, source)
        _LIVE.pop(old, None)

    def _cannot_reopen(self, error: Any) -> Any:
        kind, reason = type(error), error.message
        gone = isinstance(error, tf.errors.NotFoundError)
        if self._state.untrusted:
            parts = self._source.sources_json().values()
            paths = " or ".join(sorted({repr(part["path"]) for part in parts if "path" in part}))
            kind = tf.errors.NotFoundError if gone else tf.errors.FailedPreconditionError
            reason = f"No such file: {paths}" if gone else f"{paths} is different from its source"
        elif not (gone or isinstance(error, tf.errors.FailedPreconditionError)):
            return error
        return kind(
            None,
            None,
            f"layer {self.name!r} did not get its data from a saved model, "
            f"and its source is gone or different: {reason}",
        )

    def _input_dtype(self) -> tf.DType | None:
        return self._source.input_dtype if hasattr(self, "_state") else None

    def get_config(self) -> dict[str, Any]:
        if self._state.data is not None:
            _LIVE[self._source.lineage, self._by_reference] = self._state.data
        return {**super().get_config(), **self._own_config()}

    def _own_config(self) -> Json:
        stored = {
            "format": FORMAT_VERSION,
            "opened_with": {
                k: v for k, v in self._state.arguments.items() if k not in _NOT_ABOUT_DATA
            },
            "facts": self._source.facts_json(),
            "sources": self._source.sources_json(),
        }
        return copy.deepcopy({**self._state.arguments, "stored": stored})

    def _has_assets(self) -> bool:
        return not self._by_reference

    def _files_left_out(self, with_assets: bool) -> list[bytes]:
        if with_assets and self._has_assets():
            return []
        parts = self._source.sources_json().values()
        return [from_json(part["path"]) for part in parts if "path" in part]

    def save_assets(self, dir_path: str) -> None:
        if not self._by_reference:
            self._data().save(dir_path)

    def load_assets(self, dir_path: str | None) -> None:
        if not self._by_reference:
            self._serve(LayerData.load(self._source, dir_path, self._state.from_config))

    def _saved_children(self, cache: Any) -> dict[str, Any]:
        parts = self._data().parts()
        if (saved := self._state.saved()) is None:
            self._state.saved = weakref.ref(saved := SavedLayer(self, parts))
        saved.parts = parts
        return {"reload": saved} | {f"_ckpt_{name}": part for name, part in parts.items()}
