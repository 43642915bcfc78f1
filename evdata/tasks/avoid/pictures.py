"""What a policy sees and does, and where it flew."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from evdata.core.samples import Image
from evdata.represent.brightness import colour
from evdata.represent.drawing import depth_picture, write
from evdata.simulate.forest.flight import Flight
from evdata.simulate.forest.render import Picture
from evdata.simulate.forest.trunks import SIGHT_M
from evdata.tasks.avoid.architecture import FAR_M
from evdata.tasks.avoid.pilot import Answer
from evdata.tasks.avoid.trials import Trial

_PANEL = 480, 360
_ARROW_RGB = 70, 255, 110
_PLOTTED_FORESTS, _MARGIN_M = 6, 4
_PATH_COLOURS = {"policy": "#0072b2", "expert": "#009e73", "blind": "#d55e00"}


def answer_picture(answer: Answer, truth: Picture | None = None) -> Image:
    """The mask with the command, and the depth. A simulator's truth goes above them."""
    mask = _panel(colour(answer.mask), "event mask")
    start = _PANEL[0] // 2, _PANEL[1] - 20
    direction = np.array([-answer.steer, -np.sqrt(1 - answer.steer**2)])
    end = np.rint(start + _PANEL[1] / 3 * direction).astype(int).tolist()
    for shade, thickness in (((0, 0, 0), 7), (_ARROW_RGB, 3)):
        cv2.arrowedLine(mask, start, end, shade, thickness, cv2.LINE_AA)
    rows = [[mask, _panel(depth_picture(answer.depth), "predicted depth")]]
    if truth:
        scene = _panel(colour(cv2.convertScaleAbs(truth.grey_levels())), "scene")
        rows.insert(0, [scene, _panel(depth_picture(truth.depth.clip(0, FAR_M)), "true depth")])
    return np.vstack([np.hstack(row) for row in rows])


def _panel(image: Image, title: str) -> Image:
    panel = cv2.resize(image, _PANEL)
    panel[:26, : 10 * len(title)] //= 4
    write(panel, title, (6, 18))
    return panel


def plot_paths(path: Path, trials: Mapping[str, Sequence[Trial]], distance_m: float) -> None:
    """The first forests from above, with each pilot's path, and a cross where it failed."""
    from matplotlib.figure import Figure
    from matplotlib.patches import Circle

    forests = list(zip(*trials.values(), strict=True))[:_PLOTTED_FORESTS]
    figure = Figure(figsize=(14, 2.6 * -(-len(forests) // 2)), layout="constrained")
    for number, flights in enumerate(forests, 1):
        axes = figure.add_subplot(-(-len(forests) // 2), min(len(forests), 2), number)
        points = np.concatenate([trial.path for trial in flights])
        (left, low), (_, high) = points.min(axis=0) - _MARGIN_M, points.max(axis=0) + _MARGIN_M
        trunks = Flight(flights[0].forest, 1).trunks
        places = np.arange(0, distance_m + SIGHT_M / 2, SIGHT_M / 2)
        around = np.concatenate([trunks.near(x, (low + high) / 2, SIGHT_M) for x in places])
        for x, y, radius in np.unique(around[:, :3].round(3), axis=0):
            axes.add_artist(Circle((x, y), radius, color="#7a6a58", linewidth=0))
        for name, trial in zip(trials, flights, strict=True):
            axes.plot(*trial.path.T, color=_PATH_COLOURS[name], label=name, linewidth=1.2)
            if trial.reached_m < distance_m:
                axes.plot(*trial.path[-1], "x", color=_PATH_COLOURS[name], markersize=9)
        axes.set(xlim=(left, distance_m), ylim=(low, high), aspect="equal", xlabel="metres")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=len(trials))
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
