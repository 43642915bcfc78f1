"""iniVation DAVIS346 and DVXplorer, whose packets the driver decodes."""

from typing import Any

import numpy as np
from pydantic import Field

from evdata.capture.device import Overflow
from evdata.capture.devices.neuromorphic import CameraSettings, Decoded, NeuromorphicCamera
from evdata.core.errors import not_found
from evdata.core.events import Events
from evdata.core.samples import IMU, TRIGGER, Frame, make_rows
from evdata.formats.inivation.common import EDGE, PULSE
from evdata.formats.source import StreamInfo

_PULSE_POLARITY = 2


class DvxplorerSettings(CameraSettings):
    readout: str = "variable5000"
    """How often the sensor is read, by the driver's name. The driver's own default, constant100,
    would stamp events in steps of 10 ms."""


class DavisSettings(CameraSettings):
    exposure_us: int = Field(4000, ge=1, le=4_000_000)
    fps: float = Field(25, ge=0.2, le=100)


class _Inivation(NeuromorphicCamera):
    def streams(self) -> dict[str, StreamInfo]:
        events = StreamInfo("events", self.size)
        return {"events": events, "imu": StreamInfo("imu"), "triggers": StreamInfo("triggers")}

    def decode(self, ring: Any, packet: Any) -> Decoded:
        rows, cuts = packet.polarity_events, packet.polarity_events_overflow_indices
        blocks = np.split(() if rows is None else rows, [] if cuts is None else cuts.astype(int))
        for number, block in enumerate(blocks):
            if number:
                yield "events", Overflow()
            if len(block):
                types = {"t": "i8", "x": "u2", "y": "u2", "on": "u1"}
                t, x, y, p = (block[name].astype(dtype) for name, dtype in types.items())
                yield "events", Events.unchecked(t, x, y, p, self.size)
        if (rows := packet.imu_events) is not None:
            vectors = (
                np.stack([rows[f"{sensor}_{axis}"] for axis in "xyz"], -1)
                for sensor in ("accelerometer", "gyroscope")
            )
            yield "imu", make_rows(IMU, rows["t"], *vectors)
        if (rows := packet.trigger_events) is not None:
            polarity = rows["polarity" if "polarity" in rows.dtype.names else "rising"]
            channel = np.where(polarity == _PULSE_POLARITY, PULSE, EDGE)
            yield "triggers", make_rows(TRIGGER, rows["t"], channel, polarity != 0)


class Dvxplorer(_Inivation):
    settings_model, module, word = DvxplorerSettings, "inivation_dvxplorer", "dvxplorer"

    def configuration(self, driver: Any) -> Any:
        modes = {mode.name.lower(): mode for mode in driver.ReadoutFramesPerSecond}
        if (name := self.settings.readout.lower()) not in modes:
            raise not_found("readout", name, modes)
        return driver.Configuration(readout_frames_per_second=modes[name])


class Davis346(_Inivation):
    settings_model, module, word = DavisSettings, "inivation_davis346", "davis"

    def configuration(self, driver: Any) -> Any:
        interval_us = round(1e6 / self.settings.fps)
        return driver.Configuration(
            exposure_us=self.settings.exposure_us, frame_interval_us=interval_us
        )

    def streams(self) -> dict[str, StreamInfo]:
        return super().streams() | {"rgb": StreamInfo("frames", self.size)}

    def decode(self, ring: Any, packet: Any) -> Decoded:
        yield from super().decode(ring, packet)
        for frame in packet.frames:
            start, end = frame.exposure_start_t, frame.exposure_end_t
            t = (frame.start_t + frame.t) // 2 if None in (start, end) else (start + end) // 2
            yield "rgb", Frame(t, (frame.pixels >> 8).astype(np.uint8))
