"""On made-up sysfs trees, laid out as the kernel's powercap and ina3221 drivers lay them out."""

import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from evdata.tasks.drone.power import find_meters, metered


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    monkeypatch.setitem(sys.modules, "pynvml", None)


def write(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in files.items():
        (folder / name).write_text(f"{value}\n")


def zone(root, folder, name, microjoules):
    path = root / "class/powercap" / folder
    write(path, name=name, energy_uj=microjoules, max_energy_range_uj=262_143_328_850)


def test_rapl_counts_each_joule_once_and_across_a_wrap(tmp_path):
    zones = {
        "intel-rapl:0": ("package-0", 262_142_328_850, 2_000_000),
        "intel-rapl:0:0": ("core", 0, 2_500_000),
        "intel-rapl:0:1": ("dram", 100, 500_100),
        "intel-rapl:1": ("psys", 0, 9_000_000),
        "intel-rapl-mmio:0": ("package-0", 0, 3_000_000),
    }
    for folder, (name, before, _) in zones.items():
        zone(tmp_path, folder, name, before)
    meters, notes = find_meters(tmp_path)
    for folder, (name, _, after) in zones.items():
        zone(tmp_path, folder, name, after)
    assert (meters["RAPL"](1), notes) == (pytest.approx(3.5), [])


def test_a_counter_that_only_root_may_read_is_named(tmp_path, monkeypatch):
    zone(tmp_path, "intel-rapl:0", "package-0", 5)
    read_text = Path.read_text

    def guarded(path):
        if path.name == "energy_uj":
            raise PermissionError(13, "Permission denied", str(path))
        return read_text(path)

    monkeypatch.setattr(Path, "read_text", guarded)
    meters, (note,) = find_meters(tmp_path)
    assert not meters
    assert note.startswith("RAPL needs read access") and note.endswith("energy_uj")


@pytest.mark.parametrize(
    ("chips", "watts"),
    [
        ([{"VDD_IN": 2000, "VDD_CPU_GPU_CV": 800, "VDD_SOC": 400}], 10),
        (
            [
                {"VDD_GPU_SOC": 2000, "VDD_CPU_CV": 600, "VIN_SYS_5V0": 1000},
                {"NC": 7, "VDDQ_VDD2_1V8AO": 300},
            ],
            18,
        ),
    ],
    ids=["Xavier NX", "AGX Orin"],
)
def test_a_jetsons_rails_are_not_counted_twice(tmp_path, chips, watts):
    for number, rails in enumerate(chips):
        folder = tmp_path / f"bus/i2c/drivers/ina3221/1-004{number}/hwmon/hwmon{number + 3}"
        write(folder, in7_label="sum of shunt voltages", in7_input=9999)
        for n, (name, milliamperes) in enumerate(rails.items(), 1):
            write(folder, **{f"in{n}_label": name, f"in{n}_input": 5000})
            write(folder, **{f"curr{n}_input": milliamperes})
    assert find_meters(tmp_path)[0]["Jetson"](0.5) == pytest.approx(watts / 2)


def test_power_is_added_up_over_the_time_of_a_block(tmp_path):
    folder = tmp_path / "bus/i2c/drivers/ina3221x/6-0040/iio:device0"
    write(folder, rail_name_0="POM_5V_IN", in_power0_input=4000)
    write(folder, rail_name_1="POM_5V_GPU", in_power1_input=900)
    meters, started = find_meters(tmp_path)[0], time.perf_counter()
    with metered(meters) as joules:
        time.sleep(0.05)
    assert 4 * 0.05 <= joules["Jetson"] <= 4 * (time.perf_counter() - started)
    with metered(meters) as joules:
        (folder / "in_power0_input").unlink()
    assert joules == {}


def test_each_gpu_gives_its_energy_or_else_its_power(tmp_path, monkeypatch):
    class UnsupportedError(Exception):
        pass

    def of(readings):
        def read(gpu):
            if gpu not in readings:
                raise UnsupportedError
            return readings[gpu]

        return read

    millijoules = {0: 7_000}
    nvml = SimpleNamespace(
        NVMLError=UnsupportedError,
        nvmlInit=lambda: None,
        nvmlDeviceGetCount=lambda: 3,
        nvmlDeviceGetHandleByIndex=int,
        nvmlDeviceGetTotalEnergyConsumption=of(millijoules),
        nvmlDeviceGetPowerUsage=of({0: 1, 1: 60_000}),
    )
    monkeypatch.setitem(sys.modules, "pynvml", nvml)
    meters, _ = find_meters(tmp_path)
    millijoules[0] += 2_500
    assert {name: meter(0.1) for name, meter in meters.items()} == {"GPU 0": 2.5, "GPU 1": 6}


def test_a_machine_with_no_monitor_has_no_meter(tmp_path):
    assert find_meters(tmp_path) == ({}, [])
