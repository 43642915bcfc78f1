"""The devices and settings that `STREAM=DEVICE` words, a devices file and --set ask for."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from evdata.capture.stages import DeviceOptions
from evdata.core.errors import FormatError, not_found
from evdata.formats.yaml_file import read_yaml

SHIPPED = Path(__file__).parent / "rigs"
MAX_DEVICES = 32

_USUAL_NAMES = {"events", "rgb", "depth", "imu", "triggers"}


class Wanted(NamedTuple):
    name: str | None
    device: str
    settings: dict[str, Any]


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
        _set(by_name, key, value)
    return unique


def _set(by_name: dict[str, Wanted], key: str, value: str) -> None:
    """A key is a device's name, then the path to a setting: `events.biases.diff_on`."""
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
