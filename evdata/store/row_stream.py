"""Streams of small timed samples: IMU, triggers, poses, commands and positions."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from evdata.core.samples import ROW_TYPES, Rows, Times
from evdata.store.parts import PartWriter
from evdata.store.records import Part
from evdata.store.stream import StreamReader

_PART_ROWS = 1 << 20


class RowStream(StreamReader):
    @cached_property
    def rows(self) -> Rows:
        """All samples in time order, as a structured array."""
        dtype = ROW_TYPES[self.record.kind]
        rows = _in_time_order([part.columns(dtype) for part in self._parts])
        rows["t"] = self.clock.to_recording(rows["t"])
        rows.flags.writeable = False
        return rows

    @cached_property
    def times(self) -> Times:
        return np.ascontiguousarray(self.rows["t"])

    def window(self, t0: int, t1: int) -> Rows:
        return self.rows[slice(*np.searchsorted(self.times, [t0, t1]))]

    def __getitem__(self, index: Any) -> Any:
        return self.rows[index]


class RowWriter:
    def __init__(self, new_part: Callable[[], PartWriter]) -> None:
        self._new_part = new_part
        self._sealed: list[Part] = []
        self._held: list[Rows] = []
        self._count = 0

    def append(self, rows: Rows) -> None:
        self._held.append(rows)
        self._count += len(rows)
        if self._count >= _PART_ROWS:
            self.close()

    def close(self) -> tuple[Part, ...]:
        if self._count:
            part, rows = self._new_part(), _in_time_order(self._held)
            part.write_columns(rows)
            self._sealed.append(part.seal(len(rows), *rows["t"][[0, -1]].tolist(), kind="rows"))
        self._held, self._count = [], 0
        return tuple(self._sealed)

    def stop(self) -> None:
        """It has no threads."""


def _in_time_order(blocks: list[Rows]) -> Rows:
    rows = np.concatenate(blocks)
    return rows[np.argsort(rows["t"], kind="stable")]
