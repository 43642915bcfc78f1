"""From `STREAM=DEVICE` words and devices files to open devices with named streams."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from evdata.capture.device import Device, without_secrets
from evdata.capture.devices import KINDS
from evdata.capture.stages import DeviceOptions
from evdata.core.errors import ConflictError, FormatError, not_found, suggest
from evdata.core.lazy import load
from evdata.core.model import check_name
from evdata.formats.yaml_file import read_yaml
from evdata.ingest.naming import stream_names
from evdata.store.records import Stream
from evdata.store.writing import stream_record

SHIPPED = Path(__file__).parent / "rigs"
MAX_DEVICES = 32

_USUAL_NAMES = {"events", "rgb", "depth", "imu", "triggers"}


class Wanted(NamedTuple):
    name: str | None
    device: str
    settings: dict[str, Any]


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


def wanted_devices(options: DeviceOptions) -> list[Wanted]:
    wanted = _from_file(options.devices) if options.devices else []
    for word in options.streams:
        named = re.fullmatch(r"([\w.-]+)=(.+)", word, re.DOTALL)
        wanted.append(Wanted(named[1], named[2], {}) if named else Wanted(None, word, {}))
    if not 0 < len(wanted) <= MAX_DEVICES:
        raise FormatError(
            f"give 1 to {MAX_DEVICES} devices, as STREAM=DEVICE or with --devices FILE; "
            "`evdata doctor` lists those that are attached"
        )
    unique: list[Wanted] = []
    by_name: dict[str, Wanted] = {}
    for each in wanted:
        # `rgb=realsense depth=realsense` asks for two streams of one device.
        twins = (u for u in unique if u.device == each.device and u.name != each.name)
        twin = next((u for u in twins if {u.name, each.name} <= _USUAL_NAMES), None)
        if twin:
            twin.settings.update(each.settings)
        else:
            unique.append(each)
        by_name[each.name or each.device.partition(":")[0]] = twin or each
    for key, value in options.set.items():
        name = max((n for n in by_name if key.startswith(f"{n}.")), key=len, default=None)
        if name is None:
            raise not_found("device named", key.partition(".")[0], by_name, "--set")
        *groups, last = key.removeprefix(f"{name}.").split(".")
        settings = by_name[name].settings
        for group in groups:
            if not isinstance(settings.get(group), dict):
                settings[group] = {}
            settings = settings[group]
        settings[last] = value
    return unique


def _from_file(path: Path) -> list[Wanted]:
    if not path.suffix and not path.is_file():
        shipped = {file.stem: file for file in sorted(SHIPPED.glob("*.yaml"))}
        if str(path) not in shipped:
            raise not_found("devices file", str(path), shipped)
        path = shipped[str(path)]
    wanted = []
    for name, entry in read_yaml(path).items():
        given = entry if isinstance(entry, dict) else {"device": entry}
        settings = {key: value for key, value in given.items() if value is not None}
        if not isinstance(device := settings.pop("device", None), str):
            raise FormatError(f"{path}: {name} names no device; give it a line `device: evk4`")
        if isinstance(settings.get("bias_file"), str):
            settings["bias_file"] = path.parent / Path(settings["bias_file"]).expanduser()
        if device.startswith("replay:"):
            device = f"replay:{path.parent / Path(device.removeprefix('replay:')).expanduser()}"
        wanted.append(Wanted(str(name), device, settings))
    return wanted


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
