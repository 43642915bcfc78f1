"""The report's pictures, as data URIs."""

import base64
import io
from collections.abc import Sequence

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from evdata.core.alignment import SyncCurve
from evdata.core.boxes import area, centres, corners, sides
from evdata.core.samples import Image, Rows
from evdata.represent.brightness import colour

_BLUE, _ORANGE, _GREEN = "#2563eb", "#ea580c", "#16a34a"
_BOX_RGB = (70, 255, 110)
_HEIGHT_PX = 360
_INSET_PX, _INSET_BELOW_SHARE = 120, 0.08


def with_boxes(image: Image, boxes: Rows) -> str:
    """A small object also gets a magnified inset."""
    image = colour(image)
    picture = _drawn(image, corners(boxes), _HEIGHT_PX / image.shape[0])
    if len(boxes):
        edges = corners(boxes)[area(corners(boxes)).argmax()]
        side = int(np.clip(2 * sides(edges).max(), 16, min(image.shape[:2])))
        if (
            sides(edges).max() < _INSET_BELOW_SHARE * image.shape[1]
            and picture.shape[1] > _INSET_PX
        ):
            left, top = np.clip(
                centres(edges) - side / 2, 0, np.subtract(image.shape[1::-1], side)
            ).astype(int)
            patch = image[top : top + side, left : left + side]
            inset = _drawn(patch, corners(boxes) - (left, top, left, top), _INSET_PX / side)
            cv2.rectangle(inset, (0, 0), (_INSET_PX - 1, _INSET_PX - 1), (200, 200, 200))
            is_left = centres(edges)[0] < image.shape[1] / 2
            picture[-_INSET_PX:, slice(-_INSET_PX, None) if is_left else slice(_INSET_PX)] = inset
    data = cv2.imencode(".jpg", picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])[1]
    return _uri("image/jpeg", data.tobytes())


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
    figure, (losses, scores) = _figure(["Training loss", "Validation, on a sample of frames"])
    keys = [key for key in history[-1] if key != "step"]
    for axes, names in (
        (losses, [k for k in keys if "loss" in k]),
        (scores, [k for k in keys if "loss" not in k]),
    ):
        for name, shade in zip(names, (_BLUE, _ORANGE, _GREEN), strict=False):
            steps, values = zip(
                *((row["step"], row[name]) for row in history if name in row), strict=True
            )
            axes.plot(steps, values, color=shade, label=name, marker="." if axes is scores else "")
        axes.set(xlabel="step")
        if names:
            axes.legend(frameon=False)
    losses.set_ylim(bottom=0)
    scores.set_ylim(0, 1.03)
    return _svg(figure)


def _drawn(image: Image, edges: np.typing.NDArray[np.float64], scale: float) -> Image:
    how = cv2.INTER_AREA if scale < 1 else cv2.INTER_NEAREST_EXACT
    size = [max(round(side * scale), 1) for side in image.shape[1::-1]]
    picture = cv2.resize(image, size, interpolation=how)
    for left, top, right, bottom in np.rint(edges * scale).astype(int).tolist():
        cv2.rectangle(picture, (left - 1, top - 1), (right, bottom), _BOX_RGB, 1)
    return picture


def _figure(titles: Sequence[str]) -> tuple[Figure, list[Axes]]:
    figure = Figure((10, 2.5), layout="constrained")
    panels = list(figure.subplots(1, len(titles)))
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(title, loc="left", fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _svg(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None})
    return _uri("image/svg+xml", file.getvalue())


def _uri(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
