"""What the filter learns from: the flights in a dataset's train split."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from evdata.core import progress
from evdata.core.errors import NotReadyError, one_line
from evdata.core.samples import Rows
from evdata.core.words import counted
from evdata.store.recording import Recording
from evdata.tasks.ball.evidence import corrected, sightings
from evdata.tasks.ball.fly import em
from evdata.tasks.ball.fly.forecast import tracker_for
from evdata.tasks.ball.fly.tuning import Tuning
from evdata.tasks.samples import rows_in

MAX_MEASUREMENTS = 20_000
"""Of each kind of stream. The tuning has under fifty numbers, and more would only take longer."""


class Lesson(NamedTuple):
    """The streams of one recording that see the ball together."""

    recording: Recording
    kind: str
    streams: list[str]

    def found(self, weights: Path | None) -> dict[str, Rows]:
        block, found = self.recording.block("train"), {}
        assert block
        for name in self.streams:
            rows = corrected(self.recording, name, sightings(self.recording, name, weights))
            found[name] = rows[rows_in(block, rows["t"])]
        return found


def lessons_in(recordings: Sequence[Recording]) -> tuple[list[Lesson], list[str]]:
    """Also why some cameras cannot teach."""
    lessons, reasons = [], []
    for recording in recordings:
        lessons += [Lesson(recording, "positions", [n]) for n in recording.names("positions")]
        for kind in ("events", "frames"):
            if len(streams := recording.names(kind)) > 1:
                try:
                    tracker_for(recording, streams, Tuning())
                    lessons.append(Lesson(recording, kind, streams))
                except NotReadyError as error:
                    reasons.append(f"{kind} of {recording.name}: {one_line(error)}")
    return lessons, reasons


def learn_filter(
    start: Tuning, lessons: Sequence[Lesson], weights: Path | None
) -> tuple[Tuning, str] | None:
    """The tuning, and a line about it. `None` if there is no flight to learn from."""
    heard, counts = [], Counter[str]()
    for lesson in progress.track(lessons, "find flights"):
        if (room := (MAX_MEASUREMENTS - counts[lesson.kind]) // len(lesson.streams)) > 0:
            found = lesson.found(weights)
            stop = min(
                (rows["t"][room] for rows in found.values() if len(rows) > room), default=None
            )
            if stop is not None:
                found = {name: rows[rows["t"] < stop] for name, rows in found.items()}
            counts[lesson.kind] += MAX_MEASUREMENTS if stop else sum(map(len, found.values()))
            heard.append((lesson, found))

    def examples_with(tuning: Tuning) -> list[em.Example]:
        examples = []
        for lesson, found in heard:
            tracker = tracker_for(lesson.recording, lesson.streams, tuning, remember=True)
            tracker.update(found)
            examples += em.examples_of(tracker)
        return examples

    start = start.wary_of(
        None if each.kind == "positions" else each.recording.rig for each in lessons
    )
    tuning = em.tune(start, examples_with)
    if not (examples := examples_with(tuning)):
        return None
    gain, physics = em.cost(start, examples) - em.cost(tuning, examples), tuning.physics
    return tuning, (
        f"the filter learnt from {counted(len(examples), 'flight')}: drag {physics.drag:.3g}, "
        f"Magnus {physics.magnus:.3g}, restitution {physics.restitution:.3f}, friction "
        f"{physics.friction:.3f}; log-likelihood {gain:+.2f} a measurement"
    )
