"""The paper's experiments: its ablations and speed sweep, and few-shot transfer."""

import json
from collections.abc import Callable
from typing import Any

from evdata.core.model import digest
from evdata.formats import run_folder
from evdata.simulate.forest.stages import Sight
from evdata.store.change import Outcome
from evdata.store.dataset import Dataset
from evdata.tasks.avoid.architecture import PRESETS
from evdata.tasks.avoid.depth_error import NEAR_M, depth_errors, describe, held_out
from evdata.tasks.avoid.pilot import architecture_of, open_policy
from evdata.tasks.avoid.stages import StudyAblation, StudyTransfer, TrainAvoid
from evdata.tasks.avoid.takes import Takes
from evdata.tasks.avoid.train import train
from evdata.tasks.avoid.trials import Course, in_words
from evdata.tasks.runtime import OnnxModel

_Options = StudyAblation | StudyTransfer
_Policies = dict[str, OnnxModel]

_RESULTS = "study.json"
_ABLATIONS = "joint", "independent", "no-depth"
_SWEEP = 1, 2, 3, 4, 5


def ablation(dataset: Dataset, options: StudyAblation) -> Outcome:
    """The three models have the same network, data and steps, and no DAgger, as in the paper."""
    policies = {n: _trained(dataset, options, n, preset="small", learn=n) for n in _ABLATIONS}
    return _once(options, policies, None, lambda: _flights(policies, options))


def transfer(dataset: Dataset, options: StudyTransfer) -> Outcome:
    """Fine-tuning and its control have the same network, data and steps."""
    pretrained = open_policy(options.weights)
    takes, widths = held_out(dataset, pretrained, None), architecture_of(pretrained).widths
    preset = next(name for name, preset in PRESETS.items() if preset.widths == widths)
    policies = {
        "pretrained": pretrained,
        "finetuned": _trained(dataset, options, "finetuned", weights=options.weights),
        "scratch": _trained(dataset, options, "scratch", preset=preset, learn="perception"),
    }
    return _once(options, policies, takes.fingerprint, lambda: _errors(policies, takes))


def _flights(policies: _Policies, options: StudyAblation) -> dict[str, Any]:
    def flown(speed: float, *names: str) -> dict[str, dict[str, float]]:
        course = Course(options.forests, options.seed, speed, options.distance)
        trials = {name: course.policy(policies[name], Sight()) for name in names}
        trials |= {"blind": course.blind(), "expert": course.expert()}
        return {name: course.success(each) for name, each in trials.items()}

    ablations = flown(options.speed, *_ABLATIONS)
    known = {name: ablations[name] for name in ("joint", "blind", "expert")}
    speeds = {str(v): known if v == options.speed else flown(v, "joint") for v in _SWEEP}
    lines = [f"{name} at {options.speed:g} m/s: {in_words(s)}" for name, s in ablations.items()]
    for speed, pilots in speeds.items():
        lines.append(f"{speed} m/s: " + "; ".join(f"{n} {in_words(s)}" for n, s in pilots.items()))
    return {"ablations": ablations, "speeds": speeds, "summary": "\n".join(lines)}


def _errors(policies: _Policies, takes: Takes) -> dict[str, Any]:
    errors = {name: depth_errors(policy, takes.all) for name, policy in policies.items()}
    lines = [f"{name}: {describe(each)}" for name, each in errors.items()]
    before, after = errors["pretrained"]["mae_5m"], errors["finetuned"]["mae_5m"]
    if cut := before and round(1 - after / before, 4):
        lines.append(f"fine-tuning changes the error within {NEAR_M} m by {-cut:+.0%}")
    learnt = policies["finetuned"].card.train_recordings
    return {"depth": errors, "cut_5m": cut, "train_recordings": learnt, "summary": "\n".join(lines)}


def _trained(dataset: Dataset, options: _Options, name: str, **how: Any) -> OnnxModel:
    out = options.out / name
    train(dataset, TrainAvoid(dataset=options.dataset, out=out, steps=options.steps, **how))
    return open_policy(out)


def _once(
    options: _Options, policies: _Policies, data: str | None, score: Callable[[], dict[str, Any]]
) -> Outcome:
    settings = options.model_dump(exclude={"dataset", "out", "weights"})
    made_from = digest([settings, data, [policy.card.fingerprint for policy in policies.values()]])
    path = options.out / _RESULTS
    facts = json.loads(path.read_bytes()) if path.exists() else {}
    if not (is_current := facts.get("fingerprint") == made_from):
        run_folder.write_json(path, facts := score() | {"fingerprint": made_from})
    return Outcome(facts["summary"], facts, unchanged=is_current)
