"""The video that `predict` writes: the events, with what a model made of them drawn on top."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from queue import Full, Queue
from tempfile import TemporaryDirectory
from typing import Self

import cv2

from evdata.core.errors import ConflictError, FormatError
from evdata.core.model import Size
from evdata.core.samples import Image
from evdata.formats.video import write_video

RATE_HZ = 30

_LEAST_WIDTH = 640
_WAITING_PICTURES = 8
_LONGEST_HOLD_FRAMES = 10 * RATE_HZ
_POLL_S = 0.1

Draw = Callable[[], Image]


def picture_size(sensor: Size) -> Size:
    """Small sensors grow by a whole factor, so that single events and text survive encoding."""
    factor = -(-_LEAST_WIDTH // sensor[0])
    return sensor[0] * factor, sensor[1] * factor


def require_new(path: Path) -> None:
    if path.exists():
        raise ConflictError(f"{path} exists; remove it, or give another name")


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """A draft, which becomes `path` if it was written and the block ends well."""
    require_new(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".evdata-", dir=path.parent) as folder:
        yield (draft := Path(folder, path.name))
        if draft.exists():
            draft.rename(path)


class OverlayVideo:
    """Draws and encodes on a thread of its own. Without a path, it does nothing.

    The video runs in real time, or `slowed` by a factor: each picture stays until the next one's
    time. A live source never waits for the encoder, whose pictures are left out instead.
    """

    def __init__(self, path: Path | None, is_live: bool = False, slowed: float = 1) -> None:
        if path and path.suffix.lower() != ".mp4":
            raise FormatError(f"the video {path} will be an MP4; end its name with .mp4")
        self._path, self._is_live, self._frames_per_us = path, is_live, RATE_HZ * slowed / 1e6
        self._waiting: Queue[tuple[int, Draw] | None] = Queue(_WAITING_PICTURES)
        self._start: int | None = None
        self._latest = -1
        self._open = ExitStack()

    def __enter__(self) -> Self:
        if self._path:
            draft = self._open.enter_context(new_file(self._path))
            thread = self._open.enter_context(ThreadPoolExecutor(1))
            self._writing = thread.submit(write_video, draft, self._frames(), RATE_HZ)
            self._open.callback(self._writing.result)
            self._open.callback(self._put, None)
        return self

    def __exit__(self, *failure: object) -> None:
        """What was drawn before a failure or Ctrl-C is kept."""
        self._open.close()

    def add(self, t: int, draw: Draw) -> None:
        """`draw` gives an RGB picture. It is called later, and only if a frame is due at `t`."""
        self._start = t if self._start is None else self._start
        number = round((t - self._start) * self._frames_per_us)
        if self._path and number > self._latest and not (self._is_live and self._waiting.full()):
            self._latest = number
            self._put((number, draw))

    def _put(self, item: tuple[int, Draw] | None) -> None:
        while not self._writing.done():
            with suppress(Full):
                return self._waiting.put(item, timeout=_POLL_S)
        return self._writing.result()

    def _frames(self) -> Iterator[Image]:
        shown: list[Image] = []
        done = 0
        for number, draw in iter(self._waiting.get, None):
            yield from shown * min(number - done, _LONGEST_HOLD_FRAMES)
            picture = draw()
            below, right = (side % 2 for side in picture.shape[:2])  # H.264 needs even sides
            shown = [cv2.copyMakeBorder(picture, 0, below, 0, right, cv2.BORDER_REPLICATE)]
            done = number + 1
            yield from shown
