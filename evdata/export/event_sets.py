"""Training sets of events and boxes: Prophesee's, and RVT's preprocessed form of it.

Both know only instants that have a box, so any other reads as unlabelled.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np

from evdata.core import progress
from evdata.core.samples import Rows, Times
from evdata.core.threads import map_ahead
from evdata.export.clips import Clip, cut_to, labelled_clips
from evdata.export.selection import Selection
from evdata.formats.labels.prophesee import as_bbox_array, write_label_map, write_prophesee
from evdata.formats.prophesee.dat import write_dat
from evdata.formats.source import Packet, Source, StreamInfo
from evdata.represent import StackedHistogram

_DAT_WRAP_US = 2**32
_LONGEST_DAT_US = 3_600_000_000

_RVT_FOLDER = "event_representations_v2/stacked_histogram_dt=50_nbins=10"
_WINDOW_US, _SHORTEST_STEP_US, _JITTER_US = 50_000, 45_000, 2_000
_GEN1, _MEGAPIXEL = (304, 240), (1280, 720)


def write_prophesee_set(folder: Path, selection: Selection) -> Counter[str]:
    counts = Counter[str]()
    for whole in labelled_clips(selection, ("events",)):
        # Prophesee's readers do not unwrap DAT's 32-bit times.
        for clip in whole.cut(np.arange(whole.t0, whole.t1, _LONGEST_DAT_US)):
            events, origin = clip.recording.events(clip.labels.stream), _origin(clip, selection)
            if not events.count(clip.t0, clip.t1):
                selection.notes.append(f"left out {clip.name} in {clip.split}: it has no events")
                continue
            (split := folder / clip.split).mkdir(exist_ok=True)
            streams = {events.name: StreamInfo("events", events.size)}
            source = Source("evdata", "", streams, _packets(clip, origin))
            write_dat(split / f"{clip.name}_td.dat", source)
            boxes = clip.labels.boxes
            write_prophesee(split / f"{clip.name}_bbox.npy", _shifted(boxes, origin))
            if len(empty := np.setdiff1d(clip.labels.times, boxes["t"])):
                np.savetxt(split / f"{clip.name}_empty_us.txt", empty - origin, "%d")
            counts[clip.split] += len(clip.labels.times)
    write_label_map(folder, selection.classes)
    return counts


def write_rvt_set(folder: Path, selection: Selection) -> Counter[str]:
    counts, clips = Counter[str](), labelled_clips(selection, ("events",))
    for clip in clips:
        # RVT stops at a box that has no area within the last pixel's near edge.
        boxes = cut_to(clip.labels.boxes, (clip.size[0] - 1, clip.size[1] - 1))
        labelled = _on_rhythm(np.unique(boxes["t"]))
        if not len(labelled):
            selection.notes.append(f"left out {clip.name} in {clip.split}: RVT needs a box")
            continue
        boxes, origin = boxes[np.isin(boxes["t"], labelled)], _origin(clip, selection)
        sequence, ends = folder / clip.split / clip.name, _window_ends(labelled, clip.t0)
        for name in ("labels_v2", _RVT_FOLDER):
            (sequence / name).mkdir(parents=True)
        np.savez(
            sequence / "labels_v2/labels.npz",
            labels=as_bbox_array(_shifted(boxes, origin)),
            objframe_idx_2_label_idx=np.searchsorted(boxes["t"], labelled),
        )
        np.save(sequence / "labels_v2/timestamps_us.npy", labelled - origin)
        windows = sequence / _RVT_FOLDER
        np.save(windows / "timestamps_us.npy", ends - origin)
        np.save(windows / "objframe_idx_2_repr_idx.npy", np.searchsorted(ends, labelled))
        _write_histograms(windows, clip, ends)
        counts[clip.split] += len(labelled)
    if lost := sum(len(clip.labels.times) for clip in clips) - counts.total():
        selection.notes.append(f"{lost:,} instants are empty or off RVT's 50 ms steps, and unused")
    for width, height in sorted({clip.size for clip in clips} - {_GEN1, _MEGAPIXEL}):
        selection.notes.append(f"RVT knows only Gen1 and 1Mpx; set its size to {width}x{height}")
    write_label_map(folder, selection.classes)
    return counts


def _origin(clip: Clip, selection: Selection) -> int:
    """Times stay as they are if they fit in DAT's 32 bits."""
    first = min(clip.recording[clip.labels.stream].span[0], int(clip.labels.times[0]))
    start = max(first, clip.t0)
    if start >= 0 and clip.t1 <= _DAT_WRAP_US:
        return 0
    selection.time_origins[f"{clip.split}/{clip.name}"] = start
    selection.notes.append(f"times in {clip.split}/{clip.name} count from {start} us")
    return start


def _shifted(boxes: Rows, origin: int) -> Rows:
    boxes = boxes.copy()
    boxes["t"] -= origin
    return boxes


def _packets(clip: Clip, origin: int) -> Iterator[Packet]:
    events = clip.recording.events(clip.labels.stream)
    for block in progress.track(events.blocks(), clip.name):
        if block.t[0] >= clip.t1:
            return
        inside = block[slice(*np.searchsorted(block.t, [clip.t0, clip.t1]))]
        inside.t = inside.t - origin
        yield events.name, inside


def _steps(gap_us: int) -> int:
    return max(-((_JITTER_US - gap_us) // _WINDOW_US), 1)


def _on_rhythm(times: Times) -> Times:
    """The instants that steps of about a window can land on, going from the first."""
    kept = times[:1].tolist()
    for t in times[1:].tolist():
        if t - kept[-1] >= _steps(t - kept[-1]) * _SHORTEST_STEP_US:
            kept.append(t)
    return np.array(kept, np.int64)


def _window_ends(labelled: Times, start: int) -> Times:
    """Whole windows up to the first label, and then even steps from each label to the next."""
    lead_in = np.arange(labelled[0] - _WINDOW_US, start + _WINDOW_US - 1, -_WINDOW_US)[::-1]
    between = [
        a + (b - a) * np.arange(_steps(b - a)) // _steps(b - a)
        for a, b in pairwise(labelled.tolist())
    ]
    return np.concatenate([lead_in, *between, labelled[-1:]])


def _write_histograms(folder: Path, clip: Clip, ends: Times) -> None:
    events, (width, height) = clip.recording.events(clip.labels.stream), clip.size
    # RVT halves 1Mpx by torch's `nearest-exact`, which takes the odd rows and columns.
    step = 2 if clip.size == _MEGAPIXEL else 1
    taken, shape = slice(step - 1, None, step), (20, height // step, width // step)
    windows = (events.window(end - _WINDOW_US, end + 1) for end in ends.tolist())
    stacks = map_ahead(lambda window: StackedHistogram()(window)[:, taken, taken], windows)
    name = f"event_representations{'_ds2_nearest' if step == 2 else ''}.h5"
    with h5py.File(folder / name, "w") as file:
        data = file.create_dataset(
            "data", (len(ends), *shape), "u1", chunks=(1, *shape), **hdf5plugin.Blosc("zstd", 1)
        )
        for number, stack in enumerate(progress.track(stacks, clip.name, len(ends))):
            data[number] = stack
