"""How well and how fast sync works, on simulated rigs whose clocks are known.

python -m benchmarks.sync [rigs] [depth] [events] [frames] [drift] [hd] [cradle] [--cache DIR]
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

import evdata
from benchmarks.inputs import SAMPLES
from benchmarks.sync_rigs import SCENES, Rig
from evdata import Events, stages
from evdata.core.samples import Frame
from evdata.formats.prophesee.raw import write_raw
from evdata.formats.source import Source, StreamInfo
from evdata.formats.video import write_video
from evdata.represent.brightness import log_image
from evdata.store.change import Change
from evdata.store.recording import Recording
from evdata.store.writing import write_streams
from evdata.sync.clocks import sync
from evdata.sync.stages import Sync

HELD_OUT = 2000
"""The first seed that is reported. Sync was developed on lower ones."""


class Result(NamedTuple):
    error_ms: float
    """The mean size of the error over the stream's frames."""
    uncertainty_ms: float
    drift_ppm: float
    seconds: float


def add_stream(dataset: Path, name: str, info: StreamInfo, payloads: Iterable[Any]) -> None:
    """Give the recording `take` a stream on a clock of its own."""
    opened = evdata.open(dataset, create=True)
    source = Source("simulation", name, {name: info}, ((name, each) for each in payloads))
    with opened.drafting():
        streams = write_streams(Recording(opened, "take"), source, {name: name}, name)
        opened.commit(Change({"take": {f"streams/{name}": streams[name]}}), f"add {name}")


def film(rig: Rig, dataset: Path, kind: str = "rgb") -> None:
    """The recording `take`: the rig's events, and its second camera as a stream named by `kind`."""
    with tempfile.TemporaryDirectory() as folder:
        first, second = Path(folder, "a.raw"), Path(folder, "b.mp4")
        if kind == "frames":
            write_video(first := Path(folder, "a.mp4"), rig.plain_frames(), 30)
        else:
            write_raw(first, rig.events(rig.event_lens, rig.threshold), rig.event_lens.size)
        stages.ingest(dataset, "take", [f"first={first}" if kind == "frames" else first])
        if kind == "depth":
            times = np.arange(0, (rig.seconds - 0.6) * 1e6, 1e6 / min(rig.rate_hz, 30), dtype=int)
            frames = (Frame(t, rig.depth(rig.start_s + t / 1e6)) for t in times.tolist())
            add_stream(
                dataset, kind, StreamInfo(kind, rig.frame_lens.size, depth_scale=1e-3), frames
            )
        elif kind == "right":
            add_stream(
                dataset, kind, StreamInfo("events", rig.frame_lens.size), rig.second_events()
            )
        else:
            rig.write_video(second)
            stages.ingest(dataset, "take", [f"{kind}={second}"])


def measure(recording: Recording, name: str, truth: Callable[[Any], Any]) -> Result | None:
    """`None` for a refusal. Nothing is committed, so a cached recording stays unsynced."""
    started = time.perf_counter()
    try:
        clock = sync(recording, Sync(dataset="")).facts["streams"][name]
    except evdata.EvdataError:
        return None
    seconds, own = time.perf_counter() - started, np.linspace(*recording[name].span, dtype=int)
    found = own + clock["offset_us"] + clock["drift_ppm"] * 1e-6 * (own - clock["anchor_us"])
    error = np.abs(found - truth(own)).mean()
    return Result(error / 1000, clock["uncertainty_us"] / 1000, clock["drift_ppm"], seconds)


def plain_zncc_error_ms(recording: Recording, name: str, truth: Callable[[Any], Any]) -> float:
    """The usual method: the event rate against the size of frame differences."""
    frames, shifts = recording[name], np.arange(-60_000, 60_000, 250)
    logs = np.array([log_image(frame) for frame in frames])
    change = np.abs(np.diff(logs, axis=0)).sum(axis=(1, 2))
    edges = truth(frames.own_times) + shifts[:, None]
    counts = np.diff(np.searchsorted(recording.events().window(*recording.events().span).t, edges))
    return abs(shifts[np.argmax([np.corrcoef(row, change)[0, 1] for row in counts])]) / 1000


def study(cache: Path, kind: str, seeds: Iterable[int]) -> None:
    results: dict[str, list[tuple[Result | None, float]]] = {}
    for seed in seeds:
        rig = Rig(seed)
        recording = _cached(cache / f"{kind}-{seed}", rig, kind)
        if kind == "frames":
            rig.latency_s = 0  # there is no event sensor
        plain = plain_zncc_error_ms(recording, kind, rig.true_times) if kind == "rgb" else np.nan
        results.setdefault(rig.scene, []).append((measure(recording, kind, rig.true_times), plain))
    print(
        f"\n| {kind} | Rigs | Refused | Mean error (ms) | Worst (ms) | In the 95% interval ", end=""
    )
    print("| Worst error / SD | Rate ZNCC's error (ms) |\n|---|---|---|---|---|---|---|---|")
    for scene, rows in (*results.items(), ("all", sum(results.values(), []))):  # noqa: RUF017
        error, spread = np.reshape([result[:2] for result, _ in rows if result], (-1, 2)).T
        print(f"| {scene} | {len(rows)} | {len(rows) - len(error)} ", end="")
        usual = f"{np.mean([plain for _, plain in rows]):.1f}" if kind == "rgb" else ""
        if len(error):
            print(
                f"| {error.mean():.2f} | {error.max():.2f} | {(error < 1.96 * spread).sum()} ",
                end="",
            )
            print(f"| {(error / spread).max():.1f} | {usual} ", end="")
        print("|")


