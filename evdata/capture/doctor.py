"""Finds the attached cameras, and what keeps them from being recorded."""

import os
import re
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import yaml

from evdata.capture.devices import gstreamer, realsense
from evdata.capture.stages import Doctor
from evdata.core.errors import ConflictError, EvdataError, NotFoundError, one_line
from evdata.core.lazy import require_extra
from evdata.store.change import Outcome

SYSTEM = Path("/")

_EVENT_CAMERA_IDS = re.compile(r"152a:84[01].|04b4:00f[45]|31f7:000[34]|1409:8e00")
"""As in the udev rules of neuromorphic-drivers."""
_KINDS = {
    "PROPHESEE_EVK4": "evk4",
    "INIVATION_DAVIS346": "davis346",
    "INIVATION_DVXPLORER": "dvxplorer",
}
_REALSENSE_RULES = "install config/99-realsense-libusb.rules of librealsense in /etc/udev/rules.d"


class Found(NamedTuple):
    stream: str
    device: str
    model: str


def doctor(options: Doctor) -> Outcome:
    devices, problems = [], []
    for search in (_event_cameras, _realsenses, _usb_cameras, _gstreamer):
        try:
            for result in search():
                if isinstance(result, Found):
                    devices.append(result)
                else:
                    problems.append(result)
        except EvdataError as error:
            problems.append(one_line(error))
    uses = Counter(found.stream for found in devices)
    named = {
        found.stream if uses[found.stream] == 1 else f"{found.stream}{number}": found
        for number, found in enumerate(devices, 1)
    }
    lines = [f"{name}={found.device}  {found.model}" for name, found in named.items()]
    lines = lines or ["no camera found; `sim` and `replay:PATH` need none"]
    lines += [f"problem: {problem}" for problem in problems]
    if options.write:
        _write(options.write, named)
        lines.append(f"wrote {options.write}; record with --devices {options.write}")
    listed = [found._asdict() | {"stream": name} for name, found in named.items()]
    return Outcome("\n".join(lines), {"devices": listed, "problems": problems})


def _write(path: Path, named: dict[str, Found]) -> None:
    if not named:
        raise NotFoundError(f"no camera was found to write to {path}; see `evdata doctor`")
    document = {name: {"device": found.device} for name, found in named.items()}
    try:
        with path.open("x") as file:
            yaml.safe_dump(document, file, sort_keys=False)
    except FileExistsError:
        raise ConflictError(f"{path} exists; give --write a new file") from None


def _event_cameras() -> Iterator[Found | str]:
    require_extra("capture")
    import neuromorphic_drivers

    nodes = [node for ids, _, node in _usb_devices() if _EVENT_CAMERA_IDS.fullmatch(ids)]
    if not all(map(_may_use, nodes)):
        rules = Path(neuromorphic_drivers.__file__).with_name("udev.py")
        yield f"an event camera has no udev rule; run: sudo {sys.executable} -P {rules}"
        return
    # The driver's search also broadcasts for Ethernet cameras, so it runs only with cause.
    if not nodes and sys.platform == "linux":
        return
    try:
        listed = neuromorphic_drivers.list_devices()
    except RuntimeError as error:
        yield f"USB cannot be searched ({one_line(error)}); in a container, pass in /dev/bus/usb"
        return
    for camera in listed:
        model, connection = camera.name.value, camera.connection.value
        if camera.name.name not in _KINDS:
            yield f"evdata cannot record the {model}; record with its own tool, and ingest that"
        elif camera.error:
            yield f"the {model} does not answer ({camera.error}); close other programs that use it"
        else:
            device = f"{_KINDS[camera.name.name]}:{camera.serial}"
            yield Found("events", device, f"{model}, {connection}")
            if not connection.startswith("USB 3"):
                yield f"the {model} is on {connection} and will lose events; use a USB 3 port"


def _realsenses() -> Iterator[Found | str]:
    nodes = [node for _, product, node in _usb_devices() if "RealSense" in product]
    if not all(map(_may_use, nodes)):
        yield f"a RealSense has no udev rule; {_REALSENSE_RULES}"
    if not nodes and not find_spec("pyrealsense2"):
        return
    rs = realsense.library()
    try:
        for serial, camera in (realsense.cameras() if nodes else {}).items():
            yield Found("realsense", f"realsense:{serial}", camera.get_info(rs.camera_info.name))
    except RuntimeError as error:
        yield f"a RealSense does not answer ({one_line(error)}); plug it in again"


def _usb_cameras() -> Iterator[Found | str]:
    for folder in sorted((SYSTEM / "sys/class/video4linux").glob("video*")):
        model, node = _text(folder / "name"), f"/dev/{folder.name}"
        # A camera's further nodes carry only metadata.
        if _text(folder / "index") == "0" and "RealSense" not in model:
            yield Found("rgb", f"uvc:{node}", model)
            if not _may_use(SYSTEM / node[1:]):
                yield f"{node} may not be read; run: sudo usermod -aG video $USER, and log in again"


def _gstreamer() -> Iterator[Found | str]:
    if not shutil.which(gstreamer.PROGRAM):
        yield f"gst: devices need {gstreamer.PROGRAM}; run: {gstreamer.INSTALL}"


def _usb_devices() -> Iterator[tuple[str, str, Path]]:
    """Each one's `vendor:product`, name and device node."""
    for vendor in sorted((SYSTEM / "sys/bus/usb/devices").glob("*/idVendor")):
        keys = "idProduct", "product", "busnum", "devnum"
        product, name, bus, number = (_text(vendor.with_name(key)) for key in keys)
        node = SYSTEM / f"dev/bus/usb/{bus:0>3}/{number:0>3}"
        yield f"{_text(vendor)}:{product}", name, node


def _may_use(node: Path) -> bool:
    return os.access(node, os.R_OK | os.W_OK)


def _text(path: Path) -> str:
    return path.read_text(errors="replace").strip() if path.exists() else ""
