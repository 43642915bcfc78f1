"""Runs a trained detector over a recording or a file."""

import tempfile
from pathlib import Path
from typing import Any

from evdata.core import progress
from evdata.core.errors import FormatError
from evdata.ingest.files import store_files
from evdata.ingest.stages import NamedFile
from evdata.store.change import Change, Outcome
from evdata.store.dataset import is_dataset
from evdata.store.dataset import open as open_dataset
from evdata.store.events.windows import Cut
from evdata.store.recording import Recording
from evdata.tasks.drone.detector import Detector
from evdata.tasks.drone.live_stages import PredictDrone


def predict(options: PredictDrone) -> Outcome:
    if options.recording is not None:
        return _predict(open_dataset(options.source)[options.recording], options)
    if is_dataset(options.source):
        raise FormatError(f"{options.source} is a dataset; name one of its recordings after it")
    # A scratch dataset gives a file the same windows, in the same bounded memory.
    with tempfile.TemporaryDirectory() as folder:
        path, scratch = Path(options.source).expanduser(), open_dataset(folder, create=True)
        recording = Recording(scratch, "file")
        entries = store_files(recording, [NamedFile(stream=None, path=path)], options)
        scratch.commit(Change({recording.name: entries}), "predict")
        return _predict(recording, options)


def _predict(recording: Recording, options: PredictDrone) -> Outcome:
    detector = Detector.open(options.weights)
    card = detector.card
    events = recording.events()
    start, stop = events.span
    times = list(range(start + card.window_us // 2, stop + card.window_us // 2, card.window_us))
    if recording.names("frames"):
        recording.clocks_between(events.name, recording.frames().name)
        reach = card.window_us // 2
        times = [t for t in recording.frames().times.tolist() if start - reach <= t < stop + reach]
    detections: list[dict[str, Any]] = []
    for t in progress.track(times, "predict"):
        for box in detector.find(Cut(card.window_us).at(events, t), t, options.min_score):
            numbers = {key: round(float(box[key]), 3) for key in ("x", "y", "w", "h", "score")}
            detections.append({"t": t, **numbers, "class": card.classes[box["class_id"]]})
    lines = [
        "{t} {class} {score:.2f} {x:.1f} {y:.1f} {w:.1f} {h:.1f}".format(**d) for d in detections
    ]
    return Outcome("\n".join(["t class score x y w h", *lines]), {"detections": detections})
