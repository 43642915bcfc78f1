"""Decompresses many chunks of Blosc-zstd, which DSEC and RVT use, in a few calls without the GIL.

A chunk has a header of 16 bytes, then where each of its blocks starts. A block is a length and a
zstd frame, or its plain bytes if those are no longer. Bytes are shuffled block by block.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import zstandard
from numpy.typing import NDArray

from evdata.core.jit import kernel

Bytes = NDArray[np.uint8]

_HEADER = 16
_VERSION = 2
_SHUFFLED, _STORED, _UNSPLIT_ZSTD = 0x01, 0x02, 0x90
_SMALLEST_USUAL_BLOCK = 1 << 12
_START, _LENGTH, _PLAIN_LENGTH, _IS_SHUFFLED = range(4)


def decompress(chunks: Sequence[tuple[int, bytes]], out: NDArray[Any]) -> bool:
    """Fill `out` from HDF5's chunks, each with its mask of filters left out.

    Return `False` for Blosc's other codecs and for damage, which are left to the library.
    """
    data = np.frombuffer(b"".join(stored for _, stored in chunks), np.uint8)
    layout = np.array([(left_out, len(stored)) for left_out, stored in chunks])
    blocks = np.empty((out.nbytes // _SMALLEST_USUAL_BLOCK + len(chunks), 4), np.int64)
    count = _list_blocks(data, layout, out.nbytes // len(chunks), out.itemsize, blocks)
    if count < 0:
        return False
    blocks, plain = blocks[:count], b""
    frames = blocks[blocks[:, _LENGTH] != blocks[:, _PLAIN_LENGTH]].astype(np.uint64)
    if len(frames):
        segments: Any = zstandard.BufferWithSegments(data.data, frames[:, :2].tobytes())
        try:
            pieces: Any = zstandard.ZstdDecompressor().multi_decompress_to_buffer(
                segments, decompressed_sizes=frames[:, _PLAIN_LENGTH].tobytes()
            )
        except zstandard.ZstdError:
            return False
        plain = b"".join(pieces)
        if len(plain) != frames[:, _PLAIN_LENGTH].sum():
            return False
    _unshuffle(blocks, data, np.frombuffer(plain, np.uint8), out.ravel().view(f"u{out.itemsize}"))
    return True


@kernel
def _word(data: Bytes, at: int) -> int:
    return int(data[at] + 256 * (data[at + 1] + 256 * (data[at + 2] + 256 * data[at + 3])))


@kernel
def _note(row: NDArray[np.int64], start: int, length: int, plain: int, is_shuffled: int) -> None:
    """Assigning a tuple would take numba a second longer to compile."""
    row[_START], row[_LENGTH], row[_PLAIN_LENGTH], row[_IS_SHUFFLED] = (
        start,
        length,
        plain,
        is_shuffled,
    )


@kernel
def _list_blocks(
    data: Bytes, layout: NDArray[np.int64], size: int, width: int, blocks: NDArray[np.int64]
) -> int:
    """Fill a row for each block of chunks of `size` plain bytes. Return their count, or -1."""
    count = end = 0
    for number in range(len(layout)):
        start, end = end, end + layout[number, 1]
        is_bare = layout[number, 0] != 0
        if not is_bare and (end - start < _HEADER or data[start] != _VERSION):
            return -1
        if is_bare or data[start + 2] & _STORED:
            start += 0 if is_bare else _HEADER
            if end - start != size or count == len(blocks):
                return -1
            _note(blocks[count], start, size, size, 0)
            count += 1
            continue
        flags, step = data[start + 2], _word(data, start + 8)
        if flags & ~_SHUFFLED != _UNSPLIT_ZSTD or data[start + 3] != width:
            return -1
        if _word(data, start + 4) != size or not step or step % width:
            return -1
        for block in range((size + step - 1) // step):
            entry = start + _HEADER + 4 * block
            if entry + 4 > end or count == len(blocks):
                return -1
            at = start + _word(data, entry) + 4
            if at > end or at + _word(data, at - 4) > end:
                return -1
            plain = min(step, size - block * step)
            _note(blocks[count], at, _word(data, at - 4), plain, flags & _SHUFFLED)
            count += 1
    return count


@kernel
def _unshuffle(blocks: NDArray[np.int64], data: Bytes, plain: Bytes, out: NDArray[Any]) -> None:
    taken = done = 0
    for row in range(len(blocks)):
        start, size = blocks[row, _START], blocks[row, _PLAIN_LENGTH]
        if blocks[row, _LENGTH] == size:
            source = data[start : start + size]
        else:
            source, taken = plain[taken : taken + size], taken + size
        count = size // out.itemsize
        values, done = out[done : done + count], done + count
        if out.itemsize == 1 or not blocks[row, _IS_SHUFFLED]:
            target = values.view(np.uint8)
            for i in range(size):
                target[i] = source[i]
            continue
        for i in range(count):
            values[i] = source[i]
        for byte in range(1, out.itemsize):
            plane, weight = source[byte * count :], out.dtype.type(1 << 8 * byte)
            for i in range(count):
                values[i] += plane[i] * weight
