"""Whatever is done to a file, reading it gives events on the sensor or a clear error."""

import numpy as np
import pytest

import evdata
from evdata.formats.prophesee_raw import write_raw
from tests.formats.test_aedat4 import write_with_dv
from tests.support import random_events, raw_file

EVENTS = random_events(0, 500)


def text_file(path):
    np.savetxt(path, np.c_[EVENTS.t / 1e6, EVENTS.x, EVENTS.y, EVENTS.p], "%.6f %d %d %d")


WRITERS = {
    "evt2": lambda path: raw_file(path, EVENTS),
    "evt3": lambda path: write_raw(path, [EVENTS], EVENTS.size),
    "aedat4": write_with_dv,
    "text": text_file,
}


@pytest.mark.parametrize("kind", WRITERS)
def test_flipped_and_cut_files(tmp_path, kind):
    path, random = tmp_path / "file.aedat4", np.random.default_rng(0)
    WRITERS[kind](path)
    whole, refused = np.frombuffer(path.read_bytes(), np.uint8), 0
    for _ in range(300):
        data = (
            whole[: random.integers(len(whole))].copy() if random.random() < 0.3 else whole.copy()
        )
        spots = (random.random(random.integers(1, 5)) ** 3 * len(data)).astype(int)[: len(data)]
        data[spots] ^= (1 << random.integers(0, 8, len(spots))).astype(np.uint8)
        data.tofile(path)
        try:
            events = evdata.read_events(path)
        except evdata.EvdataError as error:
            refused += 1
            assert path.name in str(error)
        else:
            assert evdata.Events(*events.columns, events.size) == events.in_time_order()
    assert 0 < refused < 300
