"""The lines that a terminal shows while devices run."""

import shutil
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from evdata.capture.reader import Reader
from evdata.capture.spooler import Spooler
from evdata.store.takes.records import BadInterval

_SHOW_EVERY_S = 0.25
_RATE_SAMPLES, _DISK_SAMPLES = 5, 40


class LiveView:
    def __init__(
        self,
        title: str,
        readers: Sequence[Reader],
        show: Callable[[list[str], list[str]], None],
        spoolers: Mapping[str, Spooler] | None = None,
        disk: Path | None = None,
    ) -> None:
        self._title, self._readers, self._show = title, readers, show
        self._spoolers, self._disk = spoolers or {}, disk
        self._started = time.monotonic()
        self._counts = deque([(self._started, dict[str, int]())], _RATE_SAMPLES)
        self._free = deque[tuple[float, int]](maxlen=_DISK_SAMPLES)

    def update(self) -> None:
        if (now := time.monotonic()) - self._counts[-1][0] < _SHOW_EVERY_S:
            return
        watches = {n: (r, watch) for r in self._readers for n, watch in r.watches.items()}
        self._counts.append((now, {name: watch.count for name, (_, watch) in watches.items()}))
        then, before = self._counts[0]
        lines = [f"{self._title}  {now - self._started:.1f} s{self._disk_left(now)}"]
        width = max(map(len, watches))
        for name, (reader, watch) in watches.items():
            rate = (watch.count - before.get(name, 0)) / (now - then)
            speed = f"{rate / 1e6:.2f} M/s" if watch.kind == "events" else f"{rate:.1f} Hz"
            line = f"  {name:{width}} {speed:>10} {watch.count:>15,}"
            if name in self._spoolers:
                line += f"  queue {self._spoolers[name].fill:4.0%}  lost {reader.lost[name]:,}"
            lines.append(line)
        alerts = [reader.failure for reader in self._readers if reader.failure]
        alerts += [describe(bad) for reader in self._readers for bad in reader.recent]
        self._show(lines, alerts)

    def _disk_left(self, now: float) -> str:
        if self._disk is None:
            return ""
        self._free.append((now, free := shutil.disk_usage(self._disk).free))
        then, before = self._free[0]
        left = f"  disk {free / 1e9:.1f} GB"
        if before <= free:
            return left
        minutes = free / (before - free) * (now - then) / 60
        return f"{left}, {minutes:.1f} min left" if minutes < 600 else f"{left}, over 10 h left"


def describe(bad: BadInterval) -> str:
    lost = f", {bad.lost:,} lost" if bad.lost else ""
    return f"{bad.stream} {bad.cause}: {(bad.t1 - bad.t0) / 1e3:,.0f} ms{lost}"
