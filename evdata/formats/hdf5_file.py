"""Opens HDF5 files, whole or cut short, and words what goes wrong in them."""

import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401  (registers Blosc and other filters in whichever process reads)

from evdata.core.errors import EvdataError, FormatError, one_line

DAMAGE = (OSError, RuntimeError, LookupError, ValueError, TypeError, OverflowError, zlib.error)
"""What h5py and the codecs raise for bytes that make no sense."""


class _CutFile(io.FileIO):
    """Claims the length that its header states, since HDF5 opens no file that is shorter."""

    def __init__(self, path: Path, stated_length: int) -> None:
        super().__init__(path)
        self._stated_length = stated_length

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        if whence == os.SEEK_END:
            return super().seek(self._stated_length + offset)
        return super().seek(offset, whence)

    def readinto(self, buffer: Any, /) -> int:
        if (count := super().readinto(buffer) or 0) < len(buffer):
            raise OSError("the file ends too early")
        return count


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    with reading(path), ExitStack() as stack:
        try:
            file = h5py.File(path)
        except OSError as error:
            if not (stated := re.search(r"truncated file.*stored_eof = (\d+)", str(error))):
                raise
            file = h5py.File(stack.enter_context(_CutFile(path, int(stated[1]))))
        with file:
            yield file


def is_cut(node: h5py.HLObject) -> bool:
    return node.file.driver == "fileobj"


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except EvdataError:
        raise
    except DAMAGE as error:
        raise FormatError(
            f"{path} is damaged or cut short, as HDF5 ({one_line(error)[:200]}); copy it again"
        ) from None
