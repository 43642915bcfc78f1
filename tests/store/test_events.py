import multiprocessing

import numpy as np
import pytest
import zarr

import evdata
from evdata import EvdataError, Events, stages
from evdata.formats.source import Source, StreamInfo
from evdata.represent import EventMask, Histogram, View
from evdata.represent.filters import BackgroundActivity, Stc, filtered
from evdata.store.change import Change
from evdata.store.events import writer as event_writer
from evdata.store.writing import write_streams
from tests.support import random_events


def store(location, events, block=7001):
    recording = evdata.Recording(evdata.open(location, create=True), "take")
    packets = (("events", events[i : i + block]) for i in range(0, len(events), block))
    source = Source("test", "", {"events": StreamInfo("events", events.size)}, packets)
    stream = write_streams(recording, source, {"events": "events"}, "events")["events"]
    recording.dataset.commit(Change({"take": {"streams/events": stream}}), "test")
    return evdata.open(location)["take"]["events"]


CASES = {
    "dense, with equal times across chunks": {"count": 600_000, "size": (1280, 720), "span_us": 40},
    "epoch times": {"count": 100_000, "span_us": 10**7, "start": 1_700_000_000_000_000},
    "hours of silence": {"count": 60, "span_us": 10**11, "start": -(10**9)},
    "a very large sensor": {"count": 40_000, "size": (4100, 2200)},
    "exactly one chunk": {"count": 1 << 14},
    "one event": {"count": 1},
}


@pytest.mark.parametrize("case", CASES)
def test_windows_and_renders_equal_a_plain_selection(dataset, case, monkeypatch):
    monkeypatch.setattr(event_writer, "PART_EVENTS", 560_000)
    events, random = random_events(0, **CASES[case]), np.random.default_rng(1)
    stream = store(dataset, events)
    assert Events.concatenate(list(stream.blocks()), events.size) == events
    for _ in range(30):
        t0, t1 = np.sort(random.choice(events.t, 2) + random.integers(-2, 3, 2))
        expected = events[(events.t >= t0) & (events.t < t1)]
        assert stream.window(t0, t1) == expected
        assert stream.count(t0, t1) == len(expected)
        assert np.array_equal(stream.render(Histogram(), t0, t1), Histogram()(expected))


def test_an_empty_window_is_zeros_of_the_right_shape(dataset):
    stream = store(dataset, random_events(0, start=1000))
    assert np.array_equal(stream.render(Histogram(), -50, 0), np.zeros((2, 240, 320)))
    assert stream.render(len, 10**9, 10**10) == 0


@pytest.mark.parametrize("window", [(5, 1), (0.1, 0.2)])
def test_a_backward_window_or_one_in_seconds_is_refused(dataset, window):
    with pytest.raises(EvdataError, match="whole microseconds"):
        store(dataset, random_events(0)).window(*window)


@pytest.mark.parametrize("size", [(1280, 720), (4100, 2200)])
def test_plain_zarr_reads_the_same_events(dataset, size):
    events = random_events(0, 50_000, size, span_us=10**8)
    (part,) = store(dataset, events).record.parts
    group = zarr.open_group(dataset / part.path, mode="r")
    step, address = (
        group[name][:] @ 256 ** np.arange(group[name].shape[1]) for name in ("step", "address")
    )
    bits = group.attrs["x_bits"]
    t = group["chunk_t"][0] + step.cumsum()
    assert (
        Events(t, address % (1 << bits), address >> (bits + 1), address >> bits & 1, size) == events
    )


def test_plain_zarr_reads_every_other_kind_of_part(pair, tmp_path):
    recording = evdata.open(pair)["take"]
    recording.write_labels("rgb", evdata.make_boxes(t=[0, 40_000], x=1.5, y=2, w=3, h=4))
    video = zarr.open_group(pair / recording["rgb"].record.parts[0].path, mode="r")
    assert video["video"][:].tobytes() == (tmp_path / "take.mp4").read_bytes()
    assert video["t"][:].tolist() == recording["rgb"].times.tolist()
    assert zarr.open_group(pair / recording.record.edits["rgb"].part.path, mode="r")["x"][
        :
    ].tolist() == [1.5, 1.5]


def test_the_same_events_have_one_digest_however_they_arrive(tmp_path):
    events = random_events(0, 40_000)
    assert (
        store(tmp_path / "a", events, 999).record.content
        == store(tmp_path / "b", events, 40_000).record.content
    )


