"""A scripted device whose every sample can be worked out again, and ways to record it."""

import subprocess
import sys
import time

import numpy as np

import evdata
from evdata.capture.device import Device, DeviceError, Reading, Settings, host_us
from evdata.capture.record import record_take
from evdata.capture.recorder import prepare
from evdata.capture.setup import Attached
from evdata.capture.stages import Record
from evdata.core.samples import IMU, Frame, make_rows
from evdata.formats.source import Source, StreamInfo
from evdata.store.takes.records import DeviceRecord
from tests.support import ROOT

SIZE, START_US, PACKET_US = (320, 240), 7_000_000, 10_000
STREAMS = {
    "events": StreamInfo("events", SIZE),
    "rgb": StreamInfo("frames", (64, 48)),
    "depth": StreamInfo("depth", (32, 24), depth_scale=0.001),
    "imu": StreamInfo("imu"),
    "triggers": StreamInfo("triggers"),
}


def events_of(packet, count=700):
    random = np.random.default_rng(packet)
    t = START_US + packet * PACKET_US + np.sort(random.integers(0, PACKET_US, count))
    x, y, p = (random.integers(0, limit, count) for limit in (*SIZE, 2))
    return evdata.Events(t, x, y, p, SIZE)


def samples_of(packet):
    """Events and IMU rows every 10 ms, and pictures every 40 ms."""
    random, t = np.random.default_rng(packet), START_US + (packet + 1) * PACKET_US - 1
    yield "events", events_of(packet)
    yield "imu", make_rows(IMU, [t - 5000, t], random.random((2, 3)), random.random((2, 3)))
    if packet % 4 == 0:
        yield "rgb", Frame(t, random.integers(0, 256, (48, 64, 3), np.uint8))
        yield "depth", Frame(t, random.integers(0, 5000, (24, 32), np.uint16))


class Scripted(Device):
    """`script(packet)` gives a packet's samples. Unless paced, its time runs as fast as it can."""

    def __init__(self, script=samples_of, packets=10**9, paced=False, fails=False, **settings):
        self.source, self.settings = Source("script", "script", STREAMS), Settings(**settings)
        self.record = DeviceRecord(model="script", serial="7")
        self._script, self._packets, self._paced, self._fails = script, packets, paced, fails

    def read(self, start_us):
        for packet in range(self._packets):
            due = start_us + (packet + 1) * PACKET_US
            time.sleep(max(due - host_us(), 0) / 1e6 * self._paced)
            for stream, samples in self._script(packet):
                yield Reading(stream, samples, due)
        if self._fails:
            raise DeviceError("its cable was pulled")

    def close(self):
        pass


def record(dataset, *devices, name="take", **options):
    prepare()
    rig = [
        Attached(f"{prefix}events", device, {own: prefix + own for own in STREAMS})
        for device, prefix in zip(devices, ("", "other."), strict=False)
    ]
    opened = evdata.open(dataset, create=True)
    return record_take(opened, name, rig, Record(dataset=str(dataset), **options))


def start_recorder(dataset):
    """In a process that prints the number of each packet as it hands it over."""
    words = [sys.executable, "-m", "tests.capture.rigs", str(dataset)]
    return subprocess.Popen(words, stdout=subprocess.PIPE, text=True, cwd=ROOT)


def packets_kept(recording, prefix=""):
    """How many packets are there whole. Asserts that each stream is an exact start of the truth."""
    stored = {name: recording.get(prefix + name, ()) for name in ("events", "imu", "rgb", "depth")}
    counts = [len(stored["events"]) // 700, len(stored["imu"]) // 2]
    counts += [4 * len(stored["rgb"]), 4 * len(stored["depth"])]
    truth = [pair for packet in range(max(counts) + 1) for pair in samples_of(packet)]
    for name, stream in stored.items():
        true = [samples for own, samples in truth if own == name]
        if not len(stream):
            continue
        if name == "events":
            assert (
                stream.rows(0, len(stream)) == evdata.Events.concatenate(true, SIZE)[: len(stream)]
            )
        elif name == "imu":
            assert (stream.rows == np.concatenate(true)[: len(stream)]).all()
        else:
            read = stream.raw if name == "depth" else stream.__getitem__
            assert stream.own_times.tolist() == [frame.t for frame in true[: len(stream)]]
            assert all((read(n) == true[n].pixels).all() for n in range(len(stream)))
    return min(counts)


def bad_intervals(dataset, cause, name="take"):
    return [b for b in evdata.open(dataset)[name].record.take.bad_intervals if b.cause == cause]


if __name__ == "__main__":
    from evdata.store import frame_stream, row_stream
    from evdata.store.events import writer as event_writer

    # Small parts, so that kills also fall while parts are being sealed.
    event_writer.PART_EVENTS, frame_stream._PART_BYTES, row_stream._PART_ROWS = (
        1 << 16,
        1 << 18,
        300,
    )

    def announced(packet):
        yield from samples_of(packet)
        print(packet + 1, flush=True)

    record(sys.argv[1], Scripted(announced, paced=True))
