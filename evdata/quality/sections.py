"""What the report shows of each recording, and of the labels and rigs of them all."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from evdata.core.boxes import Origin, centres, corners, tracks
from evdata.core.samples import Rows
from evdata.quality import pictures, plots
from evdata.quality.findings import Finding, start_of
from evdata.quality.labels import class_counts
from evdata.quality.survey import Survey
from evdata.store.dataset import Dataset
from evdata.store.recording import Recording

_INSTANTS, _MAX_CAMERAS = 3, 4
_DOUBTFUL = 12


def details(
    recording: Recording, surveys: dict[str, Survey], findings: list[Finding]
) -> dict[str, Any]:
    by_kind = [recording.names(kind) for kind in ("frames", "events", "depth")]
    firsts = [names[0] for names in by_kind if names]
    cameras = [*firsts, *(name for names in by_kind for name in names[1:])][:_MAX_CAMERAS]
    starts, stops = np.reshape([recording[name].span for name in cameras], (-1, 2)).T
    is_synced = all(recording.clock(name).is_synced for name in cameras)
    is_synced &= bool((starts[:, None] < stops).all())
    # Streams that have no instant in common each show their own.
    times = {name: _instants(recording, cameras if is_synced else [name]) for name in cameras}
    return {
        "timeline": plots.timeline(recording, surveys, findings),
        "syncs": [
            {
                "stream": name,
                "clock": recording.clock(name),
                "curve": curve,
                "plot": plots.sync_curves(curve),
            }
            for name, curve in recording.record.syncs.items()
        ],
        "instants": [
            {
                "seconds": (each[0] - start_of(recording, cameras[0])) / 1e6,
                "pictures": {
                    name: pictures.preview(recording, name, t)
                    for name, t in zip(cameras, each, strict=True)
                },
            }
            for each in zip(*times.values(), strict=False)
        ],
        "overlays": {
            name: pictures.overlay(recording, name, times[name][len(times[name]) // 2])
            for name in by_kind[0]
            if surveys and name in times
        },
        "is_synced": is_synced,
    }


def label_sets(recordings: Sequence[Recording]) -> dict[str, dict[str, Any]]:
    names = dict.fromkeys(name for recording in recordings for name in recording.labels)
    return {name: _statistics([r for r in recordings if name in r.labels], name) for name in names}


def doubtful(recordings: Sequence[Recording]) -> list[dict[str, Any]]:
    worst: list[tuple[Recording, str, Rows]] = []
    for recording in recordings:
        for name, labels in recording.labels.items():
            boxes = labels.boxes[labels.boxes["doubt"] > 0]
            peaks = [rows[boxes["doubt"][rows].argmax()] for rows in tracks(boxes)]
            worst += [(recording, name, boxes[[row]]) for row in peaks]
        worst = sorted(worst, key=lambda each: -each[2]["doubt"][0])[:_DOUBTFUL]
    cards = []
    for recording, name, box in worst:
        labels = recording.labels[name]
        if picture := pictures.close_up(recording, labels, box):
            cards.append(
                {
                    "picture": picture,
                    "recording": recording.name,
                    "label_set": name,
                    "class_name": labels.classes[box["class_id"][0]],
                    "doubt": box["doubt"][0],
                    "seconds": (box["t"][0] - start_of(recording, labels.stream)) / 1e6,
                }
            )
    return cards


def rigs(dataset: Dataset, recordings: Sequence[Recording]) -> dict[str, dict[str, Any]]:
    """Each rig in use, with the evidence of the take that made its present revision."""
    takes = {
        (made.facts["rig"], made.facts["revision"]): (name, made.facts["cameras"])
        for name, recording in dataset.items()
        for made in recording.record.provenance.values()
        if made.stage == "calibrate"
    }
    shown: dict[str, dict[str, Any]] = {}
    for name in dict.fromkeys(recording.record.rig for recording in recordings):
        if rig := dataset.rig(name):
            take, fits = takes.get((name, rig.revision), (None, {}))
            plot = plots.coverage({n: fit["coverage"] for n, fit in fits.items()}) if fits else None
            shown[name] = {"rig": rig, "take": take, "fits": fits, "coverage": plot}
    return shown


def _statistics(recordings: Sequence[Recording], name: str) -> dict[str, Any]:
    classes: dict[str, Counter[str]] = defaultdict(Counter)
    pieces, instants, empty = [], 0, 0
    for recording in recordings:
        labels = recording.labels[name]
        for class_name, count in class_counts(labels).items():
            classes[class_name][recording.split or "no split"] += count
        instants += len(labels.times)
        empty += len(labels.times) - len(np.unique(labels.boxes["t"]))
        pieces.append(boxes := labels.boxes.copy())
        boxes["x"], boxes["y"] = (centres(corners(boxes)) / recording[labels.stream].size).T
    boxes = np.concatenate(pieces)
    origins = zip(*np.unique(boxes["origin"], return_counts=True), strict=True)
    return {
        "instants": instants,
        "empty": empty,
        "classes": classes,
        "splits": sorted({split for counts in classes.values() for split in counts}),
        "origins": {Origin(origin).name.lower(): count for origin, count in origins},
        "plot": len(boxes) and plots.label_statistics(boxes),
    }


def _instants(recording: Recording, cameras: list[str]) -> list[int]:
    """Evenly spread over the boxes, or over the stream if it has none."""
    sets = filter(None, (pictures.labels_on(recording, name) for name in cameras[::-1]))
    times: Any = next((labels.boxes["t"] for labels in sets if len(labels.boxes)), None)
    if times is None:
        stream = recording[cameras[0]]
        start, stop = stream.span
        is_events = stream.record.kind == "events"
        times = start + (stop - start) * np.arange(100) // 100 if is_events else stream.times
    times = np.unique(times)
    middles = ((np.arange(_INSTANTS) + 0.5) * len(times) / _INSTANTS).astype(int)
    return np.unique(times[middles]).tolist()
