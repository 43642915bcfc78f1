"""Evenly spaced instants for recurrent models."""

import math
from itertools import pairwise

import numpy as np

from evdata.core.samples import Times, nearest_index


def regular_times(labelled: Times, span: tuple[int, int], step_us: float) -> Times:
    """Instants about a step apart throughout a span, which meet labelled instants exactly.

    With no labels, they are the middles of the windows that start on multiples of the step.
    """
    start, stop = span
    if not len(labelled):
        numbers = np.arange(start // step_us, (stop - 1) // step_us + 1)
        return np.rint((numbers + 0.5) * step_us).astype(np.int64)
    anchors = _thinned(labelled, step_us)
    first, last = anchors[0], anchors[-1]
    times = [first - round(n * step_us) for n in range(int((first - start) // step_us), 0, -1)]
    for before, after in pairwise(anchors):
        steps = max(round((after - before) / step_us), 1)
        times += [before + (after - before) * n // steps for n in range(steps)]
    times += [last + round(n * step_us) for n in range(max(math.ceil((stop - last) / step_us), 1))]
    return np.array(times, np.int64)


def _thinned(times: Times, step_us: float) -> list[int]:
    """Each is the nearest to a step after the one before, and at least half a step after it."""
    kept = [int(times[0])]
    while (earliest := times.searchsorted(kept[-1] + math.ceil(step_us / 2))) < len(times):
        later = times[earliest:]
        kept.append(int(later[nearest_index(later, kept[-1] + round(step_us))]))
    return kept
