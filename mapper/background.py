"""Overlapping the steps of a run."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from queue import Empty, Queue
from typing import TypeVar

T = TypeVar("T")


def in_background(items: Iterator[T], ahead: int) -> Iterator[T]:
    """The same items, made by another thread up to `ahead` in advance. Its exception is raised here.

    The thread is not waited for: it may be stuck on a pipe that never closes.
    """
    queue: Queue[tuple[T] | BaseException] = Queue(ahead)
    abandoned = threading.Event()

    def produce() -> None:
        try:
            while not abandoned.is_set():
                queue.put((next(items),))
        except BaseException as stop:
            queue.put(stop)

    def consume() -> Iterator[T]:
        try:
            while isinstance(got := queue.get(), tuple):
                yield got[0]
                del got
            if not isinstance(got, StopIteration):
                raise got
        finally:
            abandoned.set()
            with suppress(Empty):
                queue.get_nowait()

    threading.Thread(target=produce, daemon=True).start()
    return consume()
