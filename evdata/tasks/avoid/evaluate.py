"""Scores a policy: its depth on a dataset, and its flights in unseen forests."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from evdata.core.words import counted
from evdata.formats.files import fingerprint
from evdata.simulate.forest.flight import Flight
from evdata.simulate.forest.stages import Sight
from evdata.store.change import Outcome
from evdata.store.dataset import open as open_dataset
from evdata.tasks.avoid.depth_error import depth_errors, describe, held_out
from evdata.tasks.avoid.pictures import answer_picture, plot_paths
from evdata.tasks.avoid.pilot import Answer, open_policy, require_steering
from evdata.tasks.avoid.stages import EvalAvoid
from evdata.tasks.avoid.trials import Course, in_words
from evdata.tasks.overlay import OverlayVideo
from evdata.tasks.runtime import OnnxModel
from evdata.tasks.scoring import KeptScores

_FORESTS = 20


def evaluate(options: EvalAvoid) -> Outcome:
    policy, takes = open_policy(options.weights), None
    if options.dataset:
        takes = held_out(open_dataset(options.dataset), policy, options.split)
    if forests := options.forests or (0 if takes else _FORESTS):
        require_steering(policy)
    settings = options.model_dump(exclude={"dataset", "weights", "plot", "video"})
    kept = KeptScores(options.weights, settings, takes and takes.fingerprint)
    earlier = kept.current()
    if earlier and not options.video and _is_drawn(options.plot, earlier):
        return Outcome(earlier["summary"], earlier, unchanged=True)

    scores: dict[str, Any] = {}
    lines = []
    if takes:
        scores |= {"depth": depth_errors(policy, takes.all), "split": takes.split or "all"}
        lines += [f"{scores['split']}: {describe(scores['depth'])}", *takes.notes]
    if forests:
        course = Course(forests, options.seed, options.speed, options.distance)
        scores |= _flights(policy, course, options)
        lines += [
            f"{counted(forests, 'unseen forest')} at {options.speed:g} m/s",
            f"policy{', with no events' * options.blank}: {in_words(scores['success'])}",
            f"blind flight: {in_words(scores['blind_success'])}",
            f"expert: {in_words(scores['expert_success'])}",
        ]
    scores["summary"] = "\n".join(lines)
    lines += [f"wrote {path}" for path in (options.plot, options.video) if path]
    return Outcome("\n".join(lines), kept.keep(scores))


def _is_drawn(plot: Path | None, scores: dict[str, Any]) -> bool:
    return not plot or (plot.exists() and fingerprint(plot) == scores.get("plot_digest"))


def _flights(policy: OnnxModel, course: Course, options: EvalAvoid) -> dict[str, Any]:
    with OverlayVideo(options.video) as video:

        def film(flight: Flight, answer: Answer) -> None:
            video.add(flight.t, partial(answer_picture, answer, flight.picture))

        sight = None if options.blank else Sight(events=options.events, trees=options.trees)
        flown = course.policy(policy, sight, film if options.video else None)
    trials = {"policy": flown, "expert": course.expert(), "blind": course.blind()}
    if options.plot:
        plot_paths(options.plot, trials, course.distance_m)
    return {
        "success": course.success(flown),
        "blind_success": course.success(trials["blind"]),
        "expert_success": course.success(trials["expert"]),
        "forests": course.forests,
        "plot_digest": options.plot and fingerprint(options.plot),
        "reached_m": np.clip([t.reached_m for t in flown], 0, course.distance_m).round(1).tolist(),
    } | options.model_dump(include={"seed", "speed", "blank", "events", "trees"})
