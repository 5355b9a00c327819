"""What both layers share: opening their data, their config, and saving."""

import copy
import weakref
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._private.keras_names import is_guess, take_inputs_as_given
from tensorflow_ckpt_ops._private.trackable import SavesChildren
from tensorflow_ckpt_ops._reading.reader import CheckpointReader
from tensorflow_ckpt_ops._runtime.graphs import path_argument
from tensorflow_ckpt_ops._runtime.ids import map_values
from tensorflow_ckpt_ops._saving.stored_json import FORMAT_VERSION, Json, check_format, to_json
from tensorflow_ckpt_ops.layers._data import LayerData
from tensorflow_ckpt_ops.layers._source import LayerSource
from tensorflow_ckpt_ops.layers._vocabulary import as_tokens

_NOT_ABOUT_DATA = ("combiner", "copy_on_save", "mask_zero")

# What the layers of this process serve, so that a clone needs no source that may be gone.
_LIVE: "weakref.WeakValueDictionary[LayerSource, LayerData]" = weakref.WeakValueDictionary()


def source_path(source: Any) -> str:
    """How a config names a path or an open reader."""
    if isinstance(source, list | tuple):
        raise TypeError("a vocabulary is a text file, or a checkpoint with `keys`, not a list")
    path = source._files().path if isinstance(source, CheckpointReader) else path_argument(source)
    return str(to_json(path))


@dataclass(eq=False)
class _State:
    """Plain attributes, which Keras would otherwise wrap, track and try to save."""

    arguments: Json
    source: LayerSource | None = None
    data: LayerData | None = None


class StoredLayer(SavesChildren, keras.layers.Layer):
    """A layer without weights, whose data lives in files."""

    def __init__(
        self, arguments: dict[str, Any], stored: dict[str, Any] | None = None, **kwargs: Any
    ) -> None:
        """`arguments` are the subclass's own, as JSON. `stored` comes only from a config."""
        if keras.backend.backend() != "tensorflow":
            raise RuntimeError(
                f"{type(self).__name__} runs TensorFlow ops, so it needs Keras's TensorFlow "
                f"backend, not {keras.backend.backend()}. Set KERAS_BACKEND=tensorflow."
            )
        super().__init__(**{**kwargs, "autocast": False})
        self.supports_jit = False
        take_inputs_as_given(self)
        self._state = _State(arguments)
        if stored is not None:
            check_format(stored)
        # A config whose arguments were edited no longer describes what `stored` does.
        if stored is not None and stored["opened_with"].items() <= arguments.items():
            self._state.source = LayerSource.parse(stored["sources"], stored["facts"])
            # A saved model may be about to supply the data, so only a reference is opened now.
            if self._by_reference:
                self._data()
            else:
                self._state.data = _LIVE.get(self._source)

    @property
    def _by_reference(self) -> bool:
        return not self._state.arguments["copy_on_save"]

    @property
    def _source(self) -> LayerSource:
        assert self._state.source is not None
        return self._state.source

    def _serve(self, data: LayerData) -> None:
        self._state.data, self._state.source = data, data.source
        if not self._by_reference:
            _LIVE.setdefault(data.source, data)

    def _data(self) -> LayerData:
        if self._state.data is None:
            try:
                self._serve(LayerData.open(self._source, self._by_reference))
            except (tf.errors.NotFoundError, tf.errors.FailedPreconditionError) as error:
                message = (
                    f"layer {self.name!r} did not get its data from a saved model, "
                    f"and its source is gone or different: {error.message}"
                )
                raise type(error)(None, None, message) from None
        assert self._state.data is not None
        return self._state.data

    @property
    def compute_dtype(self) -> str:
        """The type of the inputs, since a Sequential without an Input casts them to this."""
        if not hasattr(self, "_state"):
            return str(super().compute_dtype)
        return "string" if self._source.input_dtype == tf.string else "int64"

    @property
    def variable_dtype(self) -> str:
        """The same, or Keras would try to cast weights from one to the other."""
        return self.compute_dtype

    def _output_dtype(self) -> str:
        raise NotImplementedError

    def _apply(self, inputs: Any) -> Any:
        """The layer's work, on dense, ragged or sparse strings or int64."""
        raise NotImplementedError

    def call(self, inputs: Any) -> Any:
        if not is_guess(inputs):
            if tf.is_symbolic_tensor(inputs) and inputs.dtype.is_floating:
                raise TypeError(
                    f"{self.name} takes {self.compute_dtype} inputs, not {inputs.dtype.name}. "
                    "To export a subclassed model, pass an input_signature."
                )
            return self._apply(
                map_values(lambda dense: as_tokens(dense, self.compute_dtype), inputs)
            )
        # Only the result's type and shape matter, and the data may not be loaded yet.
        message = f"{self.name} takes {self.compute_dtype} inputs; export with an input_signature"
        with tf.control_dependencies([tf.debugging.Assert(False, [message])]):
            shape = self.compute_output_shape(tuple(inputs.shape))
            result = tf.identity(
                tf.zeros([1 if dim is None else dim for dim in shape], self._output_dtype())
            )
        return tf.compat.v1.placeholder_with_default(result, shape)

    def _check_symbolic_input(self, inputs: keras.KerasTensor) -> None:
        if not (
            inputs.dtype == "string" if self.compute_dtype == "string" else "int" in inputs.dtype
        ):
            raise TypeError(
                f"{self.name} takes {self.compute_dtype} inputs, not {inputs.dtype}; "
                f"pass dtype={self.compute_dtype!r} to keras.Input"
            )

    def build(self, input_shape: Any = None) -> None:
        self.built = True

    def get_config(self) -> dict[str, Any]:
        stored = {
            "format": FORMAT_VERSION,
            "opened_with": {
                k: v for k, v in self._state.arguments.items() if k not in _NOT_ABOUT_DATA
            },
            "facts": self._source.facts_json(),
            "sources": self._source.sources_json(),
        }
        return {
            **super().get_config(),
            **copy.deepcopy({**self._state.arguments, "stored": stored}),
        }

    def save_assets(self, dir_path: str) -> None:
        if not self._by_reference:
            self._data().save(dir_path)

    def load_assets(self, dir_path: str | None) -> None:
        if not self._by_reference:
            self._serve(LayerData.load(self._source, dir_path))

    def _saved_children(self, cache: Any) -> dict[str, Any]:
        return {f"_ckpt_{name}": part for name, part in self._data().parts().items()}
