"""The simulator's drone rig as a device: two cameras, two clocks and a factory calibration."""

import tempfile
from pathlib import Path

from evdata.capture.device import Settings
from evdata.capture.devices.replay import Replay, pieces
from evdata.formats.hints import Hints
from evdata.formats.reading import open_source
from evdata.formats.source import Source, StreamInfo
from evdata.simulate.flight import Flight
from evdata.simulate.stages import FlightOptions
from evdata.store.takes.records import DeviceRecord

_VIDEO_DELAY_US = 25_000
"""Frames reach a computer later than events, which leaves `sync` something to refine."""


class SimulatedSettings(Settings, FlightOptions):
    pass


class SimulatedRig(Replay):
    """Rendering is slower than life, so the flight is rendered first and then played."""

    settings_model = SimulatedSettings  # type: ignore[assignment]

    def __init__(self, address: str, settings: SimulatedSettings) -> None:
        self.settings = settings.parse(settings.model_dump() | {"seed": address or settings.seed})
        flight, self._folder = Flight(self.settings), tempfile.TemporaryDirectory()
        paths = {
            "events": Path(self._folder.name, "a.raw"),
            "rgb": Path(self._folder.name, "a.mp4"),
        }
        flight.write(*paths.values())
        delay = flight.true_clock.offset_us + _VIDEO_DELAY_US
        streams = {
            "events": StreamInfo("events", flight.rig["events"].size, "", "events", 0),
            "rgb": StreamInfo("frames", flight.rig["rgb"].size, "", "rgb", delay),
        }
        self.source = Source("simulated", "sim", streams, rig=flight.rig)
        self.record = DeviceRecord(model="simulated rig", settings=self.settings.model_dump())
        self._files = [open_source(path, Hints()) for path in paths.values()]
        self.begin([pieces(file, {n}) for file, n in zip(self._files, paths, strict=True)], "sim")

    def close(self) -> None:
        super().close()
        self._folder.cleanup()
