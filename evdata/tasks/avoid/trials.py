"""Closed-loop flights in forests that nothing was trained in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evdata.core import progress
from evdata.core.camera import Floats
from evdata.core.events import Events
from evdata.core.threads import map_ahead
from evdata.simulate.forest.flight import Flight, ForestId, Use
from evdata.simulate.forest.stages import Sight
from evdata.tasks.avoid.pilot import Answer, Pilot, architecture_of
from evdata.tasks.runtime import OnnxModel

Watcher = Callable[[Flight, Answer], None]

_MILESTONES_M = 10, 60
_SLOWEST_PROGRESS = 0.5
"""A flight that falls behind this share of its speed fails, so flying sideways does not pay."""


class Trial(NamedTuple):
    forest: ForestId
    path: Floats
    """Rows of x and y."""
    reached_m: float
    """How far into the forest it got without touching a trunk."""


@dataclass(frozen=True)
class Course:
    forests: int
    seed: int
    speed: float
    distance_m: float

    def blind(self) -> list[Trial]:
        return [self._fly(forest, Flight(forest, self.speed), lambda *_: 0) for forest in self._ids]

    def expert(self) -> list[Trial]:
        return [
            self._fly(forest, Flight(forest, self.speed), lambda flight, _: flight.expert())
            for forest in progress.track(self._ids, "fly the expert")
        ]

    def policy(
        self, policy: OnnxModel, sight: Sight | None, watch: Watcher | None = None
    ) -> list[Trial]:
        """Without `sight`, its windows are empty. `watch` sees each step of the first flight."""

        def fly(forest: ForestId) -> Trial:
            pilot = Pilot(policy)

            def steer(flight: Flight, events: Events) -> float:
                answer = pilot(events)
                if watch and not forest.number:
                    watch(flight, answer)
                return answer.steer

            flight = Flight(forest, self.speed, sight, architecture_of(policy).half_width)
            return self._fly(forest, flight, steer)

        return list(progress.track(map_ahead(fly, self._ids), "fly", self.forests))

    def success(self, trials: Sequence[Trial]) -> dict[str, float]:
        """The share of flights that passed each milestone."""
        marks = sorted({*(m for m in _MILESTONES_M if m <= self.distance_m), self.distance_m})
        reached = np.array([trial.reached_m for trial in trials])
        return {f"{mark:g}m": round(float(np.mean(reached >= mark)), 4) for mark in marks}

    @property
    def _ids(self) -> list[ForestId]:
        return [ForestId(Use.TRIAL, self.seed, number) for number in range(self.forests)]

    def _fly(
        self, forest: ForestId, flight: Flight, pilot: Callable[[Flight, Events], float]
    ) -> Trial:
        path, steer, reached = [flight.drone.position[:2]], 0.0, flight.distance_m
        deadline_us = 1e6 * (self.distance_m - reached) / (_SLOWEST_PROGRESS * self.speed)
        while reached < self.distance_m and flight.t < deadline_us:
            events = flight.step(steer)
            path.append(flight.drone.position[:2])
            if flight.has_crashed:
                break
            reached, steer = flight.distance_m, pilot(flight, events)
        return Trial(forest, np.array(path), reached)


def in_words(success: dict[str, float]) -> str:
    return ", ".join(f"{share:.0%} at {mark[:-1]} m" for mark, share in success.items())
