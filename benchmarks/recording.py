"""Records an HD event camera, 720p colour and VGA depth at 30 Hz, and says whether that held.

    python -m benchmarks.recording [--rate 50] [--seconds 60] [--highest] [--folder DIR]

The event camera hands over EVT3 bytes as an EVK4 does, so decoding is part of the load. They are
a real recording's events, packed to the rate. The pictures carry sensor noise, and so barely
compress. 60 s take about 12 GB in the folder.
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

import evdata
from benchmarks.inputs import REAL, SAMPLES, seeds
from benchmarks.tables import print_table
from evdata.capture.device import Device, Overflow, Reading, Settings, host_us
from evdata.capture.record import record_take
from evdata.capture.recorder import prepare
from evdata.capture.setup import Attached
from evdata.capture.stages import Record
from evdata.core.samples import TRIGGER, Frame
from evdata.formats.prophesee import evt3
from evdata.formats.prophesee.evt3_encoder import Encoder
from evdata.formats.source import Source, StreamInfo
from evdata.store.takes.records import LOSSES, DeviceRecord

SIZE = 1280, 720
TICK_US, LOOP_TICKS = 4096, 32
"""A packet lasts one step of EVT3's TIME_HIGH, so that a loop of packets is easy to re-time."""
BUFFERED_US = 500_000
"""A device whose reader is later than this loses data."""


class Paced(Device):
    def __init__(self, streams: dict[str, StreamInfo]) -> None:
        self.source, self.settings = Source("benchmark", "benchmark", streams), Settings()
        self.record = DeviceRecord(model="benchmark")

    def wait(self, due_us: int) -> bool:
        """Return whether the device's buffer still holds what was due then."""
        time.sleep(max(due_us - host_us(), 0) / 1e6)
        return host_us() - due_us < BUFFERED_US

    def close(self) -> None:
        pass


class EventCamera(Paced):
    def __init__(self, seed: evdata.Events, rate: float) -> None:
        super().__init__({"events": StreamInfo("events", SIZE)})
        self.per_packet, encoder, self._packets = round(rate * TICK_US), Encoder(0), []
        for number in range(LOOP_TICKS):
            events = seed[(np.arange(self.per_packet) + number * self.per_packet) % len(seed)]
            events.t = number * TICK_US + np.arange(self.per_packet) * TICK_US // self.per_packet
            words = np.frombuffer(encoder.encode(events, np.empty(0, TRIGGER)), "<u2").copy()
            self._packets.append((words, np.flatnonzero(words >> 12 == evt3.TIME_HIGH)))
        list(evt3.decoder(SIZE).feed(bytes(2)))
        self.memory_mb: list[float] = []

    def read(self, start_us: int) -> Iterator[Reading | None]:
        decoder = evt3.decoder(SIZE)
        for number in count():
            if number % 64 == 0:
                self.memory_mb.append(_resident_mb())
            if not self.wait(due := start_us + (number + 1) * TICK_US):
                yield Reading("events", Overflow(), due)
                continue
            words, highs = self._packets[number % LOOP_TICKS]
            words[highs] = evt3.TIME_HIGH << 12 | number & 0xFFF
            for events, _ in decoder.feed(words.tobytes()):
                if len(events):
                    yield Reading("events", events, due)


class DepthCamera(Paced):
    def __init__(self) -> None:
        depth = StreamInfo("depth", (640, 480), depth_scale=0.001)
        super().__init__({"rgb": StreamInfo("frames", SIZE), "depth": depth})
        random = np.random.default_rng(0)
        self._pictures = [
            {
                "rgb": _scene(random, SIZE, 3, 255).clip(0, 255).astype(np.uint8),
                "depth": _scene(random, (640, 480), 1, 5000).clip(0).astype(np.uint16),
            }
            for _ in range(4)
        ]

    def read(self, start_us: int) -> Iterator[Reading | None]:
        for number in count():
            if self.wait(due := start_us + (t := number * 1_000_000 // 30)):
                for name, pixels in self._pictures[number % 4].items():
                    yield Reading(name, Frame(t, pixels.copy()), due)


class Trial(NamedTuple):
    held: bool
    row: list[str]


def trial(seed: evdata.Events, rate: float, seconds: float, parent: Path | None) -> Trial:
    camera = EventCamera(seed, rate)
    rig = [
        Attached("events", camera, {"events": "events"}),
        Attached("rgb", DepthCamera(), {"rgb": "rgb", "depth": "depth"}),
    ]
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        dataset, cpu, started = evdata.open(folder, create=True), time.process_time(), time.time()
        record_take(dataset, "take", rig, Record(dataset=folder, seconds=seconds))
        cores, extra_s = (time.process_time() - cpu) / seconds, time.time() - started - seconds
        record = dataset.record("take")
    assert record.take
    losses = [bad for bad in record.take.bad_intervals if bad.cause in LOSSES]
    events, given = record.streams["events"].count, int(seconds * 1e6 / TICK_US) * camera.per_packet
    frames = [record.streams[name].count for name in ("rgb", "depth")]
    held = not losses and events >= given and min(frames) >= int(30 * seconds)
    # A queue that only has not filled up yet shows as memory that grows.
    thirds = [float(np.median(each)) for each in np.array_split(camera.memory_mb, 3)]
    held &= thirds[2] - thirds[0] < 100
    return Trial(
        held,
        [
            f"{rate:g}",
            "yes" if held else "no",
            f"{events:,}",
            "{} + {}".format(*frames),
            f"{len(losses)}",
            f"{sum(part.bytes for part in record.parts) / seconds / 1e6:.0f}",
            f"{cores:.2f}",
            ", ".join(f"{each:.0f}" for each in thirds),
            f"{extra_s:.1f}",
        ],
    )


def _scene(random: np.random.Generator, size: tuple[int, int], channels: int, top: int):
    smooth = cv2.resize(random.random((9, 16, channels)) * top, size, interpolation=cv2.INTER_CUBIC)
    return smooth + random.normal(0, 3, smooth.shape)


def _resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rate", type=float, default=50, help="million events a second")
    parser.add_argument("--seconds", type=float, help="of each take: 60, or 10 with --highest")
    parser.add_argument("--highest", action="store_true", help="step by 10 to the highest rate")
    parser.add_argument("--folder", type=Path, help="on the disk to test")
    options = parser.parse_args()
    seconds = options.seconds or (10 if options.highest else 60)
    with tempfile.TemporaryDirectory() as scratch:
        path = SAMPLES / REAL["dense HD"]
        seed = evdata.read_events(path) if path.exists() else seeds(Path(scratch)).popitem()[1]
    prepare()
    trials = [trial(seed, rate := options.rate, seconds, options.folder)]
    step = 10 if trials[0].held else -10
    while options.highest and trials[-1].held == trials[0].held and (rate := rate + step) > 0:
        trials.append(trial(seed, rate, seconds, options.folder))
    header = ["M events/s", "Held", "Events stored", "Frames stored", "Losses", "MB/s", "Cores"]
    header += ["Memory by thirds, MB", "Sealing, s"]
    print_table(f"Recording for {seconds:g} s", header, [each.row for each in trials])


if __name__ == "__main__":
    main()