def test_a_url_works_like_a_folder(tmp_path):
    events, url = random_events(0, 40_000), f"memory://{tmp_path.name}"
    assert store(url, events).window(0, 50_000) == events[events.t < 50_000]
    stages.tag(url, "v1")
    assert stages.verify(f"{url}@v1")["files"] == 7


def count(stream):
    return len(stream.window(0, 10**6))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_read_a_stream_that_was_already_in_use(dataset, method):
    stream = store(dataset, random_events(0, 40_000))
    assert count(stream) == 40_000
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map_async(count, [stream] * 2).get(120) == [40_000] * 2


def test_a_deleted_file_and_a_flipped_byte_fail_reading_and_are_named(dataset):
    events = random_events(0, 40_000)
    (part,) = store(dataset, events).record.parts
    addresses, steps = (dataset / part.path / name / "c.0.0" for name in ("address", "step"))
    whole, noticed = addresses.read_bytes(), 0
    for position in [*range(0, len(whole), 997), *range(len(whole) - 48, len(whole))]:
        flipped = bytearray(whole)
        flipped[position] ^= 0x11
        addresses.write_bytes(flipped)
        try:
            # A few of zstd's bits carry nothing, so a flip may also leave the events as they were.
            assert evdata.open(dataset)["take"]["events"].window(0, 10**6) == events
        except EvdataError as error:
            noticed += "address" in str(error)
    assert noticed > 0.95 * (len(whole) // 997 + 48)
    steps.unlink()
    with pytest.raises(EvdataError, match="is missing"):
        evdata.open(dataset)["take"]["events"].window(10, 20)
    with pytest.raises(EvdataError, match=r"step/c\.0\.0 is missing; .*address/c\.0\.0 is damaged"):
        stages.verify(dataset)


def test_a_clip_with_quiet_ends_gives_five_bins_of_200_ms(dataset):
    events = random_events(0, span_us=800_000, start=100_000)
    windows = list(store(dataset, events).windows(200_000))
    assert [window.span for window in windows] == [
        (t, t + 200_000) for t in range(0, 10**6, 200_000)
    ]
    assert [len(window) for window in windows] == np.bincount(events.t // 200_000).tolist()


def test_windows_at_30_hz_neither_drift_nor_lose_an_event(dataset):
    start = 1_700_000_000_000_000
    events = random_events(0, 40_000, span_us=10**8, start=start)
    windows = list(store(dataset, events).windows(1e6 / 30, span=(start, start + 10**8)))
    assert len(windows) == 3000
    assert [window.span[0] for window in windows[::30]] == list(range(start, start + 10**8, 10**6))
    assert Events.concatenate([window.events() for window in windows], events.size) == events


def test_windows_by_count_and_at_instants(dataset, monkeypatch):
    monkeypatch.setattr(event_writer, "PART_EVENTS", 20_000)
    events = random_events(0, 50_000, span_us=1000)
    stream = store(dataset, events)
    found = [window.events() for window in stream.windows(count=15_000, step=12_000)]
    assert found == [events[start : start + 15_000] for start in range(0, 50_000, 12_000)]
    early, late = stream.windows(count=9000, at=[100, 500], align="end")
    assert early.events() == events[events.t < 100]
    assert late.events() == events[events.t < 500][-9000:]
    (centred,) = stream.windows(100, at=np.array([500]))
    assert np.array_equal(centred.render(Histogram()), Histogram()(stream.window(450, 550)))
    with pytest.raises(EvdataError, match="give one of duration_us and count"):
        stream.windows(100, count=5)
    with pytest.raises(EvdataError, match=r"duration_us is 0\.033"):
        stream.windows(0.033)


def test_filtered_windows_add_up_to_the_filtered_stream(dataset):
    events, filters = random_events(0, 40_000, (20, 15)), [Stc(3000), BackgroundActivity(900)]
    pieces = [window.events(filters) for window in store(dataset, events).windows(2500)]
    (expected,) = filtered([events], *filters)
    assert len(expected) > 1000
    assert Events.concatenate(pieces, events.size) == expected


def test_a_view_is_fused_with_the_read(dataset):
    events, cropped = (
        random_events(0, 150_000),
        EventMask(view=View(crop=(9, 5, 99, 64), scale=0.5)),
    )
    assert np.array_equal(store(dataset, events).render(cropped, 0, 10**6), cropped(events))
