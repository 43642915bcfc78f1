"""From the coarse search's candidates to the one offset at which the pictures match."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evdata.core import progress
from evdata.core.clock import Clock
from evdata.core.errors import RefusedError
from evdata.sync.alignment import SEARCH_WIDTH, UPRIGHT, Warp, first_guess
from evdata.sync.coarse import Candidate, Search
from evdata.sync.films import Film, moving
from evdata.sync.fine import Fit
from evdata.sync.tables import Care, tabulate
from evdata.sync.timelines import Timeline

MIN_ZNCC = 0.35
MIN_PAIRS = 4
HOST_REACH_US = 250_000
"""How far a recording computer's stamps are from the truth, if they are any good."""

_PAIRS = 12
_REACH_IN_FRAMES = 3
_QUIET_SHARE = 0.05


class Match(NamedTuple):
    zncc: float
    clock: Clock
    warp: Warp


def best_match(timeline: Timeline, film: Film, search: Search, before: Clock) -> Match:
    """A synced clock is only searched around. A host's is one more candidate, and breaks ties."""
    if before.is_synced:
        candidates = [Candidate(before)]
        turned = [Candidate(before, flips) for flips in ((-1, -1), (-1, 1), (1, -1))]
    else:
        candidates = search.candidates()
        turned = [each for each in search.candidates(may_flip=True) if each.flips != UPRIGHT]
    if before.method == "host":
        candidates += search.near(before.offset_us, HOST_REACH_US)
    if film.view.is_aligned and not before.is_synced:
        # A calibration turns the pictures the right way, but not an event film's moments.
        turned = [Candidate(each.clock) for each in turned]
    matches = _screen(timeline, film, candidates + turned[: 1 if not before.is_synced else 3])
    require_match(matches[0].zncc if matches else 0)
    rivals = [match for match in matches if _is_rival(match, matches[0], film.period_us)]
    if rivals and before.method == "host":
        tied = sorted([matches[0], *rivals], key=lambda match: _apart(match.clock, before))
        others = [m for m in tied if _apart(m.clock, tied[0].clock) > 2 * film.period_us]
        if _apart(tied[0].clock, before) < HOST_REACH_US < _apart(others[0].clock, before) / 2:
            return tied[0]
    if rivals:
        seconds = _apart(rivals[0].clock, matches[0].clock) / 1e6
        raise RefusedError(
            f"the scene is ambiguous: offsets {seconds:.3f} s apart "
            f"fit about equally (ZNCC {matches[0].zncc:.2f} and {rivals[0].zncc:.2f}), as "
            "with periodic or steady motion"
        )
    return matches[0]


def require_match(zncc: float) -> None:
    if zncc < MIN_ZNCC:
        raise RefusedError(
            f"the pictures match at no offset (best ZNCC {zncc:.2f}), so the scene is static or "
            "the cameras show different things"
        )


def choose_pairs(timeline: Timeline, film: Film, clock: Clock, count: int) -> NDArray[np.intp]:
    """A lively pair of frames from each of `count` stretches of the overlap's motion."""
    times, (start, stop), activity = clock.to_recording(film.times), timeline.span, film.moments[0]
    is_regular = np.diff(times) < 1.6 * film.period_us
    inside = (times[:-1] >= start + film.period_us) & (times[1:] <= stop - film.period_us)
    usable = np.flatnonzero(is_regular & inside & (activity > 0))
    # One hand wave in a long, still recording has to supply all the pairs.
    lively = np.sort(activity[usable])[-MIN_PAIRS:].min(initial=np.inf)
    usable = usable[activity[usable] >= _QUIET_SHARE * lively]
    appeal = activity * (1 + np.isin(np.arange(len(activity)), list(film.kept)))
    stretches = np.array_split(usable, count)
    return np.array([each[appeal[each].argmax()] for each in stretches if len(each)], np.intp)


def _screen(timeline: Timeline, film: Film, candidates: list[Candidate]) -> list[Match]:
    """Align each candidate's pictures and correlate them. Best first."""
    guesses = []
    for clock, flips in progress.track(candidates, "align"):
        if len(pairs := choose_pairs(timeline, film, clock, _PAIRS)) >= MIN_PAIRS:
            windows = (clock.to_recording(film.times[p : p + 2]).tolist() for p in pairs)
            seen = [
                timeline.grid.picture(timeline.steps(t0, t1, False).cells) for t0, t1 in windows
            ]
            filmed = [moving(film.change(pair)) for pair in pairs]
            guesses.append((*first_guess(seen, filmed, film.view, flips), clock, pairs))
    best_overlay = max((overlay for _, overlay, *_ in guesses), default=0)
    # The blur is wide enough for the first guess's error.
    care = Care(_REACH_IN_FRAMES, max(2, timeline.grid.shape[1] / SEARCH_WIDTH), undoes_lag=False)
    matches = []
    for warp, overlay, clock, pairs in guesses:
        if overlay >= best_overlay / 2:
            fit = Fit(tabulate(timeline, film, pairs, clock, care), film, warp)
            fit.solve(8)
            matches.append(Match(fit.rigid_zncc(), fit.clock, fit.warp))
    return sorted(matches, key=lambda match: -match.zncc)


def _is_rival(match: Match, best: Match, period_us: int) -> bool:
    # Near 1, the misfit tells two offsets apart better than the correlation does.
    is_close = match.zncc > 0.85 * best.zncc and 1 - match.zncc < 2 * (1 - best.zncc) + 0.02
    return is_close and _apart(match.clock, best.clock) > 2 * period_us


def _apart(first: Clock, second: Clock) -> int:
    return abs(first.offset_us - second.offset_us)
