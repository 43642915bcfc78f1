"""Times a random window to a histogram, and a random video frame, beside the peers."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import av
import eventcv
import numpy as np

import evdata
from benchmarks import hdf5_peer, inputs
from benchmarks.tables import print_table
from benchmarks.timing import ROUNDS, Stored, cpu_seconds, events_option, store, stored_inputs
from evdata.represent import Histogram
from evdata.simulate.flight import Flight
from evdata.simulate.stages import FlightOptions

WINDOWS, FRAMES = 100, 30


def starts(dataset: Path, length_us: int) -> list[list[int]]:
    """New windows each round, so that no reader's cache has seen them."""
    first, stop = evdata.open(dataset)["take"]["events"].span
    random = np.random.default_rng(length_us)
    return random.integers(
        first, stop - length_us - 1000, (ROUNDS * (3 if length_us <= 1000 else 1), WINDOWS)
    ).tolist()


def windows(stored: Stored, length_us: int) -> list[str]:
    stream = evdata.open(stored.dataset)["take"]["events"]
    hdf5, raw = hdf5_peer.Windows(str(stored.hdf5), stream.size), eventcv.open(str(stored.raw))
    readers: list[Callable[[int], np.ndarray]] = [
        lambda t: stream.render(Histogram(), t, t + length_us),
        lambda t: hdf5.histogram(t, t + length_us),
        lambda t: raw.slice(t0_us=t, t1_us=t + length_us).flatten(normalize=False).numpy(),
    ]
    ours, theirs, _ = (read(stream.span[0]) for read in readers)
    if not np.array_equal(ours, theirs[..., [2, 0]].transpose(2, 0, 1)):
        raise AssertionError("evdata and evutils disagree on a histogram")
    best = cpu_seconds(readers, starts(stored.dataset, length_us))
    return [*map(milliseconds, best), f"{best[1:].min() / best[0]:.1f}x"]


def growth(stored: Stored, count: int) -> list[str]:
    """Opening a dataset and reading a first window, then a later window, at two sizes."""
    small = stored.dataset.with_name("small")
    store(stored.seed, count // 10, small.with_suffix(".raw"), small)

    def costs(dataset: Path) -> np.ndarray:
        stream = evdata.open(dataset)["take"]["events"]
        calls = [
            lambda t: evdata.open(dataset)["take"]["events"].render(Histogram(), t, t + 33_000),
            lambda t: stream.render(Histogram(), t, t + 33_000),
        ]
        return cpu_seconds(calls, starts(dataset, 33_000))

    return [milliseconds(s) for s in np.stack([costs(small), costs(stored.dataset)], -1).flat]


def frames(video: Path) -> list[str]:
    with tempfile.TemporaryDirectory() as folder, av.open(str(video)) as container:
        evdata.stages.ingest(folder, "take", [video])
        ours, theirs = evdata.open(folder)["take"]["rgb"], container.streams.video[0]
        stamps = sorted(packet.pts for packet in container.demux(theirs) if packet.size)

        def seek(number: int) -> np.ndarray:
            container.seek(stamps[number], stream=theirs)
            found = next(f for f in container.decode(theirs) if f.pts >= stamps[number])
            return found.to_ndarray(format="rgb24")

        if not np.array_equal(ours[len(ours) // 2], seek(len(ours) // 2)):
            raise AssertionError("evdata and PyAV disagree on a frame")
        numbers = np.random.default_rng(0).integers(len(ours), size=(ROUNDS, FRAMES)).tolist()
        best = cpu_seconds([ours.__getitem__, seek], numbers)
        label = "{}, {}x{}".format(video.name, *ours.size)
        return [label, *map(milliseconds, best), f"{best[1] / best[0]:.1f}x"]


def milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:.3g} ms"


def main() -> None:
    count, window_rows, growth_rows = events_option(__doc__, 1e8), [], []
    for stored in stored_inputs(count):
        window_rows += [[stored.label, f"{ms} ms", *windows(stored, 1000 * ms)] for ms in (33, 1)]
        growth_rows.append([stored.label, *growth(stored, count)])
    print_table(
        f"A random window of {count / 1e6:.0f} M events to a histogram, CPU time",
        ["Input", "Window", "evdata", "h5py + evutils", "eventcv on RAW", "Speed-up on the better"],
        window_rows,
    )
    sizes = [f"{count / 1e7:.0f} M", f"{count / 1e6:.0f} M"]
    print_table(
        "A 33 ms histogram at two sizes, CPU time",
        ["Input", *(f"{what}, {n}" for what in ("Open and read", "Read") for n in sizes)],
        growth_rows,
    )
    with tempfile.TemporaryDirectory() as folder:
        videos = [*inputs.SAMPLES.glob("video/*.mp4"), Path(folder, "simulated.mp4")]
        Flight(FlightOptions(seconds=4)).write(Path(folder, "simulated.raw"), videos[-1])
        header = ["Video", "evdata", "PyAV seeking", "Speed-up"]
        print_table("A random RGB frame, CPU time", header, list(map(frames, videos)))


if __name__ == "__main__":
    main()
