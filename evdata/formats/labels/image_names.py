"""Which instant an image's file name stands for.

`take_5040000us.png` is at that time on its stream's own clock, and `frame_0012.png` is a frame.
"""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from evdata.core.errors import FormatError
from evdata.formats.labels.label_file import Target

# What Label Studio puts before an uploaded file's name, and Roboflow after it.
_ADDED = re.compile(r"^(?=\d*[a-f])[0-9a-f]{8}(-|__)|_(png|jpe?g)\.rf\.\w+$")
_STAMPED = re.compile(r"(.*)_(-?\d{1,18})us")
_NUMBERED = re.compile(r"(.*\D|)(\d{1,18})\D*")
_MAX_NAME_LENGTH = 255


class Placed(NamedTuple):
    times: dict[int, int]
    """By an image's place in the list. Other recordings' images are missing."""
    counts_frames: bool


class _Name(NamedTuple):
    place: int
    text: str
    folders: tuple[str, ...]
    prefix: str
    number: int
    is_time: bool


def stamped(recording: str, t: int) -> str:
    """The stem for an image taken at `t`, in its stream's own time."""
    return f"{recording}_{t:012d}us"


def place_images(path: Path, files: Sequence[str], target: Target) -> Placed:
    names = [_parsed(path, place, file) for place, file in enumerate(files)]
    own = [name for name in names if target.recording in (name.prefix, name.prefix.rstrip("_-. "))]
    names = own or [name for name in names if target.recording in name.folders] or names
    if not names:
        return Placed({}, False)
    number, repeats = Counter(name.number for name in names).most_common(1)[0]
    if repeats > 1:
        first, second = [name.text for name in names if name.number == number][:2]
        raise _mixed(path, first, second, target)
    frames = target.frame_times.tolist()
    stranger = next((name for name in names if name.prefix != names[0].prefix), None)
    if all(name.is_time for name in names):
        if not own:
            raise FormatError(
                f"{path} has images of the recording {names[0].prefix!r}, and none of "
                f"{target.recording!r}; check the recording"
            )
        return Placed({name.place: name.number for name in names}, False)
    if len(names) == len(frames) and target.first_frame is None:
        in_order = sorted(names, key=lambda name: (_natural(name.prefix), name.number))
        return Placed({name.place: t for name, t in zip(in_order, frames, strict=True)}, True)
    if stranger:
        raise _mixed(path, names[0].text, stranger.text, target)
    start = _first_number(path, names, target)
    return Placed({name.place: frames[name.number - start] for name in names}, True)


def _parsed(path: Path, place: int, text: str) -> _Name:
    file = PurePosixPath(text.replace("\\", "/"))
    stem = _ADDED.sub("", file.stem[-_MAX_NAME_LENGTH:])
    if not (match := _STAMPED.fullmatch(stem) or _NUMBERED.fullmatch(stem)):
        raise FormatError(f"{path}: {text[-80:]!r} has no frame number in its name; give it one")
    return _Name(place, text, file.parts[:-1], match[1], int(match[2]), match.re is _STAMPED)


def _natural(text: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text)


def _mixed(path: Path, first: str, second: str, target: Target) -> FormatError:
    return FormatError(
        f"{path} mixes sequences, such as {first[-80:]!r} and {second[-80:]!r}; give one "
        f"sequence, or start its images' names with {target.recording!r}"
    )


def _first_number(path: Path, names: list[_Name], target: Target) -> int:
    count, numbers = target.frame_count(path), np.array([name.number for name in names])
    low, high = numbers.min(), numbers.max()
    starts = (0, 1) if target.first_frame is None else (target.first_frame,)
    fitting = [start for start in starts if start <= low and high < start + count]
    if not fitting:
        raise FormatError(
            f"{path} numbers its images {low} to {high}, and {target.recording} has {count} "
            "frames; check the recording, or give the first frame's number with --first-frame"
        )
    if len(fitting) > 1:
        raise FormatError(
            f"{path} numbers its images {low} to {high}, which may count from 0 or from 1; "
            "say which with --first-frame"
        )
    return fitting[0]
