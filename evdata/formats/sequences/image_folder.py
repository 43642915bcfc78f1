"""A folder of images or of 16-bit depth maps, with whatever says when they were taken."""

import re
from itertools import pairwise
from pathlib import Path, PurePosixPath

import numpy as np

from evdata.core.errors import FormatError
from evdata.formats.hints import Hints
from evdata.formats.sequences import depth, frame_times
from evdata.formats.sequences.folders import entries, image_folder, list_images
from evdata.formats.sequences.images import (
    Timed,
    frames,
    read_16_bit,
    read_image,
    read_pixels,
    size_of,
)
from evdata.formats.sequences.times_file import TimesFile, read_times_file
from evdata.formats.source import Source, StreamInfo

MADE_UP_TIMES = "frame times are made up"
"""Starts the note on a folder with no times."""
_MADE_UP_FPS = 30.0
_MAX_MISSING_SHARE = 0.1
_TIMES = r"(time_?stamps?|times?|stamps|ts|pts)([-_ ](s|sec|ms|us|ns))?"
_TEXT = r"\.(txt|csv|tsv)"


def open_image_folder(path: Path, hints: Hints) -> Source:
    folder = image_folder(path) or path
    images = list_images(folder)
    first = read_pixels(images[0])
    source = Source("image folder", "camera", {})
    timed = time_images(folder, images, hints, source)
    if first.dtype == np.uint16 and first.ndim == 2:
        scale = hints.depth_scale
        if not scale:
            scale, origin = depth.stated_scale(folder)
            source.notes.append(f"depth is in units of {scale:g} m, as {origin.name} states")
        source.streams["depth"] = StreamInfo("depth", size_of(first), depth_scale=scale)
        source.packets = frames(source, "depth", timed, read_16_bit)
    else:
        source.streams["rgb"] = StreamInfo("frames", size_of(first))
        source.packets = frames(source, "rgb", timed, read_image)
    return source


def companions(path: Path) -> list[Path]:
    folder = image_folder(path) or path
    beside = [*_times_files(folder), *depth.stated_scales(folder)]
    return [file for file in beside if not file.absolute().is_relative_to(path.absolute())]


def time_images(folder: Path, images: list[Path], hints: Hints, source: Source) -> Timed:
    """By a times file, else by the names, else at a steady rate. The source's notes say which."""
    if found := _times_files(folder):
        listing = read_times_file(found[0])
        if not listing.values:
            raise FormatError(f"{listing.path} has no times; give it a row for each image")
        timed = paired(listing, listing.times(hints.time_unit), images, source)
        unit = f", in {listing.unit(hints.time_unit)}" if any(listing.values) else ""
        source.notes.append(f"frame times are from {listing.path.name}{unit}")
        return timed
    if named := frame_times.times_in_names(images, hints.time_unit):
        source.notes.append(f"frame times are from the file names, in {named[1]}")
        times = frame_times.in_microseconds(*named, folder)
        return rising(list(zip(times, images, strict=True)), folder)
    if not hints.fps:
        source.notes.append(
            f"{MADE_UP_TIMES}, at {_MADE_UP_FPS:g} a second; for true ones give --fps, a times "
            "file, or --time-unit if the names are times"
        )
    numbers = _frame_numbers(images) if hints.fps else range(len(images))
    if missing := numbers[-1] + 1 - len(images):
        source.notes.append(f"{missing} missing from the numbered images are left as gaps")
    fps = hints.fps or _MADE_UP_FPS
    return [(round(n * 1e6 / fps), image) for n, image in zip(numbers, images, strict=True)]


def paired(listing: TimesFile, times: list[int], images: list[Path], source: Source) -> Timed:
    """Rows go with the files that they name, or else with the images in order."""
    if listing.files is None:
        if len(times) != len(images):
            raise FormatError(
                f"{listing.path} has {len(times):,} times for {len(images):,} images; give it one "
                "row for each image, or name the image on each row"
            )
        return rising(list(zip(times, images, strict=True)), listing.path)
    by_name = {image.name.lower(): image for image in images} | {i.name: i for i in images}
    names = [PurePosixPath(file).name for file in listing.files]
    found = [by_name.get(name) or by_name.get(name.lower()) for name in names]
    timed = sorted((t, image) for t, image in zip(times, found, strict=True) if image)
    if not timed:
        raise FormatError(
            f"{listing.path} lists files such as {names[0]!r}, and none is among the images; "
            "correct the names or remove it"
        )
    lacking = {
        f"images that {listing.path.name} does not list": len(set(images) - set(found)),
        f"images that {listing.path.name} lists but are missing": len(times) - len(timed),
    }
    source.skipped |= {what: count for what, count in lacking.items() if count}
    return rising(timed, listing.path)


def rising(timed: Timed, origin: Path) -> Timed:
    for (t, image), (next_t, next_image) in pairwise(timed):
        if next_t <= t:
            raise FormatError(
                f"{origin} puts {next_image.name} at {next_t} us, and {image.name} before it at "
                f"{t} us; times must rise, so correct them or check --time-unit"
            )
    return timed


def _times_files(folder: Path) -> list[Path]:
    """The likeliest first: in the folder, beside it under its name, or beside it for all."""
    own = re.escape(folder.absolute().name.lower())
    inside, beside = entries(folder), entries(folder.absolute().parent)
    places = (
        (inside, _TIMES),
        (inside, rf".*[-_ .]{_TIMES}|(image|frame){_TIMES}|images|frames|data|{own}"),
        (beside, rf"{own}([-_ .]{_TIMES})?|{_TIMES}[-_ ]{own}"),
        (beside, rf"((images?|frames?)[-_]?)?{_TIMES}"),
    )
    for files, stem in places:
        found = [path for name, path in files.items() if re.fullmatch(f"({stem}){_TEXT}", name)]
        if found := [path for path in found if path.is_file()]:
            return found
    return []


def _frame_numbers(images: list[Path]) -> list[int]:
    """From 0. A few missing numbers are dropped frames, whose time still passed."""
    for column in filter(frame_times.counts, frame_times.numbers_in_names(images)):
        if column[-1] - column[0] + 1 - len(images) <= _MAX_MISSING_SHARE * len(images):
            return [int(number - column[0]) for number in column]
    return list(range(len(images)))
