"""Tells folder layouts apart by the names in them. Nothing heavy is imported to do so."""

import re
from decimal import Decimal
from pathlib import Path

IMAGE_NAME = re.compile(r"(?i).+\.(png|jpe?g|bmp|tiff?|p[gpn]m|webp|jp2)")
NUMBER_IN_NAME = re.compile(r"(\d+(?:\.\d+)?)")
FRED_EVENTS = "event/events.raw", "event/events.hdf5"
_RECORDING_NAME = re.compile(
    r"(?i).+\.(raw|dat|aedat\d?|es|h5|hdf5|bag|db3|mcap|mp4|mov|mkv|avi)|events\.(txt|csv|np[yz])"
)


def entries(folder: Path) -> dict[str, Path]:
    """By lower-case name, without hidden ones. Empty if there is no such folder."""
    return {entry.name.lower(): entry for entry in _visible(folder)}


def find(folder: Path, *routes: str) -> Path | None:
    """The first of these lower-case relative paths that exists, in any letter case."""
    for route in routes:
        place: Path | None = folder
        for name in route.split("/"):
            place = place and entries(place).get(name)
        if place:
            return place
    return None


def list_images(folder: Path) -> list[Path]:
    """In natural order: 2 comes before 10, and 1.25 before 1.5."""

    def key(path: Path) -> tuple[list[Decimal | str], str]:
        pieces = NUMBER_IN_NAME.split(path.stem.lower())
        return [Decimal(piece) if i % 2 else piece for i, piece in enumerate(pieces)], path.name

    return sorted((path for path in _visible(folder) if IMAGE_NAME.fullmatch(path.name)), key=key)


def image_folder(folder: Path) -> Path | None:
    """The folder itself, or its only subfolder where the images sit beside their times file."""
    found = _visible(folder)
    if any(_RECORDING_NAME.fullmatch(path.name) for path in found):
        return None  # its pictures are previews, and taking only them would lose the recordings
    subfolders = [path for path in found if not IMAGE_NAME.fullmatch(path.name) and path.is_dir()]
    if any(IMAGE_NAME.fullmatch(path.name) for path in found):
        return folder
    return subfolders[0] if len(subfolders) == 1 and list_images(subfolders[0]) else None


def is_image_folder(folder: Path) -> bool:
    return image_folder(folder) is not None


def is_rpg(folder: Path) -> bool:
    return "events.txt" in entries(folder)


def is_dsec(folder: Path) -> bool:
    return any(any(folder.glob(route)) for side in ("left", "right") for route in dsec_events(side))


def dsec_events(side: str) -> tuple[str, str]:
    """As the whole dataset's archives unpack, and as one sequence's do."""
    return f"events/{side}/events.h5", f"*events_{side}/events.h5"


def is_fred(folder: Path) -> bool:
    return bool(find(folder, *FRED_EVENTS))


def is_evfly(folder: Path) -> bool:
    names = entries(folder)
    return "data.csv" in names and any(name.endswith(("_im.png", "_depth.png")) for name in names)


def boxes_beside(path: Path) -> Path | None:
    """The `_bbox.npy` of a `_td.dat`, or of its copy in HDF5."""
    match = re.fullmatch(r"(?i)(.+)_td(\.dat|(\.dat)?\.h5)", path.name)
    boxes = match and path.with_name(f"{match[1]}_bbox.npy")
    return boxes if boxes and boxes.is_file() else None


def has_boxes_beside(path: Path) -> bool:
    return boxes_beside(path) is not None


def _visible(folder: Path) -> list[Path]:
    found = sorted(folder.iterdir()) if folder.is_dir() else []
    return [entry for entry in found if not entry.name.startswith(".")]
