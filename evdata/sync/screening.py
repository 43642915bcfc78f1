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

MIN_PAIRS = 4
HOST_REACH_US = 250_000
"""How far a recording computer's stamps are from the truth, if they are any good."""

_PAIRS, _END_PAIRS = 12, 6
_CONVINCING_ZNCC = 0.85
_TURNED_CANDIDATES = 3
_JUMPS_IN_FRAMES = 0, 6, -6, 12, -12, 18, -18
_REACH_IN_FRAMES, _RECENTRINGS = 4, 3
_QUIET_SHARE = 0.05


class Match(NamedTuple):
    zncc: float
    clock: Clock
    warp: Warp


def best_match(timeline: Timeline, film: Film, search: Search, before: Clock) -> Match:
    """A synced clock is only searched around. A host's is one more candidate, and breaks ties."""
    before = before.anchored(int(film.times[0]))
    if before.is_synced:
        upright = [Candidate(before)]
        turned = [Candidate(before, flips) for flips in ((-1, -1), (-1, 1), (1, -1))]
    else:
        upright = search.candidates()
        turned = [each for each in search.candidates(may_flip=True) if each.flips != UPRIGHT]
    if before.method == "host":
        upright += search.near(before.offset_us, HOST_REACH_US)
    matches = _screen(timeline, film, upright)
    # A symmetric motion also fits mirrored, so a turned camera has to fit clearly better.
    if (not matches or matches[0].zncc < _CONVINCING_ZNCC) and (
        others := _screen(timeline, film, turned[:_TURNED_CANDIDATES])
    ):
        matches = matches if matches and _is_close(matches[0], others[0]) else others
    require_match(film, matches[0].zncc if matches else 0)
    tied = [match for match in matches if _is_close(match, matches[0])]
    is_hinted = before.method == "host"
    best = min(tied, key=lambda match: _apart(match.clock, before)) if is_hinted else tied[0]
    rivals = [match for match in tied if _apart(match.clock, best.clock) > 2 * film.period_us]
    if is_hinted and _apart(best.clock, before) < HOST_REACH_US:
        rivals = [rival for rival in rivals if _apart(rival.clock, before) < 2 * HOST_REACH_US]
    if rivals:
        raise RefusedError(
            f"the scene is ambiguous: offsets {_apart(rivals[0].clock, best.clock) / 1e6:.3f} s "
            f"apart fit about equally (ZNCC {best.zncc:.2f} and {rivals[0].zncc:.2f}), as with "
            "periodic or steady motion"
        )
    return best


def require_no_jump(timeline: Timeline, film: Film, fit: Fit) -> None:
    """Refuse if the first or last pairs match not at the fitted clock but some frames from it."""
    each, _ = fit.correlations()
    usual = np.median(each)
    for end in (slice(_END_PAIRS), slice(-_END_PAIRS, None)):
        if np.median(each[end]) < 0.7 * usual:
            for frames in _JUMPS_IN_FRAMES:
                clock = fit.clock.shifted(frames * film.period_us)
                tables = tabulate(timeline, film, fit.tables.pairs[end], clock, _care(timeline))
                (probe := Fit(tables, film, fit.warp)).scan()
                jump_us = _apart(probe.clock, fit.clock)
                # A near object's parallax can pass for a small jump, but matches less well.
                share = 0.9 if jump_us > 2 * film.period_us else 0.98
                is_match = np.median(probe.correlations()[0]) > share * usual
                if is_match and jump_us > film.period_us / 2:
                    raise slipping(jump_us)


def slipping(by_us: float) -> RefusedError:
    return RefusedError(
        f"its clock slips by {by_us / 1000:.0f} ms, so frames were lost with no gap in their "
        "times, the stated frame rate is wrong, or all that moves is near and slow"
    )


def require_match(film: Film, zncc: float) -> None:
    if zncc < film.min_zncc:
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
    matches = [
        _matched(timeline, film, pairs, clock, warp)
        for warp, overlay, clock, pairs in guesses
        if overlay >= best_overlay / 2
    ]
    return sorted(matches, key=lambda match: -match.zncc)


def _matched(
    timeline: Timeline, film: Film, pairs: NDArray[np.intp], clock: Clock, warp: Warp
) -> Match:
    # The activity of slow motion has a broad peak, so a promising match may lie further on.
    for _ in range(_RECENTRINGS):
        fit = Fit(tabulate(timeline, film, pairs, clock, _care(timeline)), film, warp)
        fit.scan()
        fit.solve(8)
        clock, warp = fit.clock, fit.warp
        match = Match(fit.rigid_zncc(), clock, warp)
        if match.zncc < film.min_zncc / 2 or not fit.has_strayed(0.5):
            break
    # Two cameras that are busy in the same parts of the image match weakly at any offset.
    away = max(fit.rigid_zncc(side * _REACH_IN_FRAMES * film.period_us) for side in (-1, 1))
    is_flat = match.zncc < Film.min_zncc and away > match.zncc / 2
    return match._replace(zncc=0) if is_flat else match


def _care(timeline: Timeline) -> Care:
    """The blur is wide enough for the first guess's error."""
    return Care(_REACH_IN_FRAMES, max(2, timeline.grid.shape[1] / SEARCH_WIDTH), undoes_lag=False)


def _is_close(match: Match, best: Match) -> bool:
    # Near 1, the misfit tells two offsets apart better than the correlation does.
    return match.zncc > 0.85 * best.zncc and 1 - match.zncc < 2 * (1 - best.zncc) + 0.02


def _apart(first: Clock, second: Clock) -> int:
    return abs(first.offset_us - second.offset_us)
