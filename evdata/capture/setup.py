"""Opens the devices that are wanted, and names their streams."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from evdata.capture.device import Device, without_secrets
from evdata.capture.devices import KINDS
from evdata.capture.stages import DeviceOptions
from evdata.capture.wanted import Wanted, wanted_devices
from evdata.core.errors import ConflictError, FormatError, suggest
from evdata.core.lazy import load
from evdata.core.model import check_name
from evdata.ingest.naming import stream_names
from evdata.store.records import Stream
from evdata.store.writing import stream_record


@dataclass(frozen=True)
class Attached:
    name: str
    device: Device
    names: dict[str, str]
    """The stored name of each of the device's streams."""

    @property
    def streams(self) -> dict[str, Stream]:
        streams, wired = {}, self.device.clock
        for own, info in self.device.source.streams.items():
            # Cameras that are wired to one clock count as one device, and differ in their lenses.
            stored = replace(info, lens=self.name) if wired else info
            streams[self.names[own]] = stream_record(stored, wired or self.name)
        return streams


@contextmanager
def attached(options: DeviceOptions) -> Iterator[list[Attached]]:
    wanted = wanted_devices(options)
    # Every setting is checked before any device is opened.
    plans = [_plan(each, options.seconds) for each in wanted]
    with ExitStack() as stack:
        devices: dict[int, Device] = {}
        # A slave must be listening by the time that its master's clock starts.
        for n in sorted(range(len(plans)), key=lambda n: not _is_slave(plans[n][2])):
            kind, address, settings = plans[n]
            devices[n] = stack.enter_context(closing(kind(address, settings)))
        given = [each.name for each in wanted]
        try:
            names = stream_names(given, [devices[n].source for n in range(len(wanted))])
        except ConflictError:
            raise ConflictError(
                "two devices give streams of one name; name them, as in left=DEVICE right=DEVICE"
            ) from None
        yield [
            Attached(next(iter(each.values())), devices[n], each) for n, each in enumerate(names)
        ]


def _plan(wanted: Wanted, seconds: float | None) -> tuple[type[Device], str, Any]:
    if wanted.name:
        check_name("stream", wanted.name)
    text = f"v4l2:{wanted.device}" if wanted.device.startswith("/dev/") else wanted.device
    word, _, address = text.partition(":")
    if (word := word.lower()) not in KINDS:
        is_file = Path(text).suffix and not address
        hint = f"to play a file, write replay:{text}" if is_file else suggest(word, KINDS)
        raise FormatError(f"{without_secrets(text)!r} is no device; {hint}")
    kind: type[Device] = load(KINDS[word])
    length = {"seconds": max(seconds, 1)} if word == "sim" and seconds else {}
    try:
        settings = kind.settings_model.parse(length | wanted.settings)
    except FormatError as error:
        raise FormatError(f"the settings of {wanted.name or word}: {error}") from None
    return kind, text if address.startswith("//") and word != "replay" else address, settings


def _is_slave(settings: Any) -> bool:
    return getattr(settings, "clock", None) == "slave"
