"""CheckpointReader: an open checkpoint, as a TensorFlow resource."""

import functools
import hashlib
import itertools
from collections.abc import Iterator
from typing import Any, Self, TypeAlias

import tensorflow as tf

from tensorflow_ckpt_ops._private.composite import HandleValue
from tensorflow_ckpt_ops._reading.reader_type import ReaderType, StandInSpec
from tensorflow_ckpt_ops._reading.tensor import CheckpointTensor, Origin, stored_spec
from tensorflow_ckpt_ops._runtime.arguments import check_choice, string_input
from tensorflow_ckpt_ops._runtime.graphs import (
    Name,
    Path,
    graph_shared_name,
    is_v1_graph,
    name_argument,
    path_argument,
    run_now,
)
from tensorflow_ckpt_ops._runtime.library import ops
from tensorflow_ckpt_ops._saving.source import CheckpointFiles, TensorSource
from tfckpt import _names

_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"


class CheckpointReader:
    """A snapshot of a checkpoint, which serves tensors, slices and rows without loading it.

    Where the path is known while tracing, the checkpoint is opened then, once, and shapes and
    dtypes are static. A symbolic path is opened each time the graph runs.

    Args:
        path: A prefix, file or directory: TensorFlow, Keras, HDF5, NumPy, safetensors or PyTorch.
        verify: Whether the first use of each tensor checks its bytes, in one pass whose result
            is remembered.
        mmap: Whether to map the files, which makes scattered rows much faster to read.
        shared_name: Readers with one name share one resource, which lives until it is closed.
            Without a name, the resource is freed with its last handle.

    >>> with ckpt.CheckpointReader("model") as reader:
    ...     "words" in reader, reader.read("embedding", tf.int32)[0].numpy().tolist()
    (True, [0, 1, 2, 3])
    """

    def __init__(
        self, path: Path, verify: bool = True, mmap: bool = True, shared_name: str | None = None
    ) -> None:
        self._open(path, verify=bool(verify), mmap=bool(mmap), shared_name=shared_name or "")

    def _start(self, path: bytes | tf.Tensor, options: dict[str, Any]) -> None:
        self._path = path
        self._graph = tf.compat.v1.get_default_graph() if tf.inside_function() else None
        self._verifies, self._maps = options.get("verify", True), options.get("mmap", True)
        self._layout: bytes | None = None
        self._catalog: dict[str, tuple[int, list[int]]] | None = None
        # An eager handle, which answers questions while tracing.
        self._eager: tf.Tensor | None = None

    def _open(self, path: Path, shared_name: str = "", **options: Any) -> None:
        self._start(path := path_argument(path), options)
        if not isinstance(path, bytes):
            self._handle = ops.ckpt_reader(path, reader_name=shared_name, **options)
            return
        in_session = is_v1_graph()
        with run_now():
            self._handle = self._eager = ops.ckpt_reader(
                string_input(path), reader_name="" if in_session else shared_name, **options
            )
        if in_session:
            with tf.init_scope():
                self._handle = ops.ckpt_reader(
                    path,
                    reader_name=shared_name or graph_shared_name(),
                    reopen=bool(shared_name),
                    **options,
                )

    @classmethod
    def _from_files(cls, files: CheckpointFiles) -> Self:
        """Refuses a checkpoint with another fingerprint."""
        reader = cls.__new__(cls)
        reader._open(files.path, **files.options())
        return reader

    @classmethod
    def _of_handle(cls, handle: tf.Tensor) -> Self:
        """A reader of the same files as an eager handle, which closes on its own."""
        reader = cls.__new__(cls)
        path, verify, mmap = ops.ckpt_describe_reader(handle)
        reader._start(path.numpy(), {"verify": bool(verify), "mmap": bool(mmap)})
        reader._handle = reader._eager = ops.ckpt_copy_reader(handle)
        return reader

    def _served_by(self, servers: tuple[str, ...], name: Any) -> Self:
        """A reader whose rows come from those servers, which open and check this tensor now."""
        reader = self._of_handle(ops.ckpt_copy_reader(self.handle, servers))
        reader[name].prefetch()
        return reader

    def __tf_tracing_type__(self, context: Any) -> ReaderType:
        # A subclass may have state of its own, and a v1 graph has no eager handle to pass.
        if type(self) is not CheckpointReader or self._handle is not self._eager:
            return ReaderType(self, None, _StandIn)
        try:
            self._layout = self._layout or self._digest_layout()
        except tf.errors.OpError:
            return ReaderType(self, None, _StandIn)
        return ReaderType(self, self._layout, _StandIn)

    def _digest_layout(self) -> bytes:
        """Covers every answer that a reader gives while tracing."""
        digest = hashlib.sha256(repr(self._listing()).encode())
        if _OBJECT_GRAPH in self._listing():
            with run_now():
                digest.update(self.read(_OBJECT_GRAPH).numpy())
        return digest.digest()

    @property
    def _is_known(self) -> bool:
        """Whether names, shapes and dtypes are known while tracing."""
        return self._eager is not None

    def _pinned(self) -> "CheckpointReader":
        """A reader whose data can be read while tracing, if its path was known then."""
        return self

    @property
    def handle(self) -> tf.Tensor:
        return self._handle

    def names(self) -> list[str]:
        """The stored keys, sorted."""
        return list(self._listing())

    def __iter__(self) -> Iterator[str]:
        return iter(self._listing())

    def __contains__(self, name: Name) -> bool:
        with run_now():
            return bool(ops.ckpt_contains(self._known(), self._known_name(name)))

    def spec(self, name: Name | None = None) -> tf.TensorSpec:
        """The stored shape and dtype."""
        # Whoever has listed the names probably wants every spec, and an op for each is slow.
        if self._catalog is not None and isinstance(name, str | bytes):
            dtype, shape = self._catalog.get(_names.decode(_names.encode(name)), (0, []))
            if dtype:
                return tf.TensorSpec(shape, dtype)
        with run_now():
            return stored_spec(self._known(), self._known_name(name))

    def tensor(
        self, name: Name | None = None, dtype: Any = None, *, partition_strategy: str = "div"
    ) -> CheckpointTensor:
        """The tensor, left on disk.

        Args:
            name: A stored key, an object path, or a variable's own name or the end of one.
                It may be left out where the checkpoint holds one tensor.
            dtype: The type that reads return; numbers are cast. Required where the path or the
                name is symbolic.
            partition_strategy: How training gave ids to the rows of a partitioned variable. "div"
                is the stored order. "mod" was the default of TensorFlow 1's `embedding_lookup`.
        """
        check_choice("partition_strategy", partition_strategy, ("div", "mod"))
        bind = functools.partial(
            ops.ckpt_tensor, self._handle, partition_strategy=partition_strategy
        )
        name = name_argument(name)
        if not self._is_known or not isinstance(name, bytes):
            if dtype is None:
                raise ValueError(
                    "pass `dtype`: the stored type is unknown while "
                    "tracing with a symbolic path or name"
                )
            return CheckpointTensor(bind(name, dtype=dtype), None, dtype)
        spec = self.spec(name)
        dtype = spec.dtype if dtype is None else tf.as_dtype(dtype)
        if self._eager is None:
            return CheckpointTensor(bind(name, dtype=dtype, shape=spec.shape), spec.shape, dtype)
        with tf.init_scope():
            handle = bind(string_input(name), dtype=dtype, shape=spec.shape)
            tensor = CheckpointTensor(handle, spec.shape, dtype)
        files = CheckpointFiles(self._path, verify=self._verifies, mmap=self._maps)
        tensor._first_source = TensorSource(files, name, partition_strategy)
        if partition_strategy == "div":
            tensor._origin = Origin(self, name)
        return tensor

    def __getitem__(self, name: Name) -> CheckpointTensor:
        return self.tensor(name)

    def read(self, name: Name | None = None, dtype: Any = None) -> tf.Tensor:
        """Reads a whole tensor. The arguments are those of `tensor`."""
        return self.tensor(name, dtype).read()

    def verify(self) -> tf.Operation | None:
        """Checks every checksum. A DataLossError lists the damaged tensors."""
        return ops.ckpt_verify(self._handle)

    def close(self) -> tf.Operation | None:
        """Releases the files. The reader and its tensors then raise FailedPreconditionError.

        Tables and datasets made from it keep working. In a v1 graph, this returns the op to run.
        """
        self._catalog = None
        if not tf.inside_function():
            return ops.ckpt_close(self._handle)
        graph = tf.compat.v1.get_default_graph()
        if graph is self._graph:
            # Every call of the function needs it, and it is freed with its last handle.
            return None
        # Reads go through other handles, so tf.function would not order them before this.
        with tf.control_dependencies(
            [op for op in graph.get_operations() if op.op_def.is_stateful]
        ):
            return ops.ckpt_close(self._handle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _known(self) -> tf.Tensor:
        if self._eager is None:
            raise ValueError(
                "a reader of a symbolic path knows no names, shapes or dtypes while tracing"
            )
        return self._eager

    @staticmethod
    def _known_name(name: Name | None) -> bytes:
        known = name_argument(name)
        if not isinstance(known, bytes):
            raise ValueError("a symbolic name cannot be looked up while tracing")
        return known

    def _listing(self) -> dict[str, tuple[int, list[int]]]:
        if self._catalog is None:
            with run_now():
                keys, dtypes, ranks, dims = (
                    output.numpy().tolist() for output in ops.ckpt_list(self._known())
                )
            self._catalog = {
                _names.decode(key): (dtype, dims[end - rank : end])
                for key, dtype, rank, end in zip(
                    keys, dtypes, ranks, itertools.accumulate(ranks), strict=True
                )
            }
        return self._catalog

    def _files(self) -> CheckpointFiles:
        """The resolved path and the fingerprint. They stay open when this reader is closed."""
        reader = self._pinned()
        with run_now():
            path, fingerprint = ops.ckpt_identify(reader._known())
            copy = ops.ckpt_copy_reader(reader._known())
        return CheckpointFiles(
            path.numpy(), fingerprint.numpy().decode(), copy, reader._verifies, reader._maps
        )


class _StandIn(CheckpointReader, HandleValue):
    """A reader inside a function that it was passed to, with a symbolic handle."""

    _is_known = True

    def __init__(self, handle: tf.Tensor, traced: ReaderType) -> None:
        self._handle, self._traced = handle, traced
        self._eager = self._graph = self._catalog = None

    def __tf_tracing_type__(self, context: Any) -> ReaderType:
        return self._traced

    def _handle_spec(self, shape: tf.TensorShape | None = None) -> StandInSpec:
        return StandInSpec(self._traced)

    def _known(self) -> tf.Tensor:
        return self._traced.reader()._known()

    def _pinned(self) -> CheckpointReader:
        reader: CheckpointReader = self._traced.reader(pin=True)
        return reader


PathOrReader: TypeAlias = Path | CheckpointReader


def as_reader(given: PathOrReader, verify: bool = True) -> CheckpointReader:
    return given if isinstance(given, CheckpointReader) else CheckpointReader(given, verify)
