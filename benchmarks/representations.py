"""Times representations and filters beside the fastest peer, and EROS beside the paper's loop."""

import tempfile
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import dv_processing as dv
import eventcv
import numpy as np
from evutils import dense
from evutils.filtering import mask_events
from evutils.transforms.functional import refractory_period
from evutils.types import EventArray

from benchmarks.eros_peer import ball, noise, papers_loop
from benchmarks.tables import print_table
from benchmarks.timing import ROUNDS, cpu_seconds, labelled_seeds
from evdata import Events, represent
from evdata.represent import filters

WINDOW_US = 33_000
Peers = dict[str, Callable[[], Any]]
Case = tuple[str, Callable[[Events], Any], Peers]


def as_peers_take(events: Events) -> tuple[Any, Any, Any]:
    """For evutils, eventcv and dv-processing. No conversion is timed."""
    t, x, y, p = events.columns
    store = dv.EventStore()
    for event in zip(t.tolist(), x.tolist(), y.tolist(), (p > 0).tolist(), strict=True):
        store.push_back(*event)
    table = np.stack([x, y, t, p], -1)
    return (
        EventArray(t, x, y, p),
        eventcv.from_numpy(table, time_unit="us", sensor_size=events.size),
        store,
    )


def representations(events: Events) -> Iterator[Case]:
    (utils, cv, store), size, span = as_peers_take(events), events.size, int(np.ptp(events.t))
    crop, half = (size[0] // 4, size[1] // 4, 160, 128), (size[0] // 2, size[1] // 2)

    def counts(stream: Any) -> Any:
        return stream.flatten(normalize=False).numpy()

    def accumulate() -> Any:
        leaky = dv.Accumulator(
            size, dv.Accumulator.Decay.EXPONENTIAL, 3e5, True, 0.2, 1e6, 0, -1e6, False
        )
        leaky.accept(store)
        return leaky.generateFrame()

    yield (
        "Histogram",
        represent.Histogram(),
        {"evutils": lambda: dense.histogram(utils, *size), "eventcv": lambda: counts(cv)},
    )
    yield (
        "Histogram, cropped",
        represent.Histogram(view=represent.View(crop=crop)),
        {"eventcv": lambda: counts(cv.crop(*crop))},
    )
    yield (
        "Histogram, at half size",
        represent.Histogram(view=represent.View(size=half)),
        {"eventcv": lambda: counts(cv.resize(*half))},
    )
    yield (
        "Event mask",
        represent.EventMask(),
        {"evutils": lambda: dense.frame_diff(utils, *size, np.int16) != 0},
    )
    yield (
        "Stacked histogram, 10 bins",
        represent.StackedHistogram(),
        {"evutils": lambda: dense.voxel_histogram(utils, *size, 10, span + 10 - span % 10)},
    )
    yield (
        "Voxel grid, 5 bins",
        represent.VoxelGrid(),
        {"eventcv": lambda: cv.voxel(bins=5, window_us=span).numpy()},
    )
    yield (
        "Time surface",
        represent.TimeSurface(),
        {"eventcv": lambda: cv.tsurf(tau_us=30_000).numpy()},
    )
    yield "Leaky intensity", represent.LeakyIntensity(size), {"dv-processing": accumulate}
    yield "Preview", represent.Preview(), {"evutils": lambda: dense.frame_rgb(utils, *size)}


def event_filters(events: Events) -> Iterator[Case]:
    (utils, cv, store), size = as_peers_take(events), events.size
    is_hot = np.random.default_rng(0).random(size[::-1]) < 0.001
    allowed = (~is_hot).astype(np.uint8)

    def through(dv_filter: Any) -> Any:
        dv_filter.accept(store)
        return dv_filter.generateEvents()

    yield (
        "Refractory",
        filters.Refractory(1000),
        {
            "eventcv": lambda: cv.refractory_filter(1001),
            "dv-processing": lambda: through(dv.noise.LowPassFilter(size, 1000)),
        },
    )
    yield (
        "Refractory, restarting",
        filters.Refractory(1000, restart=True),
        {
            "eventcv": lambda: cv.refractory_filter(1001, refresh="all"),
            "evutils": lambda: refractory_period(utils, 1000),
        },
    )
    window = timedelta(microseconds=2000)
    yield (
        "Background activity",
        filters.BackgroundActivity(2000),
        {
            "eventcv": lambda: cv.background_activity_filter(1999),
            "dv-processing": lambda: through(dv.noise.BackgroundActivityNoiseFilter(size, window)),
        },
    )
    yield (
        "Hot pixel mask",
        filters.HotPixels(is_hot),
        {
            "eventcv": lambda: cv.mask(allowed),
            "evutils": lambda: mask_events(utils, allowed),
            "dv-processing": lambda: through(dv.EventMaskFilter(allowed)),
        },
    )
    yield (
        "Flicker (the peer's rule is simpler)",
        filters.Flicker(),
        {"dv-processing": lambda: through(dv.noise.BandCutFilter(size, 85, 140))},
    )
    yield "STC", filters.Stc(), {}
    yield "Trail", filters.Trail(), {}


def agree(kind: Any, ours: Any, theirs: Any) -> bool:
    """eventcv puts brighter first, and does not saturate."""
    if isinstance(ours, Events):
        return np.array_equal(np.stack([ours.x, ours.y, ours.t, ours.p], -1), theirs.numpy())
    theirs = theirs if isinstance(kind, represent.VoxelGrid) else theirs[::-1].clip(0, 255)
    return np.allclose(ours, theirs, atol=1e-3)


def compared(events: Events, ours: Callable[[Events], Any], peers: Peers) -> str:
    """Our rate in million events a CPU second, and the speed-up on the fastest peer."""
    calls = [lambda _: ours(events), *(lambda _, peer=peer: peer() for peer in peers.values())]
    results = [call(None) for call in calls]
    if "eventcv" in peers and not agree(
        ours, results[0], results[1 + list(peers).index("eventcv")]
    ):
        raise AssertionError(f"evdata and eventcv disagree on {ours}")
    del results
    repeats = range(int(np.clip(2_000_000 // len(events), 3, 20)))
    our_time, *theirs = cpu_seconds(calls, [repeats] * ROUNDS)
    rate = f"{len(events) / our_time / 1e6:.0f}"
    if not peers:
        return rate
    return f"{rate}, {min(theirs) / our_time:.1f}x {list(peers)[np.argmin(theirs)]}"


def eros_row(name: str, events: Events) -> list[str]:
    calls = [represent.Eros(events.size), papers_loop]
    difference = np.abs(calls[0](events) - calls[1](events)).max()
    ours, theirs = cpu_seconds(calls, [[events]] * ROUNDS)
    rates = [f"{len(events) / seconds / 1e6:.0f}" for seconds in (ours, theirs)]
    return [name, *rates, f"{theirs / ours:.1f}x", f"{difference:.2f}"]


def main() -> None:
    labels, rows, eros_rows = [], {}, []
    with tempfile.TemporaryDirectory() as folder:
        for label, seed in labelled_seeds(Path(folder)):
            labels.append(label)
            window = seed[: np.searchsorted(seed.t, seed.t[0] + WINDOW_US)]
            for events, cases in ((window, representations), (seed, event_filters)):
                for name, ours, peers in cases(events):
                    rows.setdefault(name, [name]).append(compared(events, ours, peers))
    for name, scene in (("Ball", ball), ("Uniform noise", noise)):
        eros_rows.append(eros_row(name, scene((1280, 720), 2_000_000)))
    print_table(
        "Million events a CPU second, and the speed-up on the fastest peer. Representations take "
        "the first 33 ms of a recording, if it is that long, and filters all of it",
        ["", *labels],
        list(rows.values()),
    )
    print_table(
        "EROS at radius 10 on simulated HD events, million events a CPU second",
        ["Scene", "evdata", "The paper's loop, vectorised", "Speed-up", "Largest difference"],
        eros_rows,
    )


if __name__ == "__main__":
    main()
