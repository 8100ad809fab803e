import random
import struct
import zlib

import numpy as np
import pytest

from kernelkit.devices.cpu import Cpu
from kernelkit.language import WORD_BYTES
from mapper.formats.gzip.bgzf import BLOCK_BYTES, HEADER
from mapper.formats.gzip.deflate.blocks import compress
from mapper.formats.gzip.deflate.huffman import ALPHABETS, SIZE_BITS, make_codes
from mapper.formats.gzip.deflate.kernels import DEFLATE_KERNELS, MEMBER_KERNELS
from mapper.formats.gzip.deflate.links import KEY_BYTES, NO_LINK, link_positions
from mapper.formats.gzip.deflate.matches import WINDOW
from mapper.formats.gzip.deflate.members import gzip_members
from mapper.formats.gzip.deflate.symbols import FIRST_CODE_LENGTH, SYMBOLS
from mapper.formats.gzip.deflate.text import SEGMENT_BYTES, with_blocks

STORED, CODED = 0, 2


@pytest.fixture(scope="module", autouse=True)
def compiled_together(device):
    device.load({*DEFLATE_KERNELS, *MEMBER_KERNELS})


def placed(device, data, padding=b"\0"):
    return device.upload(np.frombuffer(data + padding * WORD_BYTES, np.uint8)), len(data)


def checked_blocks(device, data):
    """zlib checks each block's codes, checksum and size."""
    rest, blocks = compress(device, *placed(device, data)).tobytes(), []
    for start in range(0, len(data), BLOCK_BYTES):
        assert rest.startswith(HEADER)
        size = struct.unpack_from("<H", rest, len(HEADER))[0] + 1
        block, rest, inflater = rest[:size], rest[size:], zlib.decompressobj(31)
        assert inflater.decompress(block) == data[start : start + BLOCK_BYTES]
        assert inflater.eof
        assert not inflater.unused_data
        blocks.append(block)
    assert not rest
    return blocks


def kind_of(block):
    return block[len(HEADER) + 2] >> 1 & 3


def mixture(seed, size):
    """Noise, few letters, runs, and copies of every length from every distance."""
    rng, data = random.Random(seed), bytearray(b"@")
    while len(data) < size:
        length, kind = rng.randint(1, 2 ** rng.randint(1, 9)), rng.randrange(5)
        if kind == 0:
            data += rng.randbytes(length)
        elif kind == 1:
            data += bytes(rng.choices(b"ACGT", k=length))
        elif kind == 2:
            data += rng.randbytes(rng.randint(1, 3)) * length
        else:
            data += data[-rng.randint(1, 2 ** rng.randint(1, 16)) :][:length]
    return bytes(data[:size])


def fibonacci(count):
    numbers = [1, 1]
    while len(numbers) < count:
        numbers.append(numbers[-1] + numbers[-2])
    return numbers


