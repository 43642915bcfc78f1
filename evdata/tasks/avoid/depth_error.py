"""How far predicted depth is from measured depth, on the sensor's own pixels."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from evdata.core import progress
from evdata.core.camera import Floats
from evdata.core.errors import NotReadyError
from evdata.store.dataset import Dataset
from evdata.store.depth_stream import Depth
from evdata.tasks.avoid.architecture import FAR_M
from evdata.tasks.avoid.images import middle
from evdata.tasks.avoid.pilot import Pilot
from evdata.tasks.avoid.takes import Take, Takes
from evdata.tasks.runtime import OnnxModel
from evdata.tasks.scoring import held_out_split

NEAR_M = 5

_CLOSE_RATIO = 1.25


def held_out(dataset: Dataset, policy: OnnxModel, split: str | None) -> Takes:
    split = split or held_out_split(dataset)
    takes = Takes(dataset, split).require_some()
    if split != "train":
        policy.card.require_unseen(takes.contents)
    return takes


def depth_errors(policy: OnnxModel, takes: Sequence[Take]) -> dict[str, Any]:
    sums = {
        take.recording.name: _take_sums(policy, take) for take in progress.track(takes, "score")
    }
    if not (total := np.sum(list(sums.values()), axis=0))[0]:
        raise NotReadyError("no pixel has a known depth; check it with `evdata report`")
    return _means(total) | {"by_recording": {name: _means(each) for name, each in sums.items()}}


def describe(errors: dict[str, Any]) -> str:
    near = "nothing" if errors["mae_5m"] is None else f"{errors['mae_5m']:.3f} m"
    return (
        f"mean depth error {near} within {NEAR_M} m, and {errors['mae']:.3f} m over all; "
        f"{errors['within_25_percent']:.0%} of pixels are within 25%"
    )


def _take_sums(policy: OnnxModel, take: Take) -> Floats:
    pilot, sums = Pilot(policy), np.zeros(7)
    for mask, depth, _ in take.moments():
        predicted = pilot.on_mask(mask).depth
        if depth is not None:
            sums += _sums(predicted, middle(depth))
    return sums


def _sums(predicted: Depth, true: Depth) -> Floats:
    is_known = np.isfinite(true)
    predicted = cv2.resize(predicted, true.shape[::-1])[is_known]
    true = np.minimum(true[is_known], FAR_M)
    error, is_near = np.abs(predicted - true), true <= NEAR_M
    is_close = error < (_CLOSE_RATIO - 1) * np.minimum(predicted, true)
    near, close = np.count_nonzero(is_near), np.count_nonzero(is_close)
    relative = (error / true).sum()
    return np.array([len(true), near, error @ is_near, error.sum(), error @ error, relative, close])


def _means(sums: Floats) -> dict[str, Any]:
    known, near, near_error, error, squared, relative, close = sums.tolist()

    def mean(total: float, count: float = known, power: float = 1) -> float | None:
        return round((total / count) ** power, 4) if count else None

    return {
        "mae_5m": mean(near_error, near),
        "mae": mean(error),
        "rmse": mean(squared, power=0.5),
        "abs_rel": mean(relative),
        "within_25_percent": mean(close),
        "pixels": int(known),
    }
