"""The report's plots, as data URIs."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from evdata.core.alignment import SyncCurve
from evdata.core.labels import Spans, spans_around
from evdata.core.samples import Rows
from evdata.quality.findings import Finding, few, start_of
from evdata.quality.pictures import data_uri
from evdata.quality.survey import Survey
from evdata.store.recording import Recording

_BLUE, _ORANGE, _GREEN, _RED, _GREY = "#2563eb", "#ea580c", "#16a34a", "#dc2626", "#cbd5e1"
_RATE_POINTS, _MAX_BARS = 600, 300


def timeline(recording: Recording, surveys: dict[str, Survey], findings: list[Finding]) -> str:
    """The event rates, over a lane for each stream and label set, with the findings in red."""
    lanes = len(recording) + len(recording.labels) + len(recording.tracks)
    heights = [1.2, 0.24 * lanes] if surveys else [0.24 * lanes]
    figure = Figure((10, sum(heights) + 0.55), layout="constrained")
    *rates, axes = figure.subplots(
        len(heights), 1, sharex=True, squeeze=False, height_ratios=heights
    )[:, 0]
    for name, survey in surveys.items():
        counts = survey.counts[: max(len(survey.counts) - 1, 1)]  # the last bin is not whole
        edges = np.unique(np.linspace(0, len(counts), _RATE_POINTS + 1).astype(int))
        rate = np.add.reduceat(counts, edges[:-1]) / np.diff(edges) / survey.bin_us
        seconds = (survey.times(edges) - start_of(recording, name)) / 1e6
        rates[0].stairs(rate, seconds, baseline=None, label=name)
        rates[0].set(ylabel="M events/s", ylim=(0, max(1.1 * rate.max(), rates[0].dataLim.ymax)))
    if len(surveys) > 1:
        rates[0].legend(frameon=False)

    def bars(lane: int, stream: str, spans: Spans, shade: str, height: float = 0.6) -> None:
        joined = np.array([span for span, _ in few(spans, _MAX_BARS)]).reshape(-1, 2)
        t0, t1 = (joined - start_of(recording, stream)).T / 1e6
        axes.broken_barh(np.c_[t0, t1 - t0], (lane - height / 2, height), color=shade)

    for lane, (name, stream) in enumerate(recording.items()):
        is_film = stream.record.kind in ("frames", "depth")
        bars(lane, name, spans_around(stream.times) if is_film else np.array([stream.span]), _BLUE)
        faults = sorted((each.t0, each.t1) for each in findings if each.stream == name)
        for span in faults:
            bars(lane, name, np.array([span]), _RED, 0.25)
    for lane, labels in enumerate(recording.labels.values(), len(recording)):
        bars(lane, labels.stream, labels.spans, _GREY)
        bars(lane, labels.stream, spans_around(np.unique(labels.boxes["t"]), labels.times), _GREEN)
    names = [*recording, *(f"labels {name}" for name in recording.labels)]
    for name, layer in recording.record.tracks.items():
        bars(len(names), layer.stream, spans_around(recording.tracks[name]["t"]), _GREEN)
        names.append(f"tracks {name}")
    axes.set_yticks(range(lanes), names)
    axes.set(xlabel="seconds", ylim=(lanes - 0.5, -0.5), xmargin=0.01)
    for each in (*rates, axes):
        each.spines[["top", "right"]].set_visible(False)
    return _svg(figure)


def label_statistics(boxes: Rows) -> str:
    """Of boxes whose x and y are their centres, as shares of the image."""
    titles = ["Longer side (px)", "Centres in the image", "Doubt"]
    figure, (sizes, places, doubts) = _figure(titles)
    sizes.hist(np.maximum(boxes["w"], boxes["h"]), 30, color=_BLUE)
    sizes.set(xlim=(0, None), ylabel="boxes")
    _density(places, np.histogram2d(boxes["y"], boxes["x"], (18, 24), ((0, 1), (0, 1)))[0])
    doubts.hist(boxes["doubt"], 20, range=(0, 1), color=_BLUE)
    return _svg(figure)


def coverage(cameras: dict[str, list[list[int]]]) -> str:
    figure, panels = _figure(list(cameras), min(3.3 * len(cameras), 10))
    for axes, points in zip(panels, cameras.values(), strict=True):
        _density(axes, np.array(points))
    return _svg(figure)


def sync_curves(curve: SyncCurve) -> str:
    figure, (coarse, fine) = _figure(["Activity, over all offsets", "Pixels, near the best offset"])
    for axes, points, unit, per_us in (
        (coarse, curve.coarse, "s", 1e-6),
        (fine, curve.fine, "ms", 1e-3),
    ):
        offsets = [(offset - curve.offset_us) * per_us for offset, _ in points]
        axes.plot(offsets, [zncc for _, zncc in points], color=_BLUE)
        axes.axvline(0, color=_ORANGE, linewidth=1)
        axes.set(xlabel=f"offset from the estimate ({unit})", ylabel="ZNCC")
    fine.axvspan(
        -curve.uncertainty_us / 1000, curve.uncertainty_us / 1000, color=_ORANGE, alpha=0.15
    )
    return _svg(figure)


def training_curves(history: Sequence[dict[str, float]]) -> str:
    keys = list(dict.fromkeys(key for row in history for key in row if key != "step"))
    panels = {"Training loss": [key for key in keys if "loss" in key]}
    if scores := [key for key in keys if "loss" not in key]:
        panels["Validation"] = scores
    figure, all_axes = _figure(list(panels))
    for axes, names in zip(all_axes, panels.values(), strict=True):
        for name, shade in zip(names, (_BLUE, _ORANGE, _GREEN), strict=False):
            steps, values = zip(
                *((row["step"], row[name]) for row in history if name in row), strict=True
            )
            axes.plot(steps, values, color=shade, label=name, marker="." * (name in scores))
        axes.set(xlabel="step", ylim=(min(axes.get_ylim()[0], 0), None))
        if names:
            axes.legend(frameon=False)
    return _svg(figure)


def _density(axes: Axes, counts: np.typing.NDArray[np.number]) -> None:
    """White is none."""
    norm = LogNorm(0.3, max(counts.max(), 2))
    axes.imshow(counts, norm=norm, cmap="Blues", interpolation="none")
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color=_GREY)


def _figure(titles: Sequence[str], width: float = 10) -> tuple[Figure, list[Axes]]:
    figure = Figure((width, 2.3), layout="constrained")
    panels = list(figure.subplots(1, len(titles), squeeze=False)[0])
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(title, loc="left", fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _svg(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None})
    return data_uri("image/svg+xml", file.getvalue())
