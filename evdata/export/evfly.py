"""evfly's training files: a group for each trajectory, with a row for each depth frame.

`evs[i]` holds the events between depth frames i and i + 1, as 0.2 times brighter minus darker.
The columns of `data` are the row number, seconds, desired speed, orientation (w, x, y, z),
position, velocity, commanded velocity, thrust, commanded body rates and a collision flag.
"""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import h5py
import numpy as np
from numpy.typing import NDArray

from evdata.core import progress
from evdata.core.errors import NotReadyError
from evdata.core.events import Events
from evdata.core.labels import spans_around, within
from evdata.core.samples import Kind, Rows, Times, nearest_index
from evdata.export.clips import part_name
from evdata.export.selection import Selection, Stretch
from evdata.represent.brightness import grey
from evdata.represent.reprojection import Reprojection
from evdata.store.depth_stream import Depth, in_metres
from evdata.store.recording import Recording

_REAL_FAR_M, _FLOWN_FAR_M = 30.0, 90.0
"""The depth that is 1 in evfly's real recordings, and in its simulated flights with commands."""
_CONTRAST = 0.2
_PLACEHOLDER_SPEED = 4.0
"""evfly divides by the speed, and gives its own real recordings this one, straight ahead."""
_HOLE_FILLER = np.ones((5, 5), np.uint8)

_Streams = dict[str, Any]
"""By kind."""


def write_evfly_set(folder: Path, selection: Selection) -> Counter[str]:
    counts, found = Counter[str](), {}
    for recording in selection.recordings:
        if streams := _streams(recording, selection):
            found[recording.name] = streams
    are_flown = all("commands" in streams for streams in found.values())
    far_m = selection.options.far_m or (_FLOWN_FAR_M if are_flown else _REAL_FAR_M)
    selection.notes.append(f"a depth of 1 is {far_m:g} m")
    for stretch in selection.stretches([r for r in selection.recordings if r.name in found]):
        recording, streams = stretch.recording, found[stretch.recording.name]
        runs = _runs(stretch, streams)
        if not runs:
            selection.leave_out(
                recording, f"its streams share no two depth frames in {stretch.split}"
            )
            continue
        view = _depth_view(recording, streams["depth"].name, streams["events"].name)
        with h5py.File(folder / f"{stretch.split}.h5", "a") as file:
            for number, frames in enumerate(runs):
                name = part_name(recording.name, number, len(runs))
                group = file.create_group(name)
                group["dirs"], group["dirs_ids"] = name, len(file) - 1
                group.attrs["far_m"] = far_m
                _write_trajectory(group, streams, frames, view)
                counts[stretch.split] += len(frames)
    return counts


def _streams(recording: Recording, selection: Selection) -> _Streams:
    kinds: tuple[Kind, ...] = ("events", "depth", "poses", "commands")
    names: dict[Kind, str] = {
        kind: found[0] for kind in kinds if (found := selection.streams(recording, kind))
    }
    if missing := [kind for kind in kinds[:2] if kind not in names]:
        selection.leave_out(recording, f"it has no {missing[0]}")
        return {}
    for name in selection.streams(recording, "frames")[::-1]:
        if recording.share_pixels(name, names["events"]):
            names["frames"] = name
    recording.clocks_between(*names.values())
    if "commands" not in names:
        selection.notes.append(
            f"{recording.name} has no commands, so it holds evfly's placeholder of "
            f"{_PLACEHOLDER_SPEED:g} m/s ahead; train only depth on it"
        )
    return {kind: recording[name] for kind, name in names.items()}


def _runs(stretch: Stretch, streams: _Streams) -> list[range]:
    """The depth frames that events and commands cover, broken wherever one is missing."""
    times = streams["depth"].times
    step = int(np.median(np.diff(times))) if len(times) > 1 else 0
    start, stop = streams["events"].span
    usable = (max(start - step, stretch.t0) <= times) & (times < min(stop + step, stretch.t1))
    if "commands" in streams:
        usable &= within(times, spans_around(streams["commands"].times))
    edges = np.searchsorted(times, spans_around(times[usable], times))
    return [range(first, end) for first, end in edges.tolist() if end - first > 1]


