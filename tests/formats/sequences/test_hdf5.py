import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import h5py
import hdf5plugin
import numba
import numpy as np
import pytest

import evdata
from evdata import EvdataError
from evdata.formats.hints import Hints
from evdata.formats.reading import open_source
from evdata.formats.sequences import blosc
from evdata.formats.sequences.dsec_events import write_dsec
from evdata.formats.sequences.hdf5_array import Array, _lzf
from evdata.formats.source import Source, StreamInfo
from tests.formats.sequences.layouts import BLOSC, all_events, dsec_events, ingested, notes
from tests.support import ROOT, random_events

OFFSET = 49_599_300_523
EVENTS = random_events(0, 20_000, (64, 48), start=OFFSET + 7)
FILTERS = {
    "none": {},
    "blosc": BLOSC,
    "blosc bits": dict(hdf5plugin.Blosc("lz4", 5, hdf5plugin.Blosc.BITSHUFFLE)),
    "blosc unshuffled": dict(hdf5plugin.Blosc("zstd", 5, hdf5plugin.Blosc.NOSHUFFLE)),
    "lzf": {"compression": "lzf"},
    "shuffled lzf": {"compression": "lzf", "shuffle": True},
    "shuffled gzip": {"compression": "gzip", "shuffle": True},
    "checksummed": {"compression": "gzip", "fletcher32": True},
    "zstd": dict(hdf5plugin.Zstd()),
}


def source_of(events, block):
    blocks = (("events", events[i : i + block]) for i in range(0, len(events), block))
    return Source("test", "test", {"events": StreamInfo("events", events.size)}, blocks)


def test_blosc_reads_in_a_clean_environment_and_in_a_spawned_worker(tmp_path):
    path = dsec_events(tmp_path / "events.h5", EVENTS, OFFSET)
    code = "import evdata, sys; print(evdata.read_events(sys.argv[1]).t.sum())"
    clean = {"PYTHONPATH": str(ROOT), "HOME": os.environ.get("HOME", str(tmp_path))}
    printed = subprocess.check_output([sys.executable, "-c", code, path], env=clean)
    assert int(printed) == EVENTS.t.sum()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        assert worker.submit(evdata.read_events, path).result() == EVENTS


