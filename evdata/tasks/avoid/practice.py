"""DAgger: the policy flies, and the expert says what it should have done."""

from collections.abc import Iterator, Sequence

from evdata.core import progress
from evdata.core.threads import map_ahead
from evdata.simulate.forest.flight import PERIOD_US, Flight, ForestId, training_speed
from evdata.simulate.forest.stages import Sight
from evdata.tasks.avoid.images import small_depth
from evdata.tasks.avoid.pilot import Pilot, architecture_of
from evdata.tasks.avoid.tracks import Step, Tracks
from evdata.tasks.runtime import OnnxModel

_STEPS = 8_000_000 // PERIOD_US
_SPEEDS = 1, 5


def practise(policy: OnnxModel, forests: Sequence[ForestId], tracks: Tracks) -> None:
    flown = map_ahead(lambda forest: list(_fly(policy, forest)), forests)
    for track in progress.track(flown, "practise", len(forests)):
        tracks.add(track)


def _fly(policy: OnnxModel, forest: ForestId) -> Iterator[Step]:
    pilot, sizes, steer = Pilot(policy), architecture_of(policy), 0.0
    flight = Flight(forest, training_speed(forest, *_SPEEDS), Sight(), sizes.half_width)
    for _ in range(_STEPS):
        mask, _, steer = pilot(flight.step(steer))
        if flight.has_crashed:
            return
        yield mask, small_depth(flight.picture.depth, sizes.depth_size), flight.expert(), steer
