"""A folder of images or of 16-bit depth maps, with whatever says when they were taken."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path, PurePosixPath

import numpy as np

from evdata.core.errors import FormatError
from evdata.core.samples import Image
from evdata.core.words import counted
from evdata.formats.hints import Hints
from evdata.formats.sequences import depth, frame_times
from evdata.formats.sequences.folders import entries, image_folder, list_images
from evdata.formats.sequences.images import Timed, add_images, read_16_bit, read_pixels
from evdata.formats.sequences.times_file import TimesFile, read_times_file
from evdata.formats.source import Source, StreamInfo

MADE_UP_TIMES = "frame times are made up"
"""Starts the note on a folder with no times."""
_MADE_UP_FPS = 30.0
_FEWEST_PHOTO_LEVELS = 100
_MAX_MISSING_SHARE = 0.1
_TIMES = r"(time_?stamps?|times?|stamps|ts|pts)([-_ ](s|sec|ms|us|ns))?"
_TEXT = r"\.(txt|csv|tsv)"


def open_image_folder(path: Path, hints: Hints) -> Source:
    folder = image_folder(path) or path
    images = list_images(folder)
    source = Source("image folder", "camera", {})
    source.skip("subfolders", sum(entry.is_dir() for entry in entries(folder).values()))
    timed = _time_images(folder, images, hints, source)
    if not _is_16_bit(images[0]):
        add_images(source, "rgb", StreamInfo("frames"), timed)
    elif not (hints.depth_scale or depth.stated_scales(folder)) and _is_padded_photo(images[0]):
        source.notes.append("its 16-bit images are taken as a camera's, and keep their top 8 bits")
        add_images(source, "rgb", StreamInfo("frames"), timed, _top_byte)
    else:
        scale = hints.depth_scale
        if not scale:
            scale, origin = depth.stated_scale(folder)
            source.notes.append(f"depth is in units of {scale:g} m, as {origin.name} states")
        add_images(source, "depth", StreamInfo("depth", depth_scale=scale), timed, read_16_bit)
    return source


def companions(path: Path) -> list[Path]:
    folder = image_folder(path) or path
    beside = [file for files in _possible_times_files(folder) for file in files]
    if _is_16_bit(list_images(folder)[0]):
        beside += depth.stated_scales(folder)
    return [file for file in beside if not file.absolute().is_relative_to(path.absolute())]


def _is_16_bit(image: Path) -> bool:
    pixels = read_pixels(image)
    return pixels.dtype == np.uint16 and pixels.ndim == 2


def _is_padded_photo(image: Path) -> bool:
    """A camera puts its 10 or 12 bits at the top, as in TUM-VI. Depth uses the lowest bits too."""
    levels = np.unique(read_16_bit(image))
    is_padded = len(levels) > _FEWEST_PHOTO_LEVELS and not (levels % 16).any()
    return is_padded and "depth" not in f"{image.absolute().parent.name} {image.name}".lower()


def _top_byte(image: Path) -> Image:
    return (read_16_bit(image) >> 8).astype(np.uint8)


def _time_images(folder: Path, images: list[Path], hints: Hints, source: Source) -> Timed:
    """By a times file, else by the names, else at a steady rate. The source's notes say which."""
    if listing := _times_file(folder, len(images), source):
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
        source.notes.append(f"gaps are left for {counted(missing, 'missing numbered image')}")
    fps = hints.fps or _MADE_UP_FPS
    return [(round(n * 1e6 / fps), image) for n, image in zip(numbers, images, strict=True)]


def paired(listing: TimesFile, times: list[int], images: list[Path], source: Source) -> Timed:
    """Rows go with the files that they name, or else with the images in order."""
    if listing.files is None:
        if len(times) != len(images):
            raise FormatError(
                f"{listing.path} has {counted(len(times), 'time')} for "
                f"{counted(len(images), 'image')}; give it one row for each image, or name the "
                "image on each row"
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
    for what, count in lacking.items():
        source.skip(what, count)
    return rising(timed, listing.path)


def rising(timed: Timed, origin: Path) -> Timed:
    for (t, image), (next_t, next_image) in pairwise(timed):
        if next_t <= t:
            raise FormatError(
                f"{origin} puts {next_image.name} at {next_t} us, and {image.name} before it at "
                f"{t} us; times must rise, so correct them or check --time-unit"
            )
    return timed


def _times_file(folder: Path, count: int, source: Source) -> TimesFile | None:
    for paths in _possible_times_files(folder):
        listings = [found for path in paths if (found := _listing(path, count, source))]
        if len({tuple(listing.values) for listing in listings}) > 1:
            raise FormatError(
                f"{listings[0].path} and {listings[1].path.name} could both hold the frames' "
                f"times; copy the right one to {folder / 'times.txt'}, and keep no other there"
            )
        if listings:
            return listings[0]
    return None


def _listing(path: Path, count: int, source: Source) -> TimesFile | None:
    """A file that is not named for times, such as left.txt, may well hold something else."""
    if re.search(rf"(?i){_TIMES}$", path.stem):
        if not (listing := read_times_file(path)).values:
            raise FormatError(f"{path} has no times; give it a row for each image")
        return listing
    try:
        listing = read_times_file(path)
        if listing.files or len(listing.values) == count:
            return listing
        why = f"it has {counted(len(listing.values), 'row')} for {counted(count, 'image')}"
    except FormatError as error:
        why = str(error).removeprefix(str(path)).strip(": ")
    source.skip(f"{path.name} as times: {why}")
    return None


def _possible_times_files(folder: Path) -> Iterator[list[Path]]:
    """The likeliest first: in the folder, beside it under its name, or beside it for all."""
    own = re.escape(folder.absolute().name.lower())
    inside, beside = entries(folder), entries(folder.absolute().parent)
    places = (
        (inside, _TIMES),
        (inside, rf"(?!exposure).*[-_ .]{_TIMES}|(image|frame){_TIMES}|images|frames|data|{own}"),
        (beside, rf"{own}([-_ .]{_TIMES})?|{_TIMES}[-_ ]{own}"),
        (beside, rf"((images?|frames?)[-_]?)?{_TIMES}"),
    )
    for files, stem in places:
        named = re.compile(f"({stem}){_TEXT}").fullmatch
        yield [path for name, path in files.items() if named(name) and path.is_file()]


def _frame_numbers(images: list[Path]) -> list[int]:
    """From 0. A few missing numbers are dropped frames, whose time still passed."""
    for column in filter(frame_times.counts, frame_times.numbers_in_names(images)):
        if column[-1] - column[0] + 1 - len(images) <= _MAX_MISSING_SHARE * len(images):
            return [int(number - column[0]) for number in column]
    return list(range(len(images)))
