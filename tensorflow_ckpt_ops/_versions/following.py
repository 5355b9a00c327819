"""follow: serves a directory's current version, and switches to the next at one instant."""

import collections
import contextlib
import gc
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any, Self

import keras
import tensorflow as tf

from tensorflow_ckpt_ops._runtime.graphs import Path
from tensorflow_ckpt_ops._serving.servers import addresses_of, loading_onto
from tensorflow_ckpt_ops._versions.counters import ADDING, counters_of
from tensorflow_ckpt_ops._versions.directory import absolute, tensorflow_errors
from tensorflow_ckpt_ops._versions.files import LocalCopies, VersionFiles
from tensorflow_ckpt_ops._versions.replica import Replica
from tfckpt._versions import Directory, Manifest

_SECONDS_FOR_CALLS_TO_END = 1.0
"""A replica that is in use for longer is left to its users, and another is built."""


def _poll(followed: "weakref.ref[LiveModel]", closed: threading.Event, interval: float) -> None:
    pause = interval
    while not closed.wait(pause) and (live := followed()) is not None:
        start = time.monotonic()
        live._refresh()
        # Finding the same damage again must not take a whole core.
        failed = live.last_error is not None
        pause = max(interval, 10 * (time.monotonic() - start) * failed)
        del live


class LiveModel:
    """What `follow` gives. Any number of threads may call it.

    It has two copies of the model, which share their tables' pages. One serves while the other
    takes the next version.

    Attributes:
        last_error: Why the directory's current version is not being served, or None.
    """

    def __init__(
        self, path: str, interval: float | None, verify: bool, options: dict[str, Any]
    ) -> None:
        self.last_error: Exception | None = None
        self._servers = addresses_of(options.pop("devices", None))
        self._path, self._verify, self._load_options = path, verify, {"compile": False} | options
        self._copies, self._closed = LocalCopies(), threading.Event()
        self._preparing, self._switching = threading.RLock(), threading.Condition(threading.Lock())
        self._serving: Replica | None = None
        self._spare: Replica | None = None
        self._counted: collections.Counter[str] = collections.Counter()
        self._refresh()
        if self._serving is None:
            assert self.last_error is not None
            raise self.last_error
        self._thread: threading.Thread | None = None
        if interval is not None:
            arguments = weakref.ref(self), self._closed, interval
            self._thread = threading.Thread(
                target=_poll, args=arguments, name="ckpt.follow", daemon=True
            )
            self._thread.start()
            # A thread that is in an op when Python ends would abort the process.
            weakref.finalize(self, _stop, self._closed, self._thread)

    @property
    def version(self) -> int:
        """The number of the one that a call gets now."""
        return self._replica().manifest.number

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """Calls one version of the model, as a `tf.function`."""
        with self._in_use() as replica:
            return replica(inputs, *args, **kwargs)

    @contextlib.contextmanager
    def pinned(self) -> Iterator[keras.Model]:
        """Gives the Keras model of one version, which it stays until the block ends."""
        with self._in_use() as replica:
            yield replica.model

    def refresh(self) -> int:
        """Switches now if there is a new version, and returns the number of the one it serves."""
        self._replica()
        self._refresh()
        return self.version

    def close(self) -> None:
        """Stops following. Calls that have begun go on to their end."""
        if self._thread is not None:
            _stop(self._closed, self._thread)
        with self._preparing, self._switching:
            self._closed.set()
            self._serving = self._spare = None
            self._copies = LocalCopies()
        # A model's layers refer to each other, and its tables hold files.
        gc.collect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _replica(self) -> Replica:
        if (replica := self._serving) is None:
            raise ValueError(f"the follower of {self._path!r} is closed")
        return replica

    @contextlib.contextmanager
    def _in_use(self) -> Iterator[Replica]:
        if not tf.executing_eagerly():
            raise ValueError(
                "a traced function would keep one version for ever, so use a followed model "
                "eagerly; its calls are traced already"
            )
        with self._switching:
            (replica := self._replica()).users += 1
        traces = len(replica.signatures)
        try:
            yield replica
        except tf.errors.InternalError as error:
            # TensorFlow renames that error when it leaves a graph.
            if "originally returned UnavailableError" not in error.message:
                raise
            message = error.message.partition("\nExecuting non-communication op")[0]
            raise tf.errors.UnavailableError(error.node_def, error.op, message) from None
        finally:
            with self._switching:
                replica.users -= 1
                self._switching.notify_all()
        if len(replica.signatures) > traces and self._preparing.acquire(blocking=False):
            try:
                if (spare := self._spare) is not None:
                    spare.trace_like(replica)
            finally:
                self._preparing.release()

    def _refresh(self) -> None:
        """Where the current version fails, it takes the latest good one before that."""
        with self._preparing, loading_onto(self._servers):
            errors: list[Exception] = []
            with _noting(errors):
                directory = Directory.at(self._path)
                earlier = [number for number in directory.numbers if number < directory.current]
                for number in [] if self._closed.is_set() else [directory.current, *earlier[::-1]]:
                    if (
                        errors
                        and self._serving is not None
                        and number < self.version <= directory.current
                    ):
                        break
                    with _noting(errors):
                        self._switch_to(directory, directory.manifest(number))
                        break
                    self._copies.forget(number)
            error = errors[0].with_traceback(None) if errors else None
            if error is not None and str(error) != str(self.last_error):
                self._counted["failed_reloads"] += 1
                if self._serving is not None:
                    message = "%s goes on serving version %d: %s"
                    tf.get_logger().warning(message, self._path, self.version, error)
            self.last_error = error

    def _switch_to(self, directory: Directory, manifest: Manifest) -> None:
        old = self._serving
        if old is not None and (old.manifest.number, old.manifest.token) == (
            manifest.number,
            manifest.token,
        ):
            return
        files = VersionFiles(
            directory, manifest, self._copies, not self._load_options["compile"], self._verify
        )
        spare = self._spare
        with self._switching:
            is_free = self._switching.wait_for(
                lambda: spare is None or not spare.users, _SECONDS_FOR_CALLS_TO_END
            )
        reused = spare is not None and is_free and spare.take(files)
        new = spare if reused and spare is not None else self._built(files, retired=spare)
        if old is not None:
            new.trace_like(old)
        is_alike = old is not None and (
            reused or (not is_free and old.manifest.structure == manifest.structure)
        )
        with self._switching:
            self._serving, self._spare = new, old
        if not is_alike:
            (spare := self._built(files, retired=old)).trace_like(new)
            self._spare = spare
        if not reused and old is not None:
            del old, spare
            gc.collect()

    def _built(self, files: VersionFiles, retired: Replica | None) -> Replica:
        """`retired` is the spare one, which this is to replace."""
        self._spare = None
        if retired is not None:
            counters = counters_of(retired.model)
            self._counted.update({name: counters[name] for name in ADDING})
        return Replica(files, self._load_options)

    def _stats(self) -> tuple[Manifest, collections.Counter[str]]:
        with self._switching:
            serving, spare = self._replica(), self._spare
        counters = counters_of(serving.model)
        counters.update(self._counted)
        if spare is not None:
            others = counters_of(spare.model)
            counters.update({name: others[name] for name in (*ADDING, "memory_bytes")})
        counters["changed_rows"] = serving.manifest.changed_rows
        return serving.manifest, counters


