"""Prophesee EVK4. The driver hands over EVT3 bytes, and evdata's own decoder reads them."""

import time
from itertools import pairwise
from typing import Any, Literal

from evdata.capture.device import Overflow
from evdata.capture.devices.neuromorphic import CameraSettings, Decoded, NeuromorphicCamera
from evdata.formats.prophesee import evt3
from evdata.formats.source import StreamInfo

_CLOCKS = {"own": "INTERNAL", "master": "INTERNAL_WITH_OUTPUT_ENABLED", "slave": "EXTERNAL"}
_SLAVE_READY_S = 1.0
"""As long as the driver's own stereo example waits."""


class Evk4Settings(CameraSettings):
    clock: Literal["own", "master", "slave"] = "own"
    """A slave counts its master's clock, through a cable from sync out to sync in."""


class Evk4(NeuromorphicCamera):
    settings_model, module, word, is_raw = Evk4Settings, "prophesee_evk4", "evk4", True

    def __init__(self, address: str, settings: Evk4Settings) -> None:
        list(evt3.decoder((1, 1)).feed(bytes(2)))  # compiled before any bytes wait for it
        super().__init__(address, settings)
        self._decoder = evt3.decoder(self.size)
        self.clock = None if settings.clock == "own" else "evk4-master"
        time.sleep(_SLAVE_READY_S * (settings.clock == "slave"))

    def configuration(self, driver: Any) -> Any:
        return driver.Configuration(clock=driver.Clock[_CLOCKS[self.settings.clock]])

    def streams(self) -> dict[str, StreamInfo]:
        return {"events": StreamInfo("events", self.size), "triggers": StreamInfo("triggers")}

    def decode(self, ring: Any, packet: bytes) -> Decoded:
        edges = [0, *(ring.overflow_indices or ()), len(packet)]
        for number, (start, stop) in enumerate(pairwise(edges)):
            if number:
                yield "events", Overflow()
                # Words have no time until the next TIME_HIGH.
                self._decoder.state["has_time"] = 0
            for events, triggers in self._decoder.feed(packet[start:stop]):
                yield "events", events
                yield "triggers", triggers