@pytest.mark.parametrize("filters", FILTERS)
def test_rows_read_as_h5py_reads_them(tmp_path, filters):
    random = np.random.default_rng(1)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for n, dtype in enumerate(["u1", ">u2", "i8", "f4", "f8", "?"] * 2):
            shape = (int(random.integers(300, 3000)), *[3, 5][: n % 3])
            # Noise does not compress, so HDF5 stores some chunks with a filter left out.
            values = random.integers(0, 256, shape)
            values[: len(values) // 2] //= 100
            chunks = (int(random.integers(1, 300)), *shape[1:])
            file.create_dataset(
                f"{n}", None, dtype, values.astype(dtype), chunks=chunks, **FILTERS[filters]
            )
    with h5py.File(tmp_path / "a.h5") as file:
        for dataset in file.values():
            for start in (0, *random.integers(0, len(dataset), 3).tolist()):
                stop = int(random.integers(start, len(dataset))) + 1 if start else len(dataset)
                assert np.array_equal(Array(dataset).read(start, stop), dataset[start:stop])


def test_lzf_stays_in_bounds_whatever_the_bytes():
    random = np.random.default_rng(2)
    for _ in range(2000):
        data = random.integers(0, 256, random.integers(12), np.uint8) >> random.integers(5)
        out = np.zeros(random.integers(1, 60), np.uint8)
        # Plain Python checks every index.
        assert _lzf(data.astype(np.uint8), out, 1) == _lzf.py_func(data.tolist(), out.copy(), 1)


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "i8"])
def test_blosc_takes_the_fast_path_and_stays_in_bounds_whatever_the_bytes(
    tmp_path, monkeypatch, dtype
):
    random = np.random.default_rng(5)
    values = np.r_[np.arange(70_000) // 50, random.integers(0, 2**62, 90_000)].astype(dtype)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", data=values, chunks=(40_000,), **BLOSC)
    with h5py.File(tmp_path / "a.h5") as file:
        chunks = [file["a"].id.read_direct_chunk((40_000 * n,)) for n in range(4)]
    out = np.empty_like(values)
    assert blosc.decompress(chunks, out)
    assert np.array_equal(out, values)

    checked = numba.njit(boundscheck=True)
    for name in ("_word", "_list_blocks", "_unshuffle") if dtype == "u4" else ():
        monkeypatch.setattr(blosc, name, checked(getattr(blosc, name).py_func))
    refused = 0
    for _ in range(300):
        data = bytearray(chunks[1][1][: random.integers(60) if random.random() < 0.2 else None])
        for spot in random.integers(0, 48, 2)[: len(data) // 48]:
            data[spot] = random.integers(256)
        refused += not blosc.decompress([(0, bytes(data))], out[:40_000])
    assert 0 < refused < 300


def write_columns(file):
    t, x, y, p = EVENTS.columns
    for name, column in {"ts": t / 1e6, "xs": x.astype("i2"), "ys": y, "ps": p > 0}.items():
        file[f"a/b/{name}"] = column


def write_records(file):
    names = "y,x,polarity,timestamp_ns"
    columns = [EVENTS.y, EVENTS.x, EVENTS.p.astype("i1") * 2 - 1, EVENTS.t * 1000]
    file["data"] = np.rec.fromarrays(columns, names=names)


def write_table(file):
    file["events"] = np.stack([EVENTS.x, EVENTS.y, EVENTS.p, EVENTS.t], -1)


def write_with_unit(file):
    for name, column in zip("txyp", EVENTS.columns, strict=True):
        file[name] = column / 1e3 if name == "t" else column
    file["t"].attrs["unit"] = "ms"


@pytest.mark.parametrize("write", [write_columns, write_records, write_table, write_with_unit])
def test_events_are_found_in_any_group_and_shape(tmp_path, write):
    with h5py.File(tmp_path / "any.bin", "w", userblock_size=512 * (write is write_table)) as file:
        write(file)
        file["loop"], file["nowhere"] = file["/"], h5py.SoftLink("/gone")
    assert evdata.read_events(tmp_path / "any.bin") == EVENTS


def test_two_cameras_with_their_stated_size(tmp_path, dataset):
    with h5py.File(tmp_path / "stereo.h5", "w") as file:
        for side, events in (("left", EVENTS), ("right", EVENTS[::2])):
            for name, column in zip("txyp", events.columns, strict=True):
                file[f"{side}/events/{name}"] = column
            file[side].attrs.update(width=100, height=80)
        file["flow"] = np.zeros((2, 2))
    take = ingested(dataset, tmp_path / "stereo.h5")
    assert {name: len(all_events(take[name])) for name in take} == {
        "events": 20_000,
        "right.events": 10_000,
    }
    assert take["events"].size == (100, 80)
    assert not take.share_pixels("events", "right.events")
    assert "skipped datasets that are not events (1)" in notes(take)


@pytest.mark.parametrize("share", [0.5, 0.9])
def test_a_cut_file_gives_its_intact_part(tmp_path, dataset, share):
    events, path = random_events(3, 600_000, (64, 48)), tmp_path / "thun/events/left/events.h5"
    path.parent.mkdir(parents=True)
    write_dsec(path, source_of(events, 40_000))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    take = ingested(dataset, tmp_path / "thun")
    kept = all_events(take["events"])
    assert len(kept) > (share - 0.25) * len(events)
    assert kept == events[: len(kept)]
    assert notes(take).startswith("partial")


def test_rows_that_were_never_written_are_not_events_at_time_zero(tmp_path):
    with h5py.File(tmp_path / "stopped.h5", "w") as file:
        for name, column in zip("txyp", EVENTS.columns, strict=True):
            file.create_dataset(name, (10**13,), column.dtype, chunks=(1000,))[:20_000] = column
    source = open_source(tmp_path / "stopped.h5", Hints())
    assert sum(len(block) for block in source.events()) == 20_000
    assert "only 20,000" in source.cut_short


def test_columns_of_two_lengths_are_refused(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name, column in zip("txyp", EVENTS.columns, strict=True):
            file[name] = column[name == "x" :]
    with pytest.raises(EvdataError, match="differ in length"):
        evdata.read_events(tmp_path / "a.h5")


@pytest.mark.parametrize("span_us", [50_000, 5 * 10**9])
def test_dsec_is_written_as_its_own_loader_defines_it(tmp_path, span_us):
    events, path = random_events(4, 5000, span_us=span_us, start=17 * 10**14), tmp_path / "out.h5"
    write_dsec(path, source_of(events, 777))
    with h5py.File(path) as file:
        t, index = file["events/t"][:], file["ms_to_idx"][:]
        assert t.dtype == (np.uint32 if span_us < 2**32 else np.int64)
        assert np.array_equal(t.astype(np.int64) + file["t_offset"][()], events.t)
        assert np.array_equal(index, np.searchsorted(t, 1000 * np.arange(t[-1] // 1000 + 2)))
        assert file["events/x"].filter_names == ("blosc",)
    assert evdata.read_events(path) == events
    theirs = pytest.importorskip("evutils.io").EventReader(path).read_all()
    assert evdata.Events(theirs.t, theirs.x, theirs.y, theirs.p, events.size) == events
