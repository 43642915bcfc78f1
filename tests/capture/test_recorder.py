import threading
import time
from functools import partial
from itertools import pairwise

import numpy as np
import pytest

import evdata
from evdata.capture import spooler
from evdata.capture.device import Overflow
from evdata.capture.record import next_name
from evdata.cli.progress import terminal_progress
from evdata.core.errors import EvdataError
from evdata.core.samples import TRIGGER, make_rows
from evdata.store.events import writer as event_writer
from evdata.store.events.stream import EventStream
from evdata.store.records import Stream
from evdata.store.takes.writer import TakeWriter
from tests.capture.rigs import (
    SIZE,
    START_US,
    Scripted,
    bad_intervals,
    events_of,
    packets_kept,
    record,
    samples_of,
)
from tests.support import random_events


def span_ms(bad):
    return round((bad.t0 - START_US) / 1000), round((bad.t1 - START_US) / 1000)


def test_a_take_reads_back_exactly_with_its_host_times(dataset):
    before = time.time() * 1e6
    outcome = record(dataset, Scripted(packets=240), meta={"day": "tue"})
    recording = evdata.open(dataset)["take"]
    assert packets_kept(recording) == 240
    assert (outcome.facts["verdict"], recording.meta) == ("good", {"day": "tue"})
    assert [len(stream.parts) for stream in recording.record.streams.values()] == [1] * 4
    take = recording.record.take
    assert (take.state, take.devices["events"].serial) == ("complete", "7")
    assert len(take.host_times["events"]) == 4
    assert before < recording.record.streams["rgb"].host_offset_us + START_US < time.time() * 1e6


def test_faults_are_shown_live_and_stored(dataset, capsys):
    def script(packet):
        if packet == 65:
            yield "events", Overflow()
        elif not 80 <= packet < 100:
            yield "events", events_of(packet, 14_000 if 40 <= packet < 50 else 700)
        if packet != 48:
            yield from (pair for pair in samples_of(packet) if pair[0] == "rgb")
        # Leaves the live view time to show each fault.
        time.sleep(0.3 * (packet in (52, 102, 199)))

    with terminal_progress():
        outcome = record(dataset, Scripted(script, 200, expect_triggers=True))
    ((start, end),) = map(span_ms, bad_intervals(dataset, "burst"))
    assert 370 <= start <= 420 and 480 <= end <= 530
    assert list(map(span_ms, bad_intervals(dataset, "stall"))) == [(800, 1000)]
    skipped = [(bad.stream, span_ms(bad), bad.lost) for bad in bad_intervals(dataset, "skipped")]
    assert skipped == [("events", (650, 660), None), ("rgb", (450, 530), 1)]
    assert span_ms(*bad_intervals(dataset, "no pulses"))[0] == 0
    shown = capsys.readouterr().err
    for alert in ("events burst", "events stall", "rgb skipped", "events no pulses"):
        assert alert in shown and alert in outcome.summary
    assert outcome.facts["verdict"] == "losses"


def test_an_empty_take_is_not_kept(dataset):
    with pytest.raises(EvdataError, match=r"nothing was recorded: .* cable was pulled"):
        record(dataset, Scripted(packets=0, fails=True))
    assert not list(evdata.open(dataset))


def test_expected_pulses_that_come_are_no_fault(dataset):
    def script(packet):
        yield "events", events_of(packet, 10)
        if packet % 100 == 0:
            yield "triggers", make_rows(TRIGGER, [START_US + packet * 10_000], 0, 1)

    record(dataset, Scripted(script, 350, expect_triggers=True))
    assert not bad_intervals(dataset, "no pulses")


def test_a_stalled_computer_is_noted_and_loses_nothing(dataset):
    def script(packet):
        time.sleep(0.2 * (packet == 20))
        yield from samples_of(packet)

    record(dataset, Scripted(script, 48, paced=True))
    late = [span_ms(bad) for bad in bad_intervals(dataset, "late") if bad.stream == "events"]
    assert any(start <= 200 and end >= 400 for start, end in late)
    assert packets_kept(evdata.open(dataset)["take"]) == 48


def test_capture_never_waits_for_the_disk_and_counts_every_loss(dataset, monkeypatch):
    all_given, append = threading.Event(), TakeWriter.append
    monkeypatch.setattr(spooler, "QUEUE_BYTES", 300_000)
    monkeypatch.setattr(TakeWriter, "append", lambda *args: all_given.wait() and append(*args))

    def script(packet):
        yield from samples_of(packet)
        if packet == 199:
            all_given.set()

    record(dataset, Scripted(script, 200))
    recording = evdata.open(dataset)["take"]
    dropped = {bad.stream: bad for bad in bad_intervals(dataset, "dropped")}
    assert len(recording["events"]) + dropped["events"].lost == 200 * 700
    assert recording["events"].count(dropped["events"].t0, dropped["events"].t1) == 0
    lost_frames = sum(bad.lost for bad in bad_intervals(dataset, "dropped") if bad.stream == "rgb")
    assert 0 < lost_frames == 50 - len(recording["rgb"])


def test_stragglers_take_their_place_and_strays_are_counted(dataset):
    def script(packet):
        events = events_of(packet)
        events.t[5] -= 3000
        if packet == 9:
            events.x[0] = SIZE[0]
        yield "events", events

    record(dataset, Scripted(script, 20))
    events = evdata.open(dataset)["take"]["events"]
    assert (np.diff(events.rows(0, len(events)).t) >= 0).all()
    assert sum(bad.lost for bad in bad_intervals(dataset, "dropped")) == 20 * 700 - len(events) > 0


@pytest.mark.parametrize("seed", range(4))
def test_flushing_changes_nothing_that_is_stored(dataset, monkeypatch, seed):
    monkeypatch.setattr(event_writer, "PART_EVENTS", 1 << 16)
    random, events = np.random.default_rng(seed), random_events(seed, 150_000)
    events.t[100_000:] += 1 << 25
    opened = evdata.open(dataset, create=True)
    plain, flushed = (event_writer.EventWriter(partial(opened.new_part, "a", n)) for n in "bc")
    plain.append(events)
    cuts = np.unique([0, 1 << 14, *random.integers(0, len(events), 20), len(events)])
    for start, stop in pairwise(cuts):
        flushed.append(events[start:stop])
        if random.random() < 0.6:
            left = flushed.flush()
            assert len(left) < 1 << 14
            assert not len(left) or left == events[stop - len(left) : stop]
    parts = flushed.close()
    assert [part.digest for part in parts] == [part.digest for part in plain.close()]
    stream = Stream(kind="events", device="a", size=events.size, parts=parts)
    assert EventStream(opened.history.storage, "a", stream).rows(0, len(events)) == events


@pytest.mark.parametrize(
    ("wanted", "taken", "name"),
    [
        ("flight", ["other"], "flight"),
        ("flight", ["Flight"], "flight-02"),
        ("flight", ["flight", "flight-02", "flight-09"], "flight-10"),
        ("run7", ["run7", "run8"], "run9"),
        ("take-{n}", [], "take-01"),
        ("{n}-tue", ["99-tue", "120-wed"], "100-tue"),
    ],
)
def test_takes_number_themselves(wanted, taken, name):
    assert next_name(wanted, taken) == name
