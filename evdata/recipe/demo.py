"""The demo: simulated files go through the shipped recipe, and the truth only marks the result."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from evdata.core import progress
from evdata.core.boxes import corners, iou
from evdata.core.errors import ConflictError
from evdata.formats.calibration.kalibr import write_camchain
from evdata.recipe.commands import Demo
from evdata.recipe.run import run
from evdata.simulate.flight import Flight
from evdata.simulate.stages import FlightOptions
from evdata.store.change import Outcome
from evdata.store.dataset import open as open_dataset
from evdata.store.recording import Recording

_FLIGHTS = 5
_STEPS = 1000


def demo(options: Demo) -> Outcome:
    started, folder = time.monotonic(), options.folder
    flights = {
        f"flight-{seed:02}": Flight(FlightOptions(seed=seed)) for seed in range(1, _FLIGHTS + 1)
    }
    files = _film(flights, folder)
    result = run(
        "drone",
        events=files / "{name}.raw",
        video=files / "{name}.mp4",
        camchain=files / "camchain.yaml",
        out=folder,
        steps=_STEPS,
    )
    scores = next(step for step in result["steps"] if step["stage"] == "eval drone")
    dataset = open_dataset(folder / "dataset")
    errors, overlaps = zip(
        *(_against_truth(dataset[name], flight) for name, flight in flights.items()), strict=True
    )
    facts: dict[str, Any] = {
        "sync_error_ms": round(float(np.mean(errors)), 2),
        "worst_sync_error_ms": round(max(errors), 2),
        "label_iou": round(float(np.concatenate(overlaps).mean()), 3),
        "map50": scores["map50"],
        "map50_95": scores["map50_95"],
        "held_out": ", ".join(scores["by_recording"]),
        "report": str(folder / "report.html"),
        "seconds": round(time.monotonic() - started),
    }
    summary = (
        "sync error  {sync_error_ms:.2f} ms on average and {worst_sync_error_ms:.2f} ms at worst, "
        "against the simulator's clocks\n"
        "label IoU   {label_iou:.3f} on the events, against the simulator's boxes\n"
        "mAP50       {map50:.3f} on {held_out}, which it did not train on\n"
        "report      {report} ({seconds} s in all)"
    )
    return Outcome(summary.format(**facts), facts)


def _film(flights: dict[str, Flight], folder: Path) -> Path:
    """Write what the rig's own software would have: RAW, MP4 and a Kalibr camchain."""
    files = folder / "demo-files"
    if (folder / "dataset").exists() and not files.exists():
        raise ConflictError(f"{folder} holds a dataset that is not the demo's; give another folder")
    files.mkdir(parents=True, exist_ok=True)
    progress.say(f"filming {len(flights)} simulated flights into {files}")
    for name, flight in progress.track(flights.items(), "film"):
        raw, video, draft = files / f"{name}.raw", files / f"{name}.mp4", files / f".{name}.mp4"
        if not video.exists():
            flight.write(raw, draft)
            draft.replace(video)
        write_camchain(files / "camchain.yaml", flight.rig)
    return files


def _against_truth(recording: Recording, flight: Flight) -> tuple[float, list[float]]:
    """The sync error in ms, and each true box's IoU with the best label; a missed box scores 0."""
    frames, labels = recording.frames(), recording.labels["events"]
    true_times = flight.true_clock.to_recording(frames.own_times)
    truth = flight.true_labels("events")
    overlaps = [
        iou(corners(truth.at(true_t)), corners(labels.at(t))).max(initial=0)
        for t, true_t in zip(frames.times, true_times, strict=True)
        if labels.covers(t) and len(truth.at(true_t))
    ]
    return float(np.abs(frames.times - true_times).mean() / 1000), overlaps