def _stop(closed: threading.Event, thread: threading.Thread) -> None:
    closed.set()
    if thread is not threading.current_thread():
        thread.join()


@contextlib.contextmanager
def _noting(errors: list[Exception]) -> Iterator[None]:
    try:
        with tensorflow_errors():
            yield
    except Exception as error:
        errors.append(error)


def follow(
    directory: Path, interval: float | None = 1.0, *, verify: bool = True, **options: Any
) -> LiveModel:
    """Serves the current version of a directory that `publish` writes to, and each later one.

    A new version is prepared in the background, so calls never wait for it. A damaged or
    half-copied one leaves the one before it serving.

    Args:
        directory: It must have a version already.
        interval: The seconds between two looks at it. With None, only `refresh` looks.
        verify, options: As for `load_model`. By default the model is not compiled.

    >>> import keras
    >>> model = keras.Sequential([keras.Input([]), keras.layers.Embedding(3, 1, "ones")])
    >>> ckpt.publish(model, "followed")
    1
    >>> with ckpt.follow("followed") as live:
    ...     live([2]).numpy().tolist(), live.version
    ([[1.0]], 1)
    """
    if interval is not None and not interval > 0:
        raise ValueError(f"interval must be above 0, or None; got {interval}")
    if "version" in options:
        raise TypeError("follow serves the current version; ckpt.rollback chooses that")
    return LiveModel(absolute(directory), interval, verify, options)
