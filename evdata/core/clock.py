"""The map from a device's time to its recording's."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from evdata.core.model import Model
from evdata.core.samples import Times


class Clock(Model):
    """`recording time = t + offset_us + drift_ppm * 1e-6 * (t - anchor_us)`."""

    method: Literal["reference", "unsynced", "host", "zncc", "triggers", "board", "given", "truth"]
    """`host` is a first guess from the recording computer's stamps, and no sync."""
    offset_us: int = 0
    drift_ppm: float = 0.0
    anchor_us: int = 0
    uncertainty_us: float | None = None
    """One standard deviation of the offset, where it was estimated."""
    wired_to: str | None = None
    """The stream whose clock this one was declared to share, and follows."""

    @property
    def is_synced(self) -> bool:
        return self.method not in ("unsynced", "host")

    def shifted(self, by_us: float, by_ppm: float = 0.0) -> "Clock":
        offset = self.offset_us + round(by_us)
        drift = round(float(self.drift_ppm + by_ppm), 4) or 0.0  # never -0.0
        return self.model_copy(update={"offset_us": offset, "drift_ppm": drift})

    def anchored(self, device_time: int) -> "Clock":
        """The same map, with its offset stated at another instant."""
        offset = int(self.to_recording(device_time)) - device_time
        return self.model_copy(update={"offset_us": offset, "anchor_us": device_time})

    def to_recording(self, device_time: ArrayLike) -> Times:
        t = np.asarray(device_time, np.int64)
        # Only the small correction goes through floats, so epoch times stay exact.
        return t + self.offset_us + _round((t - self.anchor_us) * self.drift_ppm * 1e-6)

    def to_device(self, recording_time: ArrayLike) -> Times:
        t = np.asarray(recording_time, np.int64) - self.offset_us
        return t - _round((t - self.anchor_us) * self.drift_ppm / (1e6 + self.drift_ppm))

    def first_device_time(self, recording_time: int) -> int:
        """The earliest device time that maps to `recording_time` or later: a window's edge."""
        if not self.drift_ppm:
            return recording_time - self.offset_us
        near = self.to_device(recording_time) + np.arange(-2, 3)
        return int(near[np.searchsorted(self.to_recording(near), recording_time)])


REFERENCE = Clock(method="reference")
UNSYNCED = Clock(method="unsynced")


def _round(microseconds: ArrayLike) -> Times:
    return np.rint(microseconds).astype(np.int64)
