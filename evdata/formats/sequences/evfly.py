"""evfly's trajectories, as folders of `<seconds>_im.png`, `_depth.png` and data.csv, or as HDF5.

They hold no events, only frames of counts, which are not stored. A real recording is depth alone:
evfly pads it with white images, no pose and a constant forward command.
"""

import fnmatch
import re
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from evdata.core.camera import Floats
from evdata.core.errors import FormatError, not_found
from evdata.core.samples import Kind, Times
from evdata.formats.hdf5_file import opened
from evdata.formats.hints import Hints
from evdata.formats.number_table import NumberTable
from evdata.formats.sequences.folders import entries, list_images
from evdata.formats.sequences.frame_times import in_microseconds
from evdata.formats.sequences.hdf5_layouts import trajectories
from evdata.formats.sequences.hdf5_streams import Reader
from evdata.formats.sequences.images import Timed, add_images, read_image
from evdata.formats.sequences.streams import add_stream, as_rows
from evdata.formats.source import Source, StreamInfo

MAX_TRAJECTORIES = 32
_TIME, _POSE, _COMMAND = 1, [7, 8, 9, 4, 5, 6, 3], [13, 14, 15]  # its quaternions have w first
_COLUMNS = 16
_MADE_UP_COMMAND = 4, 0, 0
# What white stands for: its recorder's limit, and 0.9 of Flightmare's far plane.
_REAL_RANGE_M, _SIMULATED_RANGE_M = 30.0, 90.0
_WHITE, _FINE_WHITE = 255, 65_535


def open_evfly_folder(path: Path, hints: Hints) -> Source:
    source, listing = Source("evfly", "evfly", {}), entries(path)["data.csv"]
    table = NumberTable(listing, _COLUMNS).floats()
    if not len(table) or np.abs(table[:, _TIME]).max() > 1e12:
        raise FormatError(f"{listing} is not evfly's table of times, states and commands")
    if not _is_real(table):
        add_images(source, "rgb", StreamInfo("frames"), _timed(path, "im"))
    info = StreamInfo("depth", depth_scale=_range_m(source, table, hints) / _WHITE)
    add_images(source, "depth", info, _timed(path, "depth"), _read_depth)
    _add_states(source, str, np.rint(table[:, _TIME] * 1e6).astype(np.int64), table, "")
    return source


def open_evfly_hdf5(path: Path, hints: Hints) -> Source:
    """Where several trajectories are read, each has its name as a prefix, and its own clock."""
    source = Source("evfly HDF5", "evfly", {})
    with opened(path) as file:
        chosen = _chosen(path, list(trajectories(file)), hints)
        for name in chosen:
            prefix = re.sub(r"[^\w-]", "_", name, flags=re.ASCII) if len(chosen) > 1 else ""
            _add_trajectory(source, Reader(source, path), file[name], prefix, hints)
    return source


def _chosen(path: Path, names: list[str], hints: Hints) -> list[str]:
    chosen = [n for n in names if any(fnmatch.fnmatchcase(n, t) for t in hints.topics or ["*"])]
    if not chosen:
        raise not_found("trajectory", hints.topics[0], names, str(path))
    if len(chosen) > MAX_TRAJECTORIES:
        raise FormatError(
            f"{path} has {len(chosen):,} trajectories and a recording holds {MAX_TRAJECTORIES}; "
            f"choose some, as in --topics {chosen[0]}"
        )
    return chosen


def _add_trajectory(
    source: Source, reader: Reader, group: h5py.Group, prefix: str, hints: Hints
) -> None:
    def named(stream: str) -> str:
        return f"{prefix}.{stream}" if prefix else stream

    table = reader.whole(group["data"]).astype(float)
    times = reader.in_microseconds(table[:, _TIME], "s")
    if "ims" in group and not _is_real(table):
        info = StreamInfo("frames", clock=prefix)
        reader.add_frames(named("rgb"), info, group["ims"], times, _grey)
    if "depths" in group:
        scale = (group.attrs.get("far_m") or _range_m(source, table, hints)) / _FINE_WHITE
        info = StreamInfo("depth", clock=prefix, depth_scale=float(scale))
        convert = partial(_whole_levels, white=_FINE_WHITE)
        reader.add_frames(
            named("depth"), info, group["depths"], times, lambda d: _known(convert(d))
        )
    _add_states(source, named, times, table, prefix)
    source.skip("frames of event counts", len(group.get("evs", ())))


def _add_states(
    source: Source, named: Callable[[str], str], times: Times, table: Floats, clock: str
) -> None:
    if _is_real(table):
        source.notes.append("a real recording's images and commands are made up, and not stored")
        return
    commands = np.hstack([table[:, _COMMAND], np.zeros((len(table), 3))])
    states: dict[Kind, Floats] = {"poses": table[:, _POSE], "commands": commands}
    if (table[:, _COMMAND] == _MADE_UP_COMMAND).all():
        source.notes.append("the commands are evfly's constant stand-in, and not stored")
        del states["commands"]
    for kind, values in states.items():
        kept = np.isfinite(values).all(-1)
        rows = as_rows(kind, times[kept], values[kept])
        add_stream(source, named(kind), StreamInfo(kind, clock=clock), [rows])


def _is_real(table: Floats) -> bool:
    return not table[:, _POSE].any()


def _range_m(source: Source, table: Floats, hints: Hints) -> float:
    if hints.depth_scale:
        return hints.depth_scale * _WHITE
    metres = _REAL_RANGE_M if _is_real(table) else _SIMULATED_RANGE_M
    source.notes.append(
        f"white depth is taken as {metres:g} m, evfly's default; for another range give "
        "--depth-scale in metres per grey level"
    )
    return metres


def _timed(folder: Path, kind: str) -> Timed:
    pattern = re.compile(rf"(\d{{1,12}}(?:\.\d+)?)_{kind}")
    found = {Decimal(m[1]): p for p in list_images(folder) if (m := pattern.fullmatch(p.stem))}
    return list(zip(in_microseconds(list(found), "s", folder), found.values(), strict=True))


def _read_depth(path: Path) -> NDArray[np.uint16]:
    grey = read_image(path)
    return _known(grey if grey.ndim == 2 else grey[..., 0])


def _known(levels: NDArray[Any]) -> NDArray[np.uint16]:
    """White is all that lies past the range."""
    return np.where(levels == np.iinfo(levels.dtype).max, 0, levels).astype(np.uint16)


def _grey(shares: NDArray[Any]) -> NDArray[Any]:
    return _whole_levels(shares, _WHITE)


def _whole_levels(shares: NDArray[Any], white: int) -> NDArray[Any]:
    with np.errstate(all="ignore"):
        return np.rint(np.nan_to_num(shares).clip(0, 1) * float(white)).astype(
            np.min_scalar_type(white)
        )
