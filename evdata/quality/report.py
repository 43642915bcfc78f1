"""One HTML page that needs no network and no other file."""

from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from evdata import __version__
from evdata.core import progress
from evdata.core.boxes import BOX
from evdata.core.errors import ConflictError, NotFoundError
from evdata.core.model import digest
from evdata.core.samples import Rows
from evdata.formats import run_folder
from evdata.formats.files import existing
from evdata.quality import pictures
from evdata.quality.info import describe_recording
from evdata.quality.stages import Report
from evdata.represent import Preview
from evdata.store.change import Outcome
from evdata.store.dataset import Dataset
from evdata.store.recording import Recording

_INSTANTS = 3
_WINDOW_US = 33_333
_MARK = '<meta name="evdata-report" content="'


def report(dataset: Dataset, options: Report) -> Outcome:
    recordings = dataset.select(options.recording, options.where)
    card = options.run and run_folder.read_card(existing(options.run))
    if options.run and not card:
        raise NotFoundError(f"{options.run} holds no run; give the --out folder of `evdata train`")
    scores = run_folder.read_scores(options.run) if options.run else {}
    names = [recording.name for recording in recordings]
    mark = digest([__version__, dataset.root, dataset.tags, names, options.details, card, scores])
    facts = {"report": str(options.out)}
    if _mark_of(options.out) == mark:
        return Outcome(str(options.out), facts, unchanged=True)

    # Held-out recordings come first, since there are few of them.
    shown = sorted(recordings, key=lambda recording: recording.split == "train")[: options.details]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("evdata.quality"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    page = environment.get_template("report.html").render(
        mark=mark,
        title=Path(dataset.location).absolute().name,
        dataset=dataset,
        recordings={recording.name: describe_recording(recording) for recording in recordings},
        details={
            recording.name: _details(recording) for recording in progress.track(shown, "report")
        },
        card=card,
        scores=scores,
        curves=card and pictures.training_curves(card.history),
    )
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.write_text(page, "utf-8")
    return Outcome(str(options.out), facts)


def _mark_of(path: Path) -> str | None:
    if not path.exists():
        return None
    with path.open(encoding="utf-8", errors="replace") as file:
        head = file.read(1000)
    if head and _MARK not in head:
        raise ConflictError(
            f"{path} is not an evdata report, and would be lost; give another --out"
        )
    return head.partition(_MARK)[2].partition('"')[0]


def _details(recording: Recording) -> dict[str, Any]:
    cameras = recording.names("frames")[:1] + recording.names("events")[:1]
    is_synced = all(recording.clock(name).is_synced for name in cameras)
    start = recording[cameras[-1]].span[0] if cameras else 0
    # Streams that are not synced have no instant in common, so each shows its own.
    own_times = {name: _instants(recording, cameras if is_synced else [name]) for name in cameras}
    return {
        "syncs": [
            {
                "stream": name,
                "clock": recording.clock(name),
                "curve": curve,
                "plot": pictures.sync_curves(curve),
            }
            for name, curve in recording.record.syncs.items()
        ],
        "instants": [
            {
                "seconds": (times[-1] - start) / 1e6,
                "pictures": {
                    name: _picture(recording, name, t)
                    for name, t in zip(cameras, times, strict=True)
                },
            }
            for times in zip(*own_times.values(), strict=False)
        ],
        "is_synced": is_synced,
    }


def _instants(recording: Recording, cameras: list[str]) -> list[int]:
    """Evenly spread over the boxes, or over the stream if it has none."""
    labelled = (
        recording.labels[name].boxes["t"] for name in cameras[::-1] if name in recording.labels
    )
    times: Any = next(filter(len, labelled), None)
    if times is None:
        stream = recording[cameras[0]]
        start, stop = stream.span
        is_frames = stream.record.kind == "frames"
        times = stream.times if is_frames else start + (stop - start) * np.arange(100) // 100
    times = np.unique(times)
    return np.unique(
        times[((np.arange(_INSTANTS) + 0.5) * len(times) / _INSTANTS).astype(int)]
    ).tolist()


def _picture(recording: Recording, name: str, t: int) -> str | None:
    stream = recording[name]
    if stream.record.kind == "events":
        image = stream.render(Preview(), t - _WINDOW_US // 2, t + _WINDOW_US // 2)
    elif (number := stream.nearest(t)) is not None:
        image = stream[number]
    else:
        return None
    return pictures.with_boxes(image, _boxes_at(recording, name, t))


def _boxes_at(recording: Recording, name: str, t: int) -> Rows:
    labels = recording.labels.get(name)
    return labels.nearest(t) if labels and labels.covers(t) else np.empty(0, BOX)