def _depth_view(recording: Recording, depth: str, camera: str) -> Callable[[int], Depth]:
    """From a frame's number to its metres as the camera would have measured them."""
    stream = recording.depth(depth)
    if recording.share_pixels(depth, camera):
        return stream.__getitem__
    if not recording.is_calibrated(depth, camera):
        raise NotReadyError(
            f"the rig of {recording.name} does not place {depth} and {camera}; "
            "run `evdata calibrate` or `evdata rig import`"
        )
    reproject = Reprojection(recording.rig, depth, camera)
    return lambda number: in_metres(reproject(stream.raw(number), stream.scale), stream.scale)


def _write_trajectory(
    group: h5py.Group, streams: _Streams, frames: range, view: Callable[[int], Depth]
) -> None:
    events, depth, video = streams["events"], streams["depth"], streams.get("frames")
    times, shape = depth.times[frames.start : frames.stop], events.size[::-1]
    data = _states(times, streams)
    group["data"], group["desvel"], group["trajlength"] = data, data[:, 2], len(times)

    def images(name: str, count: int, dtype: str = "f4", fill: float = 0) -> h5py.Dataset:
        # evfly imports no HDF5 plugin, and LZF comes with h5py.
        layout = {"chunks": (1, *shape), "compression": "lzf", "fillvalue": fill}
        return group.create_dataset(name, (count, *shape), dtype, **layout)

    depths, known = images("depths", len(times)), images("depths_known", len(times), "?")
    ims, evs = images("ims", len(times), fill=1), images("evs", len(times) - 1)
    for row, t in enumerate(progress.track(times.tolist(), group.name[1:])):
        metres = view(frames[row])
        depths[row], known[row] = _filled(metres / group.attrs["far_m"]), np.isfinite(metres)
        if video is not None and (number := video.nearest(t)) is not None:
            ims[row] = grey(video[number]) / 255
        if row:
            evs[row - 1] = _brightness_change(events.window(int(times[row - 1]), t))


def _states(times: Times, streams: _Streams) -> NDArray[np.float32]:
    data = np.zeros((len(times), 21), np.float32)
    data[:, 0], data[:, 1] = np.arange(len(times)), (times - times[0]) / 1e6
    # A pose of all zeros is how evfly's real recordings show that their commands are made up.
    data[:, 3], data[:, 13] = "commands" in streams, _PLACEHOLDER_SPEED
    if "poses" in streams:
        poses = _nearest_rows(streams["poses"], times)
        known = streams["poses"].rows
        axes = known["position"].T
        position = np.stack(
            [np.interp(times - times[0], known["t"] - times[0], a) for a in axes], -1
        )
        data[:, 3:7], data[:, 7:10] = np.roll(poses["orientation"], 1, -1), position
        data[:, 10:13] = np.gradient(position, (times - times[0]) / 1e6, axis=0)
    if "commands" in streams:
        commands = _nearest_rows(streams["commands"], times)
        data[:, 13:16], data[:, 17:20] = commands["velocity"], commands["angular_velocity"]
    data[:, 2] = np.median(np.linalg.norm(data[:, 13:16], axis=1)) or _PLACEHOLDER_SPEED
    return data


def _nearest_rows(stream: Any, times: Times) -> Rows:
    return stream.rows[[nearest_index(stream.times, t) for t in times.tolist()]]


def _filled(shares: Depth) -> Depth:
    """evfly has no unknown depth. A hole takes the nearest surface beside it, and else is far."""
    depth = np.minimum(np.nan_to_num(shares, nan=1), 1)
    return np.where(np.isnan(shares), cv2.erode(depth, _HOLE_FILLER), depth)


def _brightness_change(events: Events) -> NDArray[np.floating]:
    width, height = events.size
    cells, signs = events.y.astype(int) * width + events.x, 2.0 * events.p - 1
    return _CONTRAST * np.bincount(cells, signs, width * height).reshape(height, width)