@pytest.mark.parametrize("boundary", [0, 64, SEGMENT_BYTES, 8 * SEGMENT_BYTES, BLOCK_BYTES, 2 * BLOCK_BYTES])
def test_every_size_around_a_boundary_comes_back(device, boundary):
    for size in range(max(boundary - 5, 0), boundary + 10):
        for data in (mixture(size, size), b"F" * size, random.Random(size).randbytes(size)):
            assert len(checked_blocks(device, data)) == -(-size // BLOCK_BYTES)


def test_noise_is_stored_between_blocks_that_are_coded(device):
    noise = random.Random(1).randbytes(BLOCK_BYTES)
    blocks = checked_blocks(device, bytes(BLOCK_BYTES) + noise + mixture(1, BLOCK_BYTES) + b"!")
    assert [kind_of(block) for block in blocks] == [CODED, STORED, CODED, STORED]
    assert len(blocks[0]) < 500
    assert len(blocks[1]) < 2**16


def test_blocks_on_either_side_of_breaking_even_come_back(device):
    noise = random.Random(2).randbytes(500)
    assert {kind_of(checked_blocks(device, noise + bytes(run))[0]) for run in range(150)} == {STORED, CODED}


@pytest.mark.parametrize(("distance", "is_copied"), [(WINDOW, True), (WINDOW + 1, False)])
def test_a_copy_reaches_back_exactly_a_window(device, distance, is_copied):
    noise = random.Random(3).randbytes(2000)
    (block,) = checked_blocks(device, noise.ljust(distance, b"\0") + noise)
    assert (len(block) < 2 * len(noise)) == is_copied


def test_the_size_is_close_to_that_of_zlib(device):
    data = mixture(4, BLOCK_BYTES)
    assert len(checked_blocks(device, data)[0]) < 1.1 * len(zlib.compress(data))


def test_bytes_skewed_past_the_longest_code_come_back(device):
    """Rare bytes with the counts that make the deepest tree, in noise that leaves nothing to copy."""
    rng, rare = random.Random(7), [byte for byte, count in enumerate(fibonacci(13)[1:]) for _ in range(count)]
    data = bytes(rng.sample(rare + rng.choices(range(56, 256), k=60_000), len(rare) + 60_000))
    assert kind_of(checked_blocks(device, data)[0]) == CODED


@pytest.mark.parametrize("weights", [[], [9], [1] * 286, fibonacci(16), fibonacci(23), fibonacci(30)])
def test_codes_are_complete_and_within_their_limit(device, weights):
    counts = np.zeros(SYMBOLS, np.int32)
    for first, size, _ in ALPHABETS[:2]:
        counts[first : first + len(weights[:size])] = weights[:size]
    sizes = device.download(make_codes(device, device.upload(counts))) % (1 << SIZE_BITS)
    assert sizes[counts > 0].all()
    assert sizes[FIRST_CODE_LENGTH + sizes[:FIRST_CODE_LENGTH]].all()
    for first, size, longest in ALPHABETS:
        used = [length for length in sizes[first : first + size].tolist() if length]
        assert max(used) <= longest
        assert sum(2.0**-length for length in used) == 1


def test_links_lead_to_the_last_equal_key(device):
    data = mixture(5, BLOCK_BYTES + 3000)
    text = with_blocks(device, placed(device, data)[0], np.array([0, BLOCK_BYTES]), len(data))
    links = device.download(link_positions(device, text)).tolist()
    expected, last = [], {}
    for at in range(BLOCK_BYTES - KEY_BYTES + 1):
        key = data[at : at + KEY_BYTES]
        if key == bytes([data[max(at - 1, 0)]]) * KEY_BYTES:
            expected.append(0)
        else:
            expected.append(at - last[key] - 1 if key in last else NO_LINK)
            last[key] = at
    missed = [link for link, wanted in zip(links, expected, strict=False) if link != wanted]
    assert len(missed) < 0.1 * len(expected)  # keys push each other out of the table
    assert len(missed) - missed.count(NO_LINK) < 10  # and a few have the same slot and check


def test_the_bytes_depend_neither_on_the_device_nor_on_the_padding(device):
    data = mixture(6, 5 * BLOCK_BYTES + 777) + b"F" * 50
    with Cpu(1) as cpu:
        expected = compress(cpu, *placed(cpu, data)).tobytes()
    assert compress(device, *placed(device, data, b"F")).tobytes() == expected


@pytest.mark.parametrize("sizes", [[], [1], [BLOCK_BYTES, 3, BLOCK_BYTES + 1, 200_000, *range(90, 110)]])
def test_parts_of_any_size_each_become_one_member(device, sizes):
    data = mixture(8, sum(sizes) + 5 * len(sizes))
    ends = np.cumsum([size + 5 for size in sizes], dtype=np.int64)
    starts = ends - np.array(sizes, np.int64)
    members, bounds = gzip_members(device, placed(device, data)[0], starts, ends)
    assert len(bounds) == len(sizes) + 1
    for start, end, member in zip(starts, ends, np.split(device.download(members), bounds[1:]), strict=False):
        inflater = zlib.decompressobj(31)
        assert inflater.decompress(member) == data[start:end]
        assert (inflater.eof, inflater.unused_data) == (True, b"")
