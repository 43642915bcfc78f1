import numpy as np
import pytest

import evdata
from evdata import EvdataError
from evdata.core.samples import Frame
from evdata.formats.source import Source, StreamInfo
from evdata.store.change import Change
from evdata.store.writing import write_streams
from tests.support import random_events

FRAME_TIMES = np.arange(50) * 40_000
DEPTH_TIMES = np.r_[0:8, 12:20] * 100_000 + 7000


def stored(location, depth_clock=""):
    """25 Hz frames, and 10 Hz depth with nothing between 707 and 1207 ms."""
    streams = {
        "events": StreamInfo("events", (320, 240)),
        "rgb": StreamInfo("frames", (4, 3)),
        "depth": StreamInfo("depth", (4, 3), depth_scale=0.5, clock=depth_clock),
    }
    packets = [
        ("events", random_events(0, span_us=2_000_000)),
        *(("rgb", Frame(int(t), np.full((3, 4), n, "u1"))) for n, t in enumerate(FRAME_TIMES)),
        *(("depth", Frame(int(t), np.full((3, 4), n, "u2"))) for n, t in enumerate(DEPTH_TIMES)),
    ]
    recording = evdata.Recording(evdata.open(location, create=True), "take")
    source = Source("test", "", streams, iter(packets))
    written = write_streams(recording, source, {name: name for name in streams}, "rig")
    entries = {f"streams/{name}": stream for name, stream in written.items()}
    recording.dataset.commit(Change({"take": entries}), "test")
    return recording


def test_an_instant_carries_its_time_gaps_and_has_no_stale_depth(dataset):
    recording = stored(dataset)
    instant = recording.at(410_000)
    assert (instant.frame_gap_us, instant.depth_gap_us) == (-10_000, -3000)
    assert (instant.frame[0, 0], instant.depth[0, 0]) == (10, 2.0)
    in_the_gap = recording.at(960_000)
    assert (in_the_gap.frame_gap_us, len(in_the_gap.events) > 0) == (0, True)
    assert (in_the_gap.depth, in_the_gap.depth_t, in_the_gap.depth_gap_us) == (None, None, None)
    strict = recording.at(410_000, max_gap_us=5000)
    assert (strict.frame_t, strict.depth_t) == (None, 407_000)


def test_pairs_carry_their_time_gap_and_skip_stale_depth(dataset):
    pairs = stored(dataset).pairs("rgb", "depth")
    gaps = DEPTH_TIMES - FRAME_TIMES[:, None]
    is_fresh = np.abs(gaps).min(1) <= 50_000
    assert 5 < (~is_fresh).sum() < 15
    assert pairs["t"].tolist() == FRAME_TIMES.tolist()
    assert pairs["partner"].tolist() == np.where(is_fresh, np.abs(gaps).argmin(1), -1).tolist()
    fresh = pairs[is_fresh]
    assert (fresh["t"] + fresh["gap_us"] == DEPTH_TIMES[fresh["partner"]]).all()


def test_depth_on_an_unsynced_clock_is_refused(dataset):
    recording = stored(dataset, depth_clock="own")
    for ask in (lambda: recording.at(0), lambda: recording.pairs("rgb", "depth")):
        with pytest.raises(EvdataError, match="depth of take is not synced"):
            ask()
