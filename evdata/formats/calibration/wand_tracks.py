"""Marker tracks of a wand: rows of a time and three x, y pairs, with -1 for unseen."""

from pathlib import Path

import numpy as np

from evdata.core.camera import Floats
from evdata.core.errors import FormatError
from evdata.formats.files import existing
from evdata.formats.number_table import NumberTable

_COLUMNS = 7
_USUAL_STEP_US = 30_000
"""Units are a thousand apart, so only one puts the rows between 1 ms and 1 s apart."""


def read_wand_tracks(path: Path) -> tuple[Floats, Floats]:
    """Microseconds and (n, 3, 2) pixels, of the rows that have all three markers."""
    rows = NumberTable(existing(path), _COLUMNS).floats()
    if rows.shape[1] != _COLUMNS or len(times := np.unique(rows[:, 0])) < 2:
        raise FormatError(f"{path} is not a wand's track; expected rows of t, x, y, x, y, x, y")
    if len(times) < len(np.unique(rows, axis=0)):
        raise FormatError(f"{path} has different rows at one time; were its times rounded?")
    rows = np.unique(rows, axis=0)
    to_us = 1000.0 ** np.round(np.log10(_USUAL_STEP_US / np.median(np.diff(times))) / 3)
    rows = rows[(rows[:, 1:] > -1).all(axis=1)]
    return rows[:, 0] * to_us, rows[:, 1:].reshape(-1, 3, 2)
