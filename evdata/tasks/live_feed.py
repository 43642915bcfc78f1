"""A device's events, for a model that may be slower than they come."""

import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from evdata.capture.device import POLL_S, DeviceError, Samples, host_us
from evdata.capture.reader import Reader
from evdata.capture.session import stop_signal
from evdata.capture.setup import Attached, attached
from evdata.capture.stages import DeviceOptions
from evdata.core.errors import NotFoundError
from evdata.core.events import Events
from evdata.core.samples import IMU, Rows
from evdata.tasks.feed import Feed, Window
from evdata.tasks.options import PredictOptions

_MAX_WAITING_PACKETS = 2000
"""Seconds of any camera. Past them, new packets are dropped."""
_JOIN_S = 3


@contextmanager
def listening(options: PredictOptions) -> Iterator["LiveFeed"]:
    settings = {f"events.{key}": value for key, value in options.set.items()}
    wanted = DeviceOptions(streams=[f"events={options.source}"], set=settings)
    with attached(wanted) as (device,), stop_signal() as stop:
        feed = LiveFeed(device, options.seconds, stop)
        try:
            yield feed
        finally:
            feed.close()


class LiveFeed(Feed):
    """Reading starts with the first packet or window that is asked for."""

    def __init__(self, device: Attached, seconds: float | None, stop: threading.Event) -> None:
        streams, rig = device.streams, device.device.source.rig
        self.cameras = {n: s.size for n, s in streams.items() if s.kind == "events" and s.size}
        if not self.cameras:
            raise NotFoundError("the device gives no events; give an event camera")
        self.rig = rig and rig.renamed(device.names)
        self._imus = [name for name, stream in streams.items() if stream.kind == "imu"][:1]
        self._seconds, self._stop = seconds, stop
        self._waiting = queue.Queue[tuple[str, Events | Rows]](_MAX_WAITING_PACKETS)
        self._reader = Reader(device, self._put, note=lambda note: None)

    @property
    def lost(self) -> int:
        return sum(self._reader.lost[name] for name in self.cameras)

    def packets(self) -> Iterator[tuple[str, Events]]:
        for arrived in self._arrivals():
            yield from ((name, each) for name, each in arrived if isinstance(each, Events))

    def windows(self, duration_us: int) -> Iterator[Window]:
        """A window that is over before its turn is skipped, so that results are never stale."""
        camera, size = next(iter(self.cameras.items()))
        held: list[Events] = []
        imu, t0 = np.empty(0, IMU), None
        for arrived in self._arrivals():
            held += [e for name, e in arrived if name == camera and isinstance(e, Events)]
            imu = np.concatenate([imu, *(r for _, r in arrived if isinstance(r, np.ndarray))])
            if not held:
                continue
            t0 = int(held[0].t[0]) if t0 is None else t0
            if not (ended := (int(held[-1].t[-1]) - t0) // duration_us):
                continue
            events, t1 = Events.concatenate(held, size), t0 + ended * duration_us
            # Of several ended windows, the newest with events is the one that still matters.
            last = int(events.t[events.t.searchsorted(t1) - 1])
            start = t0 + (last - t0) // duration_us * duration_us
            self.skipped += (start - t0) // duration_us
            for begin in range(start, t1, duration_us):
                yield _window(events, imu, begin, begin + duration_us)
            held, imu, t0 = [events[events.t.searchsorted(t1) :]], imu[imu["t"] >= t1], t1
        if held and t0 is not None:
            yield _window(Events.concatenate(held, size), imu, t0, t0 + duration_us)

    def close(self) -> None:
        self._reader.stop_us = 0
        if self._reader.is_alive():
            self._reader.join(_JOIN_S)

    def _put(self, name: str, samples: Samples) -> bool:
        if name not in self.cameras and name not in self._imus:
            return True
        if is_room := not self._waiting.full():
            self._waiting.put((name, samples))  # type: ignore[arg-type]
        return is_room

    def _arrivals(self) -> Iterator[list[tuple[str, Events | Rows]]]:
        """All that came since the last time."""
        reader = self._reader
        reader.start_us = host_us()
        if self._seconds:
            reader.stop_us = reader.start_us + round(self._seconds * 1e6)
        reader.start()
        while not self._stop.is_set() and (reader.is_alive() or not self._waiting.empty()):
            try:
                first = self._waiting.get(timeout=POLL_S)
            except queue.Empty:
                continue
            yield [first, *(self._waiting.get() for _ in range(self._waiting.qsize()))]
        if reader.failure:
            raise DeviceError(reader.failure)


def _window(events: Events, imu: Rows, t0: int, t1: int) -> Window:
    rows = slice(*events.t.searchsorted([t0, t1]))
    return Window(t0, t1, events[rows], imu[(imu["t"] >= t0) & (imu["t"] < t1)])
