"""Energy, from whichever of RAPL, NVML and a Jetson's monitors this machine lets us read."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path

Meter = Callable[[float], float]
"""From the seconds since it was last read to the joules that were used in them."""

SYSFS = Path("/sys")
_SAMPLE_S = 0.02
_INPUT_RAILS = "VDD_IN", "POM_5V_IN"
_COUNTED_ELSEWHERE = "VDDQ_VDD2_1V8AO", "NC"
"""An AGX Orin's memory rail is part of its VIN_SYS_5V0, and NC is not connected."""


def find_meters(sysfs: Path | None = None) -> tuple[dict[str, Meter], list[str]]:
    """By name, and a note on each that is there but cannot be read."""
    meters, notes, root = {}, [], sysfs or SYSFS
    for name, find in (("RAPL", _rapl), ("Jetson", _jetson)):
        try:
            if meter := find(root):
                meter(0)
                meters[name] = meter
        except PermissionError as error:
            notes.append(f"{name} needs read access to {error.filename}")
        except (OSError, ValueError):
            notes.append(f"{name} is present, but gives no reading")
    return meters | _nvml(), notes


@contextmanager
def metered(meters: dict[str, Meter]) -> Iterator[dict[str, float]]:
    """Yields each meter's joules, which are complete when the block ends."""
    joules, is_over = dict.fromkeys(meters, 0.0), threading.Event()

    def sample(last: float) -> None:
        is_last = False
        while not is_last:
            is_last, now = is_over.wait(_SAMPLE_S), time.perf_counter()
            for name in list(joules):
                try:
                    joules[name] += meters[name](now - last)
                except Exception:  # a part of the energy must not pass for all of it
                    del joules[name]
            last = now

    for meter in meters.values():
        meter(0)
    thread = threading.Thread(target=sample, args=[time.perf_counter()], daemon=True)
    thread.start()
    try:
        yield joules
    finally:
        is_over.set()
        thread.join()


def _counter(read: Callable[[], int], joules_per_unit: float, wraps_at: int = 2**64) -> Meter:
    last = read()

    def meter(seconds: float) -> float:
        nonlocal last
        before, last = last, read()
        return (last - before) % wraps_at * joules_per_unit

    return meter


def _rapl(sysfs: Path) -> Meter | None:
    """Packages and their memory. The other zones are parts of these, or hold them."""
    zones = [
        _counter(partial(_number, zone / "energy_uj"), 1e-6, _number(zone / "max_energy_range_uj"))
        for zone in sorted(sysfs.glob("class/powercap/intel-rapl:*"))
        if (zone / "name").read_text().startswith(("package", "dram"))
    ]
    return (lambda seconds: sum(zone(seconds) for zone in zones)) if zones else None


def _jetson(sysfs: Path) -> Meter | None:
    """The module's input where it is monitored, or else the sum of its rails."""
    milliwatts: dict[str, Callable[[], float]] = {}
    for label in sysfs.glob("bus/i2c/drivers/ina3221/*/hwmon/hwmon*/in[123]_label"):
        milliwatts[label.read_text().strip()] = partial(_product, label.parent, label.name[2])
    # JetPack 4 has a driver of its own, which gives power.
    for label in sysfs.glob("bus/i2c/drivers/ina3221x/*/iio*/rail_name_[012]"):
        power = label.with_name(f"in_power{label.name[-1]}_input")
        milliwatts[label.read_text().strip()] = partial(_number, power)
    rails = [read for name, read in milliwatts.items() if name in _INPUT_RAILS] or [
        read for name, read in milliwatts.items() if name not in _COUNTED_ELSEWHERE
    ]
    return partial(_at_power, lambda: sum(read() for read in rails)) if rails else None


def _nvml() -> dict[str, Meter]:
    meters = {}
    with suppress(ImportError), suppress((nvml := import_module("pynvml")).NVMLError):
        nvml.nvmlInit()
        for index in range(nvml.nvmlDeviceGetCount()):
            gpu = nvml.nvmlDeviceGetHandleByIndex(index)
            try:
                meter = _counter(partial(nvml.nvmlDeviceGetTotalEnergyConsumption, gpu), 1e-3)
            except nvml.NVMLError:  # older than Volta
                meter = partial(_at_power, partial(nvml.nvmlDeviceGetPowerUsage, gpu))
            with suppress(nvml.NVMLError):
                meter(0)
                meters[f"GPU {index}"] = meter
    return meters


def _at_power(milliwatts: Callable[[], float], seconds: float) -> float:
    return seconds * milliwatts() / 1000


def _product(folder: Path, channel: str) -> float:
    """Millivolts times milliamperes, as milliwatts."""
    return _number(folder / f"in{channel}_input") * _number(folder / f"curr{channel}_input") / 1000


def _number(path: Path) -> int:
    return int(path.read_text())
