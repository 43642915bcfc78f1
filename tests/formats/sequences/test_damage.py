"""Whatever happens to a sequence's files, it reads or is refused in one line."""

import os

import numpy as np
import pytest

from evdata import EvdataError
from evdata.formats.hints import Hints
from evdata.formats.reading import open_source
from tests.formats.sequences import layouts, test_datasets
from tests.formats.sequences.layouts import picture, save, text
from tests.support import random_events

ROUNDS = int(os.environ.get("EVDATA_FUZZ_ROUNDS", 40))
EVENTS = [random_events(n, 1000, (64, 48)) for n in range(2)]


def dsec(folder):
    test_datasets.dsec(folder)
    return folder


def rpg(folder):
    test_datasets.rpg(folder)
    test_datasets.rpg_frames(folder)
    return folder


def gen1(folder):
    test_datasets.boxes_file(folder / "a_bbox.npy", [(5, 5, 6, 30, 40, 0, 3)])
    return test_datasets.dat_file(folder / "a_td.dat", EVENTS[0])


def depth_folder(folder):
    for n in range(2):
        save(folder / f"{n}.png", picture(n, channels=1).astype(np.uint16))
    text(folder / "times.csv", ["file,time (s)", "0.png,0.1", "1.png,2.0e-1"])
    text(folder / "camera.json", ['{"depth_scale": 1e-3}'])
    return folder


SEQUENCES = {
    "DSEC": dsec,
    "events.h5": lambda folder: layouts.dsec_events(folder / "events.h5", EVENTS[0], 0, 300),
    "MVSEC": lambda folder: layouts.mvsec(folder, EVENTS, [0.1]),
    "M3ED": lambda folder: layouts.m3ed(folder, EVENTS, [0, 40_000]),
    "Gen1": gen1,
    "FRED": test_datasets.fred,
    "RPG": rpg,
    "evfly": lambda folder: layouts.evfly_folder(folder, [0.1, 0.2], False),
    "evfly HDF5": lambda folder: layouts.evfly_hdf5(folder / "a.h5", {"run": False}),
    "depth folder": depth_folder,
}


@pytest.mark.parametrize("name", SEQUENCES)
def test_any_damage_gives_data_or_a_clear_error(tmp_path, name):
    path, random = SEQUENCES[name](tmp_path), np.random.default_rng(0)
    files, refused = sorted(file for file in tmp_path.rglob("*") if file.is_file()), 0
    for _ in range(ROUNDS):
        file = files[random.integers(len(files))]
        whole = np.fromfile(file, np.uint8)
        data = whole[: random.integers(len(whole)) if random.random() < 0.3 else None].copy()
        spots = (random.random(random.integers(1, 5)) ** 2 * len(data)).astype(int)[: len(data)]
        data[spots] ^= random.integers(1, 256, len(spots), np.uint8)
        data.tofile(file)
        try:
            source = open_source(path, Hints())
            assert {stream for stream, _ in source.packets} <= set(source.streams)
        except EvdataError as error:
            refused += 1
            assert "\n" not in str(error)
        whole.tofile(file)
    assert 0 < refused < ROUNDS
