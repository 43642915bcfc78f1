"""Prophesee's HDF5 and DAT, beyond what every format promises."""

import struct

import h5py
import numpy as np
import pytest

import evdata
from evdata import Events, stages
from evdata.formats.prophesee import ecf
from tests.formats import specimens
from tests.support import random_events


@pytest.mark.parametrize("layout", range(3))
@pytest.mark.parametrize("seed", range(5))
def test_ecf_with_runs_and_steps_of_every_length(layout, seed):
    random, count = np.random.default_rng(seed), 3000 + seed

    def in_runs(values):
        return np.repeat(values, (1.4 ** random.integers(0, 18, count)).astype(int))[:count]

    t = in_runs(np.cumsum(2 ** random.integers(0, 30, count)))
    x = np.cumsum(random.integers(0, 5, count)) % 2040
    y, p = (in_runs(random.integers(0, limit, count)) for limit in (2048, 2))
    events = Events(t, x, y, p, (2048, 2048))
    chunk = specimens.ecf_chunk(events, layout)
    decoded, is_whole = ecf.decode([chunk, chunk[:-1]])
    assert (specimens.rows_of(decoded), is_whole) == (specimens.rows_of(events), False)


def test_a_cut_ecf_file_gives_its_whole_chunks(tmp_path, dataset):
    specimens.ecf(tmp_path / "a", events := random_events(0, 20_000), chunk=2000)
    (tmp_path / "a").write_bytes((tmp_path / "a").read_bytes()[:-100])
    assert "partial" in stages.ingest(dataset, "take", tmp_path / "a").summary
    assert evdata.open(dataset)["take"]["events"].window(0, 10**6) == events[:18_000]


def test_triggers_in_hdf5(tmp_path, dataset):
    specimens.ecf(tmp_path / "a", random_events(0, 100), chunk=50)
    with h5py.File(tmp_path / "a", "a") as file:
        fields = [("p", "<i2"), ("t", "<i8"), ("id", "<i2")]
        file["EXT_TRIGGER/events"] = np.array([(1, 70, 6), (0, 90, 6)], fields)
    stages.ingest(dataset, "take", tmp_path / "a")
    assert evdata.open(dataset)["take"]["triggers"].rows.tolist() == [(70, 6, 1), (90, 6, 0)]


def test_a_dat_file_of_triggers(tmp_path, dataset):
    header = b"% Data file containing EventExtTrigger events.\n% Version 2\n\x0e\x08"
    (tmp_path / "a").write_bytes(header + struct.pack("<4I", 70, 6 << 26 | 1, 90, 6 << 26))
    stages.ingest(dataset, "take", tmp_path / "a")
    assert evdata.open(dataset)["take"]["triggers"].rows.tolist() == [(70, 6, 1), (90, 6, 0)]
