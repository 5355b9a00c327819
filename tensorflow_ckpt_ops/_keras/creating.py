"""Makes a layer's tables, and their optimizers' slots, as DiskVariables."""

import contextlib
import contextvars
import math
import re
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._keras.layer_search import offer_search
from tensorflow_ckpt_ops._keras.mutable_embedding import MutableEmbedding
from tensorflow_ckpt_ops._keras.variable import DiskVariable
from tensorflow_ckpt_ops._private import patches
from tensorflow_ckpt_ops._private.keras_variables import creating_now
from tensorflow_ckpt_ops._private.trackable import answer_to_name
from tensorflow_ckpt_ops._rows.initial import initial_of
from tensorflow_ckpt_ops._rows.store import Layout, RowStore
from tensorflow_ckpt_ops._runtime.graphs import is_v1_graph

_EXACT_IN_FLOAT32 = "float32", "float16", "bfloat16", "int8", "uint8"
# Keras's names for matrices that it multiplies by, or that only adjust a table.
_NO_TABLE = re.compile("kernel|^lora_|^reverse_embeddings|^embeddings_(scale|zero)")


@dataclass(frozen=True)
class Scope:
    lazy: bool
    least_bytes: float = 0
    is_loading: bool = False
    """Whether a file is about to give the values."""


_scope: contextvars.ContextVar[Scope | None] = contextvars.ContextVar("on_disk", default=None)
_scope_of_layer: "weakref.WeakKeyDictionary[Any, Scope]" = weakref.WeakKeyDictionary()


@contextlib.contextmanager
def within(scope: Scope | None) -> Iterator[None]:
    token = _scope.set(scope)
    try:
        yield
    finally:
        _scope.reset(token)


def on_disk(lazy: bool = False) -> contextlib.AbstractContextManager[None]:
    """Layers that are made or built in this context never allocate their tables.

    A row takes room once training has touched it. Until then, it is computed from the initializer
    and its id.

    Args:
        lazy: As for `load_model`.

    >>> import keras
    >>> with ckpt.on_disk():
    ...     model = keras.Sequential([keras.Input([]), keras.layers.Embedding(10**10, 64)])
    >>> model.count_params()
    640000000000
    """
    return within(Scope(bool(lazy)))


def _may_be_table(shape: Any, dtype: str, name: str, scope: Scope) -> bool:
    sizes = list(shape) if isinstance(shape, list | tuple | tf.TensorShape) else []
    return (
        len(sizes) == 2
        and all(sizes)
        and dtype in _EXACT_IN_FLOAT32
        and not _NO_TABLE.search(name)
        and math.prod(map(int, sizes)) * tf.as_dtype(dtype).size >= scope.least_bytes
    )


def equip(layer: Any, variable: DiskVariable) -> None:
    """For a table that stays on disk."""
    layer.supports_jit = False
    if isinstance(layer, keras.layers.Embedding) and variable.name == "embeddings":
        embedding = MutableEmbedding._over(variable)
        offered = {"reload": variable.reload, "prefetch": variable.prefetch, "embedding": embedding}
        offer_search(layer)
        vars(layer).update(
            {name: value for name, value in offered.items() if not hasattr(layer, name)}
        )
        # A tf.train.Checkpoint of format 2 has the rows there.
        answer_to_name(layer, "embedding", embedding)


@patches.around("add_weight")
def _add_weight(stock: Any, layer: Any, *args: Any, **given: Any) -> Any:
    scope = _scope.get() or (_scope_of_layer.get(layer) if _scope_of_layer else None)
    named = dict(zip(("shape", "initializer", "dtype"), args, strict=False))
    if scope is None or len(named) < len(args) or named.keys() & given.keys() or is_v1_graph():
        return stock(layer, *args, **given)
    options = named | given
    dtype = keras.backend.standardize_dtype(options.get("dtype") or layer.variable_dtype)
    if not _may_be_table(options.get("shape"), dtype, options.get("name") or "", scope):
        return stock(layer, *args, **given)

    rows, dim = shape = tuple(map(int, options["shape"]))
    default = "glorot_uniform" if "float" in dtype else "zeros"
    initializer = keras.initializers.get(options.get("initializer") or default)
    with creating_now():
        initial = initial_of(initializer, (rows, dim))
        empty = stock(layer, **options | {"shape": (0, dim), "initializer": "zeros"})
        store = RowStore(Layout(dim, rows=rows, dtype=tf.as_dtype(dtype)), initial or {})
        variable = DiskVariable._new(empty, store, scope.lazy)
        variable._table.layer = weakref.ref(layer)
        variable._table.may_move = not isinstance(layer, keras.layers.Embedding)
        if not scope.is_loading:
            equip(layer, variable)
            if initial is None:
                variable.assign(initializer(shape, dtype=dtype))
    return variable


@patches.around("layer.init")
def _remember_scope(stock: Any, layer: Any, *args: Any, **kwargs: Any) -> None:
    stock(layer, *args, **kwargs)
    if (scope := _scope.get()) is not None:
        offer_search(layer)
        if not scope.is_loading:
            _scope_of_layer[layer] = scope


@patches.around("layer.build")
def _build_in_scope(stock: Any, layer: Any, *args: Any) -> Any:
    if layer.built or (scope := _scope_of_layer.get(layer)) is None:
        return stock(layer, *args)
    with within(scope):
        return stock(layer, *args)


@patches.around("optimizer.add_slot")
def _add_slot(
    stock: Any,
    optimizer: Any,
    reference_variable: Any,
    name: Any = None,
    initializer: Any = "zeros",
) -> Any:
    if not isinstance(variable := reference_variable, DiskVariable):
        return stock(optimizer, variable, name=name, initializer=initializer)
    return variable._add_slot(optimizer, name or "var", initializer, variable.shape[1])
