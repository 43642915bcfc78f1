"""The columns of the paper's Table I, for one method."""

from collections import Counter
from typing import Any

import numpy as np

from evdata.core.camera import Floats
from evdata.core.labels import within
from evdata.core.samples import Rows
from evdata.tasks.ball.see.truth import Truth


def circle_iou(distance: Floats, a: Floats, b: Floats) -> Floats:
    """Of circles with the radii `a` and `b`."""
    distance, shared = np.maximum(distance, 1e-9), np.zeros(np.shape(distance))
    for own, other in ((a, b), (b, a)):
        angle = np.arccos(((distance**2 + own**2 - other**2) / (2 * distance * own)).clip(-1, 1))
        shared += own**2 * (angle - np.sin(2 * angle) / 2)
    return shared / (np.pi * (a**2 + b**2) - shared)


class DetectionScores:
    """A detection is false if its centre is not on the ball. Errors are those of the others."""

    def __init__(self) -> None:
        self._sums: dict[str, float] = Counter()  # type: ignore[assignment]

    def add(self, found: Rows, truth: Truth, span: tuple[int, int], cpu_s: float) -> None:
        ball, is_known = truth.at(found["t"])
        found, ball = found[is_known], ball[is_known]
        errors = np.hypot(found["x"] - ball["x"], found["y"] - ball["y"])
        is_true = errors < ball["radius"]
        ious = circle_iou(errors, found["radius"], ball["radius"])[is_true]
        shown, t = np.unique(truth.circles["t"]), found["t"][is_true]
        shown, half = shown[within(shown, np.array([span]))], truth.step_us / 2
        sums = {
            "detections": len(found),
            "true": is_true.sum(),
            "iou": ious.sum(),
            "error": errors[is_true].sum(),
            "error_squared": (errors[is_true] ** 2).sum(),
            "shown": len(shown),
            "met": (t.searchsorted(shown + half) > t.searchsorted(shown - half)).sum(),
            "flight_s": len(shown) * truth.step_us / 1e6,
            "seconds": (span[1] - span[0]) / 1e6,
            "cpu_s": cpu_s,
        }
        for name, value in sums.items():
            self._sums[name] += float(value)

    def facts(self) -> dict[str, Any]:
        sums = self._sums

        def ratio(above: str, below: str) -> float:
            return sums[above] / sums[below] if sums[below] else np.nan

        error = ratio("error", "true")
        facts = {
            "updates_per_s": ratio("true", "flight_s"),
            "error_px": error,
            "error_sd_px": np.sqrt(abs(ratio("error_squared", "true") - error**2)),
            "iou": ratio("iou", "true"),
            "false_share": 1 - ratio("true", "detections"),
            "found_share": ratio("met", "shown"),
            "run_time_us": 1e6 * ratio("cpu_s", "detections"),
            "cpu_share": ratio("cpu_s", "seconds"),
        }
        known = {name: round(float(v), 5) if np.isfinite(v) else None for name, v in facts.items()}
        return {"detections": int(sums["detections"]), **known}


_COLUMNS = {
    "updates/s": "{updates_per_s:,.0f}",
    "CPU per update, us": "{run_time_us:,.0f}",
    "CPU, of one core": "{cpu_share:.0%}",
    "error, px": "{error_px:.2f} ± {error_sd_px:.2f}",
    "IoU": "{iou:.3f}",
    "false": "{false_share:.2%}",
    "found": "{found_share:.1%}",
}


def table(methods: dict[str, dict[str, Any]]) -> list[list[str]]:
    """The header, and a row for each method's facts."""

    def cell(pattern: str, facts: dict[str, Any]) -> str:
        is_known = facts[pattern[1:].partition(":")[0]] is not None
        return pattern.format(**facts) if is_known else "-"

    rows = [
        [name, *(cell(each, facts) for each in _COLUMNS.values())]
        for name, facts in methods.items()
    ]
    return [["method", *_COLUMNS], *rows]
