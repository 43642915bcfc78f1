"""Follows one ball from flight to flight, from the past alone.

A measurement that the flight turns down starts a rival. A rival that two cameras keep bearing out,
while the flight goes on failing, takes over. That one rule finds the ball, survives false
detections, and follows it through rackets and the net.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from evdata.core.ball import POSITION, VELOCITY
from evdata.core.camera import Floats
from evdata.core.errors import NotReadyError
from evdata.core.rig import Rig
from evdata.core.samples import Rows
from evdata.core.tracks import Contact, make_track
from evdata.tasks.ball.fly.belief import Belief, Pass, deviations
from evdata.tasks.ball.fly.kalman import GATE
from evdata.tasks.ball.fly.measurements import measured
from evdata.tasks.ball.fly.triangulation import MAX_GAP_US, meeting
from evdata.tasks.ball.fly.tuning import Tuning

_FASTEST_M_PER_US = 40e-6
_SAME_PLACE_M = 0.05
_HITS_NEEDED, _MISSES_ALLOWED = 4, 1
_SHORTEST_TRIAL_US, _LONGEST_TRIAL_US = 6_000, 200_000
_FAILING_SHARE = 0.4
_LOST_AFTER_US, _LONGEST_FLIGHT_US = 300_000, 10_000_000
_SAME_BALL_US = 100_000
HIT_M_PER_S = 1.0


@dataclass
class Flight:
    """The stretch from one hit, or the first sight, to the next hit or the last sight."""

    position: Floats
    velocity: Floats | None = None
    """Both roughly, at the start."""
    track_id: int = 0
    contact: Contact = Contact.NONE
    """What began it."""
    seen: list[Rows] = field(default_factory=list)
    """The measurements that came while it lasted, false ones too."""
    last_t: int = 0
    """Of the last one that fitted."""

    @property
    def first_t(self) -> int:
        return int(self.seen[0]["t"][0])


@dataclass
class _Rival:
    flight: Flight
    belief: Belief
    sensors: set[int]
    """Those that it was started from, and that have to bear it out."""
    hits: Counter[int] = field(default_factory=Counter)
    misses: Counter[int] = field(default_factory=Counter)
    wins: int = 0
    """Its hits that the flight turned down."""


class Tracker:
    """`kinds` has the kind of each stream: `events` or `frames`, or with no rig `positions`."""

    def __init__(
        self, rig: Rig | None, tuning: Tuning, kinds: Mapping[str, str], remember: bool = False
    ) -> None:
        if rig and rig.world_from_rig is None:
            raise NotReadyError(
                "the rig has no world frame, so gravity and the table are unknown; run "
                "`evdata rig world`"
            )
        self.rig, self.tuning = rig, tuning.over(rig)
        self.sensors, self.kinds = list(kinds), list(kinds.values())
        self.belief: Belief | None = None
        """Of the ball now, or `None` while there is none. It predicts."""
        self.flights: list[Flight] = []
        """The last flight or, with `remember`, all of them, which the smoother needs."""
        self._remember = remember
        self._rival: _Rival | None = None
        self._latest: dict[int, Rows] = {}
        self._last_state = np.zeros(9)
        self._contact = Contact.NONE

    def update(self, found: Mapping[str, Rows]) -> Rows:
        """Take the streams' new rows, all up to the same time. Return a state for each that fits.

        Cameras' rows have `t`, `x`, `y` and `radius`, and are pooled by the millisecond.
        """
        measurements = measured(self.rig, self.sensors, found)
        rows = [self._take(measurements[n : n + 1]) for n in range(len(measurements))]
        columns = [*zip(*filter(None, rows), strict=True)] or [()] * 5
        t, states, covariances, track_id, contact = columns
        stacked = np.reshape(states, (-1, 9)), np.reshape(covariances, (-1, 9, 9))
        return make_track(t, states, deviations(*stacked, self.tuning.physics), track_id, contact)

    def _take(self, seen: Rows) -> tuple[int, Floats, Floats, int, Contact] | None:
        t, sensor = int(seen["t"][0]), int(seen["sensor"][0])
        done = self._follow(seen, t)
        fits = done is not None and done.misfits[0] <= GATE
        if not fits and not self._rival:
            self._rival = self._seed(seen, t, sensor)
        self._latest[sensor] = seen
        if self._rival and self._has_won(self._rival, seen, fits):
            done, fits = self._take_over(self._rival), True
        if done is None or not fits:
            return None
        flight, contact, self._contact = self.flights[-1], self._contact, Contact.NONE
        flight.last_t, self._last_state = t, done.states[-1, :9]
        return t, self._last_state, done.covariances[-1, :9, :9], flight.track_id, contact

    def _follow(self, seen: Rows, t: int) -> Pass | None:
        if self.belief is None:
            return None
        flight = self.flights[-1]
        if t - flight.last_t > _LOST_AFTER_US or t - flight.first_t > _LONGEST_FLIGHT_US:
            self.belief = None
            return None
        flight.seen.append(seen)
        done = self.belief.absorb(seen)
        if done.bounced[0]:
            self._contact = Contact.BOUNCE
        return done

    def _seed(self, seen: Rows, t: int, sensor: int) -> _Rival | None:
        """At a measured point, or where a ray meets another camera's latest."""
        starts = [(0.0, sensor, seen["origin"][0])] if self.rig is None else []
        for other, latest in self._latest.items():
            if self.rig and other != sensor and (age_us := t - latest["t"][0]) <= MAX_GAP_US:
                pair = np.concatenate([seen, latest])
                (position,), misses = meeting(pair["origin"], pair["axes"][None, :, 2])
                if misses.sum() <= _SAME_PLACE_M + _FASTEST_M_PER_US * age_us:
                    starts.append((misses.sum(), other, position))
        if not starts:
            return None
        _, other, position = min(starts)
        belief = Belief(self.tuning, self.kinds, t, position)
        return _Rival(Flight(position), belief, {sensor, other})

    def _has_won(self, rival: _Rival, seen: Rows, fits_flight: bool) -> bool:
        """Try a rival on one more measurement, and drop it if it has lost."""
        rival.flight.seen.append(seen)
        fits = bool(rival.belief.absorb(seen).accepted[0])
        (rival.hits if fits else rival.misses)[int(seen["sensor"][0])] += 1
        rival.wins += fits and not fits_flight
        age_us = rival.belief.t - rival.flight.first_t
        is_borne_out = fits and all(rival.hits[each] >= _HITS_NEEDED for each in rival.sensors)
        if is_borne_out and age_us >= _SHORTEST_TRIAL_US:
            if not fits_flight and rival.wins >= _FAILING_SHARE * rival.hits.total():
                return True
            if rival.wins < _FAILING_SHARE * rival.hits.total():
                self._rival = None
        if age_us > _LONGEST_TRIAL_US or any(
            rival.misses[each] > _MISSES_ALLOWED for each in rival.sensors
        ):
            self._rival = None
        return False

    def _take_over(self, rival: _Rival) -> Pass:
        """Now that its heading is known, the rival flies again from the tuning's launch."""
        flight, state = rival.flight, rival.belief.state
        flight.velocity = state[VELOCITY]
        flight.position = (
            state[POSITION] - flight.velocity * (rival.belief.t - flight.first_t) / 1e6
        )
        if self.flights:
            earlier, last = self.flights[-1], self._last_state
            gap_us = max(flight.first_t - earlier.last_t, 0)
            speed = max(np.linalg.norm(flight.velocity), np.linalg.norm(last[VELOCITY]))
            reach = _SAME_PLACE_M + speed * abs(flight.first_t - earlier.last_t) / 1e6
            is_near = np.linalg.norm(flight.position - last[POSITION]) <= reach
            is_same_ball = bool(gap_us <= _SAME_BALL_US and is_near)
            flight.track_id = earlier.track_id + (not is_same_ball)
            if is_same_ball and np.linalg.norm(flight.velocity - last[VELOCITY]) > HIT_M_PER_S:
                flight.contact = Contact.HIT
            earlier.last_t = min(earlier.last_t, flight.first_t - 1)
        if not self._remember:
            self.flights.clear()
        self.flights.append(flight)
        self.belief = self.launched(flight)
        self._rival, self._contact = None, flight.contact
        return self.belief.absorb(np.concatenate(flight.seen))

    def launched(self, flight: Flight) -> Belief:
        return Belief(self.tuning, self.kinds, flight.first_t, flight.position, flight.velocity)
