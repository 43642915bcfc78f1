"""What every event format promises. A new one joins through `specimens.WRITERS`."""

import os
import sys

import numpy as np
import pytest

import evdata
from evdata import EvdataError, stages
from tests.formats.specimens import SIZE, WRITERS, rows_of
from tests.support import random_events

pytestmark = pytest.mark.filterwarnings("ignore:.* is partial")

EVENTS = random_events(0, 1000, SIZE)
DAMAGED_COPIES = int(os.environ.get("EVDATA_FUZZ_ROUNDS", 150))
# A small file of these is one chunk or has its index at the end, so no part of it stays intact.
ALL_OR_NOTHING = ("ECF", "Prophesee HDF5", "npz", "MCAP", "DSEC")


@pytest.fixture(params=WRITERS)
def specimen(request, tmp_path):
    """Under a name that says nothing of its format."""
    WRITERS[request.param](tmp_path / "specimen", EVENTS)
    return request.param, tmp_path / "specimen"


def test_it_is_recognised_read_exactly_and_stored(specimen, dataset):
    _, path = specimen
    events = evdata.read_events(path)
    assert (rows_of(events), events.size) == (rows_of(EVENTS), SIZE)
    assert [column.dtype for column in events.columns] == ["i8", "u2", "u2", "u1"]
    stages.ingest(dataset, "take", path)
    assert evdata.open(dataset)["take"]["events"].window(0, 10**6) == EVENTS
    assert stages.info(path)["streams"]["events"]["count"] == len(EVENTS)


def test_a_cut_file_gives_its_intact_part_and_says_so(specimen):
    name, path = specimen
    data = path.read_bytes()
    said_partial = []
    # One of these cuts can fall between two events, and leave a file that is whole.
    for length in range(len(data) * 2 // 3, len(data) * 2 // 3 + 4):
        path.write_bytes(data[:length])
        if name in ALL_OR_NOTHING:
            with pytest.raises(EvdataError, match=r"damaged|ends too early"):
                evdata.read_events(path)
            return
        kept = rows_of(evdata.read_events(path))
        assert len(kept) > len(EVENTS) // 3
        assert kept == rows_of(EVENTS)[: len(kept)]
        said_partial.append(stages.info(path)["partial"])
    assert sum(said_partial) >= 2


def test_any_damage_gives_valid_events_or_a_clear_error(specimen):
    (_, path), random = specimen, np.random.default_rng(0)
    whole, refused = np.frombuffer(path.read_bytes(), np.uint8), 0
    for _ in range(DAMAGED_COPIES):
        data = whole[: random.integers(len(whole)) if random.random() < 0.3 else None].copy()
        spots = (random.random(random.integers(1, 5)) ** 3 * len(data)).astype(int)[: len(data)]
        data[spots] ^= random.integers(1, 256, len(spots), np.uint8)
        data.tofile(path)
        try:
            events = evdata.read_events(path)
        except EvdataError as error:
            refused += 1
            assert path.name in str(error)
        else:
            assert evdata.Events(*events.columns, events.size) == events.in_time_order()
    assert 0 < refused < DAMAGED_COPIES


def test_another_package_adds_a_format_by_entry_point(tmp_path, monkeypatch):
    (tmp_path / "toy_format.py").write_text(
        "from evdata import Events\n"
        "from evdata.formats.format import Format\n"
        "from evdata.formats.source import Source, StreamInfo\n"
        "TOY = Format('toy', b'TOY', 'toy_format:read')\n"
        "def read(path, hints):\n"
        "    events = Events([9, 7], [1, 2], [3, 4], [0, 1], (8, 8))\n"
        "    streams = {'events': StreamInfo('events', events.size)}\n"
        "    return Source('toy', 'toy', streams, iter([('events', events)]))\n"
    )
    (tmp_path / "toy-1.dist-info").mkdir()
    (tmp_path / "toy-1.dist-info/METADATA").write_text("Name: toy\nVersion: 1\n")
    (tmp_path / "toy-1.dist-info/entry_points.txt").write_text(
        "[evdata.formats]\ntoy = toy_format:TOY\n"
    )
    (tmp_path / "a.toy").write_text("TOY")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    assert rows_of(evdata.read_events(tmp_path / "a.toy")) == [(7, 2, 4, 1), (9, 1, 3, 0)]