def drift(cache: Path) -> None:
    print("\n| Ten minutes of | True drift (ppm) | Found | Mean error (ms) |\n|---|---|---|---|")
    for seed, ppm in ((HELD_OUT, 50), (HELD_OUT + 1, -23), (HELD_OUT + 3, 8)):
        rig = Rig(seed, seconds=600, width=80, drift_ppm=ppm)
        result = measure(_cached(cache / f"drift-{seed}", rig, "rgb"), "rgb", rig.true_times)
        cells = f"{result.drift_ppm:.2f} | {result.error_ms:.2f}" if result else "refused |"
        print(f"| {rig.scene} | {ppm} | {cells} |")


def hd(cache: Path, seconds: int = 60) -> None:
    """Simulating HD is slow, so a small hand-held rig is enlarged: an event to sixteen."""
    rig, dataset = Rig(HELD_OUT, seconds=seconds), cache / "hd"
    if not dataset.exists():
        raw, video = cache / "hd.raw", cache / "hd.mp4"
        rig.rate_hz = 30
        frames = (
            cv2.resize(rig.frame(n), (1920, 1440))[180:-180] for n in range(30 * seconds - 10)
        )
        write_video(video, (cv2.cvtColor(frame, cv2.COLOR_GRAY2RGB) for frame in frames), 30)

        def enlarged(blocks: Iterable[Events]) -> Iterator[Events]:
            for block in blocks:
                t, x, y, p = (
                    c.repeat(16) for c in block[(block.y >= 15) & (block.y < 105)].columns
                )
                within = np.arange(len(t))
                x, y = 8 * x + within % 4 * 2, 8 * (y - 15) + within // 4 % 4 * 2
                yield Events(t, x, y, p, (1280, 720))

        write_raw(raw, enlarged(rig.events(rig.event_lens, rig.threshold)), (1280, 720))
        stages.ingest(dataset, "take", [raw, video])
        raw.unlink()
    recording = evdata.open(dataset)["take"]
    result = measure(recording, "rgb", rig.true_times)
    assert result
    print(
        f"\n{seconds} s of {len(recording.events()) / 1e6:.0f} million HD events and 1080p H.264 "
        f"syncs in {result.seconds:.1f} s, with an error of {result.error_ms:.2f} ms."
    )


def cradle(cache: Path) -> None:
    """A real DAVIS346, whose frames are stored again as if they had a clock of their own."""
    if not (dataset := cache / "cradle").exists():
        stages.ingest(dataset, "davis", SAMPLES / "paired/cradle_davis346.aedat4")
        davis = evdata.open(dataset)["davis"]
        events = davis.events().window(*davis.events().span)
        events.t -= events.t[0]
        write_raw(cache / "cradle.raw", [events], events.size)
        stages.ingest(dataset, "take", cache / "cradle.raw")
        frames = map(Frame, (davis["rgb"].times - davis["rgb"].times[0]).tolist(), davis["rgb"])
        add_stream(dataset, "rgb", StreamInfo("frames", davis["rgb"].size), frames)
    davis, take = evdata.open(dataset)["davis"], evdata.open(dataset)["take"]
    offset = davis["rgb"].times[0] - davis.events().span[0] + take.events().span[0]
    result = measure(take, "rgb", lambda own: own + offset)
    assert result
    print(f"\nThe cradle's error is {result.error_ms:.2f} ms, stated as +- {result[1]:.2f} ms.")


def _cached(dataset: Path, rig: Rig, kind: str) -> Recording:
    if not dataset.exists():
        film(rig, dataset, kind)
    return evdata.open(dataset)["take"]


def main() -> None:
    seeds = range(HELD_OUT, HELD_OUT + 40)
    with_objects = [seed for seed in seeds if "hand-held" not in SCENES[seed % len(SCENES)]]
    parts: dict[str, Callable[[Path], None]] = {
        "rigs": lambda cache: study(cache, "rgb", seeds),
        "depth": lambda cache: study(cache, "depth", with_objects[:10]),
        "events": lambda cache: study(cache, "right", seeds[:10]),
        "frames": lambda cache: study(cache, "frames", seeds[:10]),
        "drift": drift,
        "hd": hd,
        "cradle": cradle,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["rigs"], metavar="|".join(parts))
    parser.add_argument("--cache", type=Path, help="keeps the simulated recordings between runs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (cache := arguments.cache or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for part in arguments.parts:
            parts[part](cache)


if __name__ == "__main__":
    main()
