import gzip
import io
import random
import struct
import time
import zlib
from itertools import product

import numpy as np
import pytest
from isal import igzip
from pysam import BGZFile
from support.gzip_streams import (
    HOST,
    KINDS,
    inflated,
    member,
    periodic_text,
    reads_text,
    texts_of,
)

from kernelkit.host.buffers import SMALLEST_RECYCLED, recycled
from kernelkit.host.errors import OutOfDeviceMemoryError
from kernelkit.language import Array, kernel, u8
from mapper.formats.gzip.inflate.copying import copy_aligned
from mapper.formats.gzip.inflate.guesses import Chain, Guessing, guessing_on_threads
from mapper.formats.gzip.inflate.stream import GzipReader
from mapper.formats.text_block import HEADROOM


@pytest.mark.parametrize("seed", range(60))
def test_any_stream_gives_the_text_that_zlib_packed(seed):
    rng = random.Random(seed)
    texts = [rng.choice(KINDS)(rng, rng.choice([0, 1, 5000, 90_000])) for _ in range(rng.randint(1, 6))]
    data = b"".join(member(rng, text) + bytes(rng.choice([0, 0, 1, 900])) for text in texts)
    for threads, text_bytes in (1, 3000), (2, rng.randint(1000, 9000)), (3, 50_000), (2, 10**6):
        assert inflated(data, threads, text_bytes) == b"".join(texts)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("seed", range(4))
def test_a_chunk_may_end_at_every_byte(seed, threads):
    rng = random.Random(seed)
    texts = [reads_text(rng, 500), b"", periodic_text(rng, 600)]
    assert inflated(b"".join(member(rng, text) for text in texts), threads, 1) == b"".join(texts)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_match_may_reach_the_far_end_of_the_window(threads):
    """zlib never writes one, so here is a final fixed block that copies 258 bytes from 32,768 back."""
    window = random.Random(1).randbytes(32768)
    stored = b"\0" + struct.pack("<HH", len(window), len(window) ^ 0xFFFF) + window
    match = int(("110" + "11000101" + "11101" + "1" * 13 + "0" * 7)[::-1], 2).to_bytes(5, "little")
    text = window + window[:258]
    data = b"\x1f\x8b\x08" + bytes(7) + stored + match + struct.pack("<II", zlib.crc32(text), len(text))
    assert inflated(data, threads) == gzip.decompress(data) == text


def bgzf(text, folder):
    with BGZFile(str(folder / "packed"), "wb") as file:
        file.write(text)
    return (folder / "packed").read_bytes()


@pytest.mark.parametrize("pack", [bgzf, lambda text, _: gzip.compress(text, 4)], ids=["bgzf", "gzip"])
def test_the_device_decodes_most_of_an_ordinary_file(tmp_path, monkeypatch, device, pack):
    guessed, text_of = [], Chain.text_of
    monkeypatch.setattr(
        Chain, "text_of", lambda own, part: guessed.append(part.result.size) or text_of(own, part)
    )
    text = reads_text(random.Random(1), 500_000) * 8
    for guessing in 2, Guessing(device, 2 << 20, 20_000, 2):
        guessed.clear()
        assert inflated(pack(text, tmp_path), guessing, 1 << 20) == text
        assert sum(guessed) > 0.7 * len(text)


@pytest.mark.parametrize("seed", range(40))
def test_many_segments_give_the_text_that_zlib_packed(device, seed):
    rng = random.Random(seed)
    texts = [rng.choice(KINDS)(rng, rng.choice([0, 700, 5000, 150_000])) for _ in range(rng.randint(1, 9))]
    data = b"".join(member(rng, text) + bytes(rng.choice([0, 0, 1, 900])) for text in texts)
    guessing = Guessing(device, rng.choice([30_000, 10**6]), rng.choice([50, 500, 5000]), 2)
    assert inflated(data, guessing, rng.choice([3000, 10**5])) == b"".join(texts)


def test_a_well_packed_stream_has_room_from_its_first_chunk(device, monkeypatch):
    rng, chains, make = random.Random(1), [], Chain.__init__
    amplicons = [reads_text(random.Random(number), 200) for number in range(9)]
    text = b"".join(rng.choices(amplicons, k=20_000))
    packer = zlib.compressobj(6, wbits=31, memLevel=3)
    data = packer.compress(text) + packer.flush()
    monkeypatch.setattr(Chain, "__init__", lambda *given: chains.append(1) or make(*given))
    assert inflated(data, Guessing(device, 2 * len(text), 2000, 2), 1 << 20) == text
    assert len(data) > 20 * 2000 and len(chains) < 4


