"""What both layers share: opening their data, their config, and saving."""

import copy
import json
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._private.keras_names import is_guess, take_inputs_as_given
from tensorflow_ckpt_ops._private.trackable import SavesChildren
from tensorflow_ckpt_ops._reading.reader import CheckpointReader
from tensorflow_ckpt_ops._runtime.graphs import path_argument, run_now
from tensorflow_ckpt_ops._runtime.ids import map_values
from tensorflow_ckpt_ops._saving import saved_model as _saving
from tensorflow_ckpt_ops._tables.recipes import to_json
from tensorflow_ckpt_ops.layers._contents import Contents
from tensorflow_ckpt_ops.layers._vocabulary import as_tokens

_FACTS_FILE = "facts.json"
_NOT_ABOUT_DATA = ("combiner", "copy_on_save", "mask_zero")


def source_path(source: Any) -> str:
    """How a config names a path or an open reader."""
    if isinstance(source, list | tuple):
        raise TypeError("a vocabulary is a text file, or a checkpoint with `keys`, not a list")
    return (
        source._identity()["path"]
        if isinstance(source, CheckpointReader)
        else str(to_json(path_argument(source)))
    )


class _State:
    """Plain attributes, which Keras would otherwise wrap, track and try to save."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        self.arguments = arguments
        # What the layer knows of its data without opening it, and where that data is.
        self.facts: dict[str, Any] = {}
        self.sources: dict[str, Any] = {}
        self.contents: Contents | None = None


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
            _saving.check_format(stored)
        # A config whose arguments were edited no longer describes what `stored` does.
        if stored is not None and stored["opened_with"].items() <= arguments.items():
            self._state.facts, self._state.sources = copy.deepcopy(
                (stored["facts"], stored["sources"])
            )
            # A saved model may be about to supply the data, so only a reference is opened now.
            if not arguments["copy_on_save"]:
                self._contents()
            elif (live := Contents.live(self._state.sources)) is not None:
                self._serve(live)

    def _serve(self, contents: Contents) -> None:
        self._state.contents, self._state.sources = contents, contents.sources
        if self._state.arguments["copy_on_save"]:
            contents.share()
        else:
            for name, part in contents.parts().items():
                part._reference = contents.sources[name]

    def _contents(self) -> Contents:
        if self._state.contents is None:
            try:
                self._serve(Contents.open(self._state.sources))
            except (tf.errors.NotFoundError, tf.errors.FailedPreconditionError) as error:
                message = (
                    f"layer {self.name!r} did not get its data from a saved model, "
                    f"and its source is gone or different: {error.message}"
                )
                raise type(error)(None, None, message) from None
        assert self._state.contents is not None
        return self._state.contents

    @property
    def compute_dtype(self) -> str:
        """The type of the inputs, since a Sequential without an Input casts them to this."""
        if not hasattr(self, "_state"):
            return str(super().compute_dtype)
        return "string" if self._state.facts["input_dtype"] == "string" else "int64"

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
            "format": _saving.FORMAT_VERSION,
            "opened_with": {
                k: v for k, v in self._state.arguments.items() if k not in _NOT_ABOUT_DATA
            },
            "facts": self._state.facts,
            "sources": self._state.sources,
        }
        return {
            **super().get_config(),
            **copy.deepcopy({**self._state.arguments, "stored": stored}),
        }

    def save_assets(self, dir_path: str) -> None:
        if self._state.arguments["copy_on_save"]:
            self._contents().save(dir_path)
            Path(dir_path, _FACTS_FILE).write_text(json.dumps(self._state.facts))

    def load_assets(self, dir_path: str | None) -> None:
        if self._state.arguments["copy_on_save"]:
            with run_now():
                self._serve(Contents.load(self._state.sources, dir_path))
            # A model's own __init__ may have made this layer from a source that has since changed.
            self._state.facts = json.loads(Path(str(dir_path), _FACTS_FILE).read_text())

    def _saved_children(self, cache: Any) -> dict[str, Any]:
        return {f"_ckpt_{name}": part for name, part in self._contents().parts().items()}
