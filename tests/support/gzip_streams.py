"""Seeded gzip streams of every kind, and Sphyra's reading of them."""

import io
import struct
import zlib

from support.samples import fastq, random_bases

from kernelkit.devices.cpu import Cpu
from mapper.formats.gzip.inflate.guesses import Guessing, guessing_on_threads
from mapper.formats.gzip.inflate.stream import GzipReader
from mapper.formats.text_block import HEADROOM

HOST = Cpu(1)
STRATEGIES = zlib.Z_DEFAULT_STRATEGY, zlib.Z_FILTERED, zlib.Z_HUFFMAN_ONLY, zlib.Z_RLE, zlib.Z_FIXED
FLUSHES = zlib.Z_NO_FLUSH, zlib.Z_PARTIAL_FLUSH, zlib.Z_SYNC_FLUSH, zlib.Z_FULL_FLUSH, zlib.Z_BLOCK


def texts_of(data, threads, text_bytes):
    """`threads` may also be a `Guessing`."""
    guessing = threads if isinstance(threads, Guessing) else guessing_on_threads(HOST, threads, text_bytes)
    inflation = GzipReader(io.BytesIO(data), HOST, text_bytes, guessing)
    return [text.buffer[HEADROOM:].tobytes() for text in inflation.texts()]


def inflated(data, threads=2, text_bytes=5000):
    return b"".join(texts_of(data, threads, text_bytes))


def reads_text(rng, size):
    return fastq((f"read{number}", random_bases(rng, 100)) for number in range(size // 200 + 1))[:size]


def periodic_text(rng, size):
    return b"".join(rng.randbytes(rng.randint(1, 40)) * rng.randint(1, 60) for _ in range(size // 600))


def skewed_text(rng, size):
    """Rare bytes and rare distances get the longest codes."""
    text = bytearray(b"start")
    while len(text) < size:
        text += bytes(min(int(rng.expovariate(0.15)), 255) for _ in range(8))
        text += text[-min(len(text), 32768 >> int(rng.expovariate(0.6))) or -1 :][: rng.randint(3, 9)]
    return bytes(text)


def decoy_text(rng, size):
    """A stored block of this holds members and blocks that are not the stream's own."""
    return b"".join(member(rng, reads_text(rng, 3000)) for _ in range(size // 3000))


def far_text(rng, size):
    return (rng.randbytes(32000) * 4)[:size]


KINDS = reads_text, periodic_text, skewed_text, decoy_text, far_text, lambda _, size: bytes(size)


def header(rng):
    flags = rng.choice([0, rng.randrange(32)])
    extra = rng.randbytes(rng.choice([0, 6, 2000]))
    start = b"\x1f\x8b\x08" + bytes([flags]) + rng.randbytes(6)
    start += (struct.pack("<H", len(extra)) + extra) * bool(flags & 4)
    start += (b"n" * rng.choice([0, 9, 1500]) + b"\0") * bool(flags & 8) + b"comment\0" * bool(flags & 16)
    return start + struct.pack("<H", zlib.crc32(start) & 0xFFFF) * bool(flags & 2)


def member(rng, text):
    strategy = rng.choice([zlib.Z_DEFAULT_STRATEGY, rng.choice(STRATEGIES)])
    packer = zlib.compressobj(rng.randint(0, 9), wbits=-15, memLevel=rng.randint(1, 9), strategy=strategy)
    step, parts = rng.choice([300, 4000, 10**6]), [header(rng)]
    for at in range(0, len(text), step):
        parts += packer.compress(text[at : at + step]), packer.flush(rng.choice(FLUSHES))
    return b"".join([*parts, packer.flush(), struct.pack("<II", zlib.crc32(text), len(text))])