def test_a_device_that_lacks_memory_leaves_the_text_to_the_host(device, monkeypatch):
    rng, empty = random.Random(1), type(device).empty

    def scarce(self, kind, size):
        if self is device and rng.random() < 0.05:
            raise OutOfDeviceMemoryError("none")
        return empty(self, kind, size)

    monkeypatch.setattr(type(device), "empty", scarce)
    text = reads_text(rng, 500_000) * 4
    assert inflated(gzip.compress(text, 1), Guessing(device, 300_000, 5000, 2), 10**5) == text


@kernel
def copy_as_a_gpu(_item: int, data: Array[u8], at: int, distance: int, end: int) -> None:
    copy_aligned(data, at, distance, end)


def test_aligned_words_copy_every_match(device):
    start = np.frombuffer(random.Random(1).randbytes(256), np.uint8)
    for at, distance, length in product(range(64, 72, 2), range(2, 50, 2), [6, 8, 14, 22, 24, 26, 90]):
        data, expected = device.upload(start), start[:at].tolist()
        device.launch(copy_as_a_gpu, 1, data, at, distance, at + length)
        for _ in range(length):
            expected.append(expected[-distance])
        assert device.download(data)[: at + length].tolist() == expected


@pytest.mark.parametrize("level", range(4))
def test_the_streams_of_another_encoder(level):
    text = reads_text(random.Random(level), 200_000) * 3
    assert inflated(igzip.compress(text, level), 2, 100_000) == text


@pytest.mark.parametrize("threads", [1, 2])
def test_texts_stay_small_however_well_the_stream_is_packed(threads):
    texts = texts_of(gzip.compress(bytes(10**7)), threads, 100_000)
    assert b"".join(texts) == bytes(10**7)
    assert max(map(len, texts)) < 200_000


@pytest.mark.parametrize(("threads", "text_bytes"), [(1, 10**4), (2, 1500)])
def test_a_stream_cut_within_a_member_is_truncated(threads, text_bytes):
    rng = random.Random(1)
    first = gzip.compress(reads_text(rng, 300))
    lasts = [gzip.compress(reads_text(rng, size), level) for size, level in ((500, 6), (30, 0), (9, 6))]
    for last in *lasts, b"\x1f\x8b\x08\x1c" + bytes(6) + b"\2\0abname\0comment\0\3\0" + bytes(8):
        for cut in range(1, len(last)):
            with pytest.raises(EOFError):
                inflated(first + last[:cut], threads, text_bytes)


@pytest.mark.parametrize("seed", range(8))
def test_a_flipped_bit_is_refused_unless_it_leaves_the_text_alone(seed):
    rng = random.Random(seed)
    texts = [rng.choice(KINDS[:3])(rng, 3000) for _ in range(4)]
    data, refused = b"".join(gzip.compress(text, rng.randint(0, 9), mtime=0) for text in texts), 0
    for _ in range(60):
        damaged = bytearray(data)
        damaged[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        try:
            assert inflated(damaged, rng.randint(1, 2), rng.choice([3000, 10**5])) == b"".join(texts)
        except (EOFError, zlib.error):
            refused += 1
    assert refused > 45


@pytest.mark.parametrize(
    ("threads", "text_bytes"), [(1, 10**5), (2, 10**5), (2, 700), (Guessing(HOST, 10**5, 99, 1), 10**5)]
)
@pytest.mark.parametrize(("place", "message"), [(-8, "CRC"), (-4, "length")])
@pytest.mark.parametrize("number", range(4))
def test_the_trailer_of_every_member_is_checked(number, place, message, threads, text_bytes):
    members = [bytearray(gzip.compress(reads_text(random.Random(1), size))) for size in (900, 0, 300, 900)]
    members[number][place] ^= 1
    with pytest.raises(zlib.error, match=message):
        inflated(b"".join(members), threads, text_bytes)


@pytest.mark.parametrize("threads", [1, 3])
def test_the_blocks_do_not_depend_on_how_fast_they_are_taken(threads):
    rng = random.Random(1)
    data = b"".join(member(rng, rng.choice(KINDS)(rng, 30_000)) for _ in range(20))
    reader = GzipReader(io.BytesIO(data), HOST, 9000, guessing_on_threads(HOST, threads, 9000))
    slowly = [time.sleep(0.002) or len(text.buffer) - HEADROOM for text in reader.texts()]
    assert slowly == list(map(len, texts_of(data, threads, 9000)))


def test_only_zeros_may_follow_the_last_member():
    with pytest.raises(zlib.error, match="header"):
        inflated(gzip.compress(b"text") + b"\0\0x")


def test_memory_is_used_again_only_once_no_view_is_left():
    size = 5 * SMALLEST_RECYCLED
    view = recycled(size)[1:][1:]
    address, other = view.ctypes.data - 2, recycled(size)
    assert other.ctypes.data != address
    del view
    assert recycled(size).ctypes.data == address
