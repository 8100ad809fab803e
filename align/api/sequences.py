"""Turns the forms in which callers have their sequences into one batch type."""

from collections.abc import Iterable, Mapping, Set
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from align.api.errors import RefusedError, SequenceError

One: TypeAlias = str | bytes | bytearray | memoryview | NDArray[Any]
Batch: TypeAlias = "Sequences | One | Iterable[One]"
BYTE_TYPES = np.dtype(np.uint8), np.dtype(np.int8), np.dtype("S1")
JOINED_AT_ONCE = 256  # so that the copies on the way stay in the cache


class Sequences:
    """A batch that is used as it is, with no copy: sequence i is `letters[offsets[i]:offsets[i + 1]]`."""

    def __init__(self, letters: bytes | bytearray | memoryview | NDArray[Any], offsets: ArrayLike) -> None:
        self.letters = bytes_of(letters)
        given = np.asarray(offsets)
        if given.ndim != 1 or not len(given) or given.dtype.kind not in "iu":
            raise RefusedError("offsets must be whole numbers, one more than there are sequences")
        self.offsets: NDArray[np.int64] = np.ascontiguousarray(given, np.int64)
        if self.offsets[0] < 0 or self.offsets[-1] > len(self.letters) or (given[1:] < given[:-1]).any():
            raise RefusedError(f"offsets must rise, and lie from 0 to the {len(self.letters):,} letters")

    def __len__(self) -> int:
        return len(self.offsets) - 1


def cut_out(sequences: Sequences, chosen: slice = slice(None)) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Return the letters of some sequences, with no copy, and their offsets counted from 0."""
    first, stop, _ = chosen.indices(len(sequences))
    offsets = sequences.offsets[first : stop + 1]
    return sequences.letters[offsets[0] : offsets[-1]], offsets - offsets[0]


def bytes_of(letters: Any) -> NDArray[np.uint8]:
    if isinstance(letters, str):
        raise TypeError("joined letters must be bytes or an array, not a string")
    array = letters if isinstance(letters, np.ndarray) else np.asarray(memoryview(letters))
    if array.dtype not in BYTE_TYPES or array.ndim != 1:
        raise TypeError(
            f"an array of letters must have one dimension and one byte a letter (uint8 or S1), "
            f"not {array.ndim} and {array.dtype}"
        )
    return np.ascontiguousarray(array).view(np.uint8)


def as_bytes(role: str, number: int, item: Any) -> bytes:
    if isinstance(item, str):
        if not item.isascii():
            letter = next(letter for letter in item if not letter.isascii())
            raise SequenceError(role, number, f"{letter!a} is not ASCII; give other alphabets as bytes")
        return item.encode()
    if hasattr(item, "__bytes__"):
        return bytes(item)
    if not isinstance(item, bytearray | memoryview | np.ndarray):
        raise TypeError(f"{role} {number} is of type {type(item).__name__}, not a string, bytes or an array")
    return bytes_of(item).tobytes()


def sequences_of(role: str, batch: Batch) -> Sequences:
    """Return any batch as `Sequences`. `role` names it in errors.

    A lone sequence is a batch of one, and the rows of an array of bytes are sequences.
    """
    if isinstance(batch, Sequences):
        return batch
    if isinstance(batch, np.ndarray) and batch.ndim == 2:
        return Sequences(batch.reshape(-1), np.arange(len(batch) + 1) * batch.shape[1])
    if isinstance(batch, np.ndarray) and batch.dtype.kind in "SUOT" and batch.dtype != "S1":
        batch = batch.tolist()
    if isinstance(batch, bytes | bytearray | memoryview | np.ndarray):
        letters = bytes_of(batch)
        return Sequences(letters, [0, len(letters)])
    if isinstance(batch, Mapping | Set):
        raise TypeError(f"a {type(batch).__name__} cannot stand for a batch; give its sequences as a list")
    items: list[Any] = [batch] if isinstance(batch, str) or hasattr(batch, "__bytes__") else list(batch)
    kinds = set(map(type, items))
    is_text = kinds == {str} and all(map(str.isascii, items))
    if not is_text and kinds != {bytes}:
        items = [as_bytes(role, *numbered) for numbered in enumerate(items)]
    offsets = np.zeros(len(items) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, items), np.int64, len(items)), out=offsets[1:])
    letters = np.empty(offsets[-1], np.uint8)
    for first in range(0, len(items), JOINED_AT_ONCE):
        some, start = items[first : first + JOINED_AT_ONCE], int(offsets[first])
        joined = "".join(some).encode() if is_text else b"".join(some)
        letters.data[start : start + len(joined)] = joined
    return Sequences(letters, offsets)
