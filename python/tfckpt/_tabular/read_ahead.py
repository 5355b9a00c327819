"""Runs generators side by side, and gives their items in order."""

import collections
import contextlib
import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, TypeVar

Item = TypeVar("Item")
_END = object()


class _Reader(threading.Thread):
    def __init__(self, job: Callable[[], Generator[Any, None, None]], depth: int) -> None:
        super().__init__(daemon=True)
        self._job, self._stopping, self._items = job, False, queue.Queue[Any](depth)
        self.start()

    def run(self) -> None:
        try:
            with contextlib.closing(self._job()) as items:
                for item in items:
                    self._items.put(item)
                    if self._stopping:
                        return
            self._items.put(_END)
        except BaseException as error:
            self._items.put(error)

    def __iter__(self) -> Iterator[Any]:
        while (item := self._items.get()) is not _END:
            if isinstance(item, BaseException):
                raise item
            yield item

    def stop(self) -> None:
        self._stopping = True
        while self.is_alive():
            with contextlib.suppress(queue.Empty):
                self._items.get_nowait()
            self.join(0.001)


def read_ahead(
    jobs: Iterable[Callable[[], Generator[Item, None, None]]], threads: int, depth: int
) -> Generator[Item, None, None]:
    """Each of so many threads runs one job, at most `depth` items ahead."""
    readers: collections.deque[_Reader] = collections.deque()
    waiting = iter(jobs)
    try:
        while True:
            while len(readers) < threads and (job := next(waiting, None)):
                readers.append(_Reader(job, depth))
            if not readers:
                return
            yield from readers[0]
            readers.popleft()
    finally:
        for reader in readers:
            reader.stop()
