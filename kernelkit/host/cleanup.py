"""Ending the process at once from any thread, with nothing left behind."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

uninterrupted = threading.RLock()  # `end_now` waits for whoever holds it
_pending: list[Callable[[], object]] = []


@contextmanager
def cleaned_by(action: Callable[[], object]) -> Iterator[None]:
    """Run the action when the block ends, or before that if the process is ended."""
    with uninterrupted:
        _pending.append(action)
    try:
        yield
    finally:
        with uninterrupted:
            _pending.remove(action)
            action()


def end_now(status: int) -> NoReturn:
    """Clean up and exit. No thread is waited for, as one may be deep in a kernel or stuck on a pipe."""
    with uninterrupted:
        for action in reversed(_pending):
            with suppress(OSError):
                action()
        os._exit(status)
