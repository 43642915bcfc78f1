"""What the cameras behind neuromorphic-drivers share: opening, biases and the packet loop."""

import dataclasses
import enum
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from evdata.capture.device import (
    POLL_S,
    Device,
    DeviceError,
    Overflow,
    Reading,
    Samples,
    Settings,
    host_us,
)
from evdata.capture.devices.biases import read_biases
from evdata.core.errors import EvdataError, not_found, one_line
from evdata.core.lazy import require_extra
from evdata.core.samples import Frame
from evdata.core.stage import LocalPath
from evdata.formats.source import Source, StreamInfo
from evdata.store.takes.records import DeviceRecord

Decoded = Iterator[tuple[str, Samples | Overflow]]

_RETUNE_EVERY_US = 250_000


class CameraSettings(Settings):
    bias_file: LocalPath | None = None
    """A Metavision .bias file."""
    biases: dict[str, int] = {}
    """By the driver's names. They override the file's."""


class NeuromorphicCamera(Device):
    module: str
    """The driver's module for this camera."""
    word: str
    is_raw = False

    def __init__(self, address: str, settings: CameraSettings) -> None:
        require_extra("capture")
        import neuromorphic_drivers

        self.settings, self._driver = settings, getattr(neuromorphic_drivers, self.module)
        self._configuration = self.configuration(self._driver)
        wanted = self._wanted_biases()
        try:
            self._camera = neuromorphic_drivers.open(
                self._configuration,
                iterator_timeout=POLL_S,
                raw=self.is_raw,
                serial=address or None,
            )
        except RuntimeError as error:
            raise DeviceError(
                f"cannot open the {self.word} ({one_line(error)}); run `evdata doctor`"
            ) from None
        properties = self._camera.properties()
        self.size = properties.width, properties.height
        self.source = Source(self.word, self.word, self.streams())
        self._apply(wanted)
        self.record = DeviceRecord(
            model=self._camera.name().value,
            serial=self._camera.serial(),
            settings=dataclasses.asdict(self._configuration, dict_factory=_plain)
            | {"connection": self._camera.connection().value},
        )

    @abstractmethod
    def configuration(self, driver: Any) -> Any: ...

    @abstractmethod
    def streams(self) -> dict[str, StreamInfo]: ...

    @abstractmethod
    def decode(self, ring: Any, packet: Any) -> Decoded: ...

    def read(self, start_us: int) -> Iterator[Reading | None]:
        tuned_us = start_us
        try:
            for status, packet in self._camera:
                now = host_us()
                if self.is_tunable and now - tuned_us > _RETUNE_EVERY_US:
                    tuned_us = now
                    with suppress(EvdataError, OSError):  # an editor is still writing the file
                        self._apply(self._wanted_biases())
                if status.ring is None or packet is None:
                    yield None
                    continue
                # The driver stamps a batch with the arrival of its first transfer, not its last.
                now -= round(status.delay() * 1e6) * (status.ring.raw_packets == 1)
                for stream, samples in self.decode(status.ring, packet):
                    if isinstance(samples, Overflow | Frame) or len(samples):
                        yield Reading(stream, samples, now)
                if not status.ring.backlog:
                    yield None
        except RuntimeError as error:
            raise DeviceError(f"the {self.word} is gone ({one_line(error)})") from None

    def close(self) -> None:
        self._camera.close()

    def _wanted_biases(self) -> dict[str, int]:
        file = self.settings.bias_file
        given = {name.removeprefix("bias_"): value for name, value in self.settings.biases.items()}
        wanted = (read_biases(file) if file else {}) | given
        known = dataclasses.asdict(self._driver.Biases())
        for name in wanted.keys() - known.keys():
            raise not_found("bias", name, known, f"the {self.word}")
        return wanted

    def _apply(self, wanted: dict[str, int]) -> None:
        """Within the bounds that this camera reports, so that what is stored is what it got."""
        bounds, biases = self._camera.biases_bounds(), self._driver.Biases()
        for name, value in wanted.items():
            limit = getattr(bounds, name, None)  # switches have none
            bounded = min(max(value, limit.minimum), limit.maximum) if limit else bool(value)
            setattr(biases, name, bounded)
        if biases != self._configuration.biases:
            self._configuration = dataclasses.replace(self._configuration, biases=biases)
            self._camera.update_configuration(self._configuration)


def _plain(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """As JSON, and without the pixel masks, which evdata leaves empty."""
    return {
        name: value.name.lower() if isinstance(value, enum.Enum) else value
        for name, value in fields
        if not isinstance(value, tuple)
    }
