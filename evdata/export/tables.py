"""Circles and 3D tracks as CSV: a file for each recording, in a folder for each split."""

from collections import Counter
from pathlib import Path

import numpy as np

from evdata.core.circles import circles
from evdata.core.errors import NotFoundError, NotReadyError
from evdata.core.samples import Rows
from evdata.core.tracks import DEVIATIONS, QUANTITIES, states_of
from evdata.export.clips import labelled_clips
from evdata.export.selection import Selection

_USUAL_TRACKS = "ball"
_STATE = ["x", "y", "z", "vx", "vy", "vz", "wx", "wy", "wz"]


def write_circles_set(folder: Path, selection: Selection) -> Counter[str]:
    counts = Counter[str]()
    for clip in labelled_clips(selection, ("events", "frames")):
        # Cutting a box to the image would move its centre.
        boxes = clip.recording.labels[selection.label_set].with_classes(selection.classes).boxes
        boxes = boxes[np.isin(boxes["t"], clip.labels.times[:: selection.options.every])]
        found = circles(boxes)
        columns = {"t_us": found["t"], **{name: found[name] for name in ("x", "y", "radius")}}
        columns |= {name: boxes[name] for name in ("class_id", "track_id", "doubt")}
        _write(folder / clip.split / f"{clip.name}.csv", columns)
        counts[clip.split] += len(boxes)
    return counts


def write_tracks_set(folder: Path, selection: Selection) -> Counter[str]:
    name, counts, having = _track_set(selection), Counter[str](), []
    for recording in selection.recordings:
        if name not in recording.tracks:
            selection.leave_out(recording, f"it has no tracks {name!r}")
        elif changed := recording.tracks.stale(name):
            raise NotReadyError(
                f"the tracks {name!r} of {recording.name} are stale, since {changed[0]} changed; "
                "run `evdata label ball` again"
            )
        else:
            having.append(recording)
    for stretch in selection.stretches(having):
        rows = stretch.recording.tracks[name]
        first, stop = rows["t"].searchsorted([stretch.t0, stretch.t1])
        rows = rows[first : stop : selection.options.every]
        names = [*_STATE, *(f"sd_{each}" for each in _STATE)]
        values = states_of(rows, (*QUANTITIES, *DEVIATIONS)).T
        columns = {"t_us": rows["t"], **dict(zip(names, values, strict=True))}
        columns |= {field: rows[field] for field in ("track_id", "contact", "doubt")}
        _write(folder / stretch.split / f"{stretch.recording.name}.csv", columns)
        counts[stretch.split] += len(rows)
    return counts


def _track_set(selection: Selection) -> str:
    known = sorted({name for recording in selection.recordings for name in recording.tracks})
    if not known:
        raise NotReadyError("there are no 3D tracks to export; run `evdata label ball` first")
    name = selection.options.labels or (known[0] if len(known) == 1 else _USUAL_TRACKS)
    if name not in known:
        raise NotFoundError(f"no track set {name!r}; give --labels one of {', '.join(known)}")
    return name


def _write(path: Path, columns: dict[str, Rows]) -> None:
    path.parent.mkdir(exist_ok=True)
    formats = ["%.7g" if column.dtype.kind == "f" else "%d" for column in columns.values()]
    table = np.rec.fromarrays(list(columns.values()))
    np.savetxt(path, table, formats, ",", header=",".join(columns), comments="")
