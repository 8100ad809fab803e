"""Running an iterator on a thread of its own, so that the stages of a run overlap."""

import threading
import weakref
from collections.abc import Iterator
from queue import SimpleQueue
from typing import Generic, Self, TypeVar

T = TypeVar("T")


class Channel(Generic[T]):
    """The queues between the two threads. Only a SimpleQueue is safe for the garbage collector to use."""

    def __init__(self, permits: int) -> None:
        self.results: SimpleQueue[tuple[T] | BaseException] = SimpleQueue()
        self.permits: SimpleQueue[None] = SimpleQueue()
        self.is_closed = False
        for _ in range(permits):
            self.permits.put(None)

    def produce(self, items: Iterator[T]) -> None:
        try:
            while self.permits.get() is None and not self.is_closed:
                self.results.put((next(items),))
        except BaseException as ending:
            self.results.put(ending)
        finally:
            if close := getattr(items, "close", None):
                close()

    def close(self) -> None:
        """Wake both threads. The consumer gets an error, so that it cannot take this for the last item."""
        self.is_closed = True
        self.permits.put(None)
        self.results.put(ValueError("the iterator is closed"))


class Background(Iterator[T]):
    """An iterator that runs on another thread, which keeps `ahead` items ready while it makes one more.

    That thread's exception is raised here. Closing or dropping this ends the thread and closes `items`. The
    thread is not waited for, since it may be blocked on a pipe that never closes.
    """

    def __init__(self, items: Iterator[T], ahead: int) -> None:
        self._channel = Channel[T](ahead + 1)
        self.close = weakref.finalize(self, self._channel.close)
        self.close.atexit = False
        threading.Thread(target=self._channel.produce, args=[items], daemon=True).start()

    def __next__(self) -> T:
        if isinstance(result := self._channel.results.get(), tuple):
            self._channel.permits.put(None)
            return result[0]
        self._channel.results.put(result)  # for any later call
        raise result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
