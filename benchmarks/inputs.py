"""Long EVT3 files, made by repeating a short recording."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import evdata
from evdata import Events
from evdata.formats.prophesee.raw import write_raw
from evdata.simulate.flight import Flight
from evdata.simulate.stages import FlightOptions

SAMPLES = Path(__file__).parents[2] / "shared" / "data"
REAL = {
    "dense HD": "events/driving_evt3.raw",
    "VGA": "events/sparklers_evt2.raw",
    "DAVIS346": "paired/cradle_davis346.aedat4",
    "sparse HD": "events/room_evt3.raw",
}


def seeds(scratch: Path) -> dict[str, Events]:
    """The public samples, or a simulated flight where they are absent."""
    found = {name: SAMPLES / file for name, file in REAL.items() if (SAMPLES / file).exists()}
    if not found:
        found = {"simulated": scratch / "flight.raw"}
        Flight(FlightOptions()).write(found["simulated"], scratch / "flight.mp4")
    return {name: evdata.read_events(path) for name, path in found.items()}


def write_long(path: Path, seed: Events, count: int) -> None:
    write_raw(path, _repeated(seed, count), seed.size)


def _repeated(seed: Events, count: int) -> Iterator[Events]:
    """Each copy is moved across the sensor, so that no compressor can find the repeat."""
    random, elapsed = np.random.default_rng(0), seed.t - seed.t[0]
    for copy in range(-(-count // len(seed))):
        x, y = (
            (c + random.integers(side)) % side
            for c, side in zip((seed.x, seed.y), seed.size, strict=True)
        )
        yield Events(elapsed + copy * (elapsed[-1] + 1), x, y, seed.p, seed.size)
