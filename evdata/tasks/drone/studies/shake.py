"""`study shake`: what a recording's gyroscope was found to be, and a frame with and without it."""

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.transform import Rotation

from evdata.core.errors import FormatError, RefusedError
from evdata.represent import Histogram, Preview
from evdata.store.change import Outcome
from evdata.store.events.stream import EventStream
from evdata.store.events.windows import Cut
from evdata.tasks.drone.frames import DEFAULT_WINDOW_US
from evdata.tasks.drone.shake import Steadier, Stretch
from evdata.tasks.drone.studies.results import Row, panels, results
from evdata.tasks.drone.studies.stages import StudyShake
from evdata.tasks.feed import opened
from evdata.tasks.options import PredictOptions

_LOOKS = 20
_CAVEAT = "This is no calibration: what the motion at hand does not show is left at a guess."
_COLUMNS = {
    "from s": "{start_s:.1f}",
    "sharper by": "{gain:.0%} ± {gain_error:.0%}",
    "lit pixels a frame": "{lit_before:,.0f} to {lit_after:,.0f}",
    "delay ms": "{delay_ms:.1f}",
    "focal px": "{focal_px:.0f}",
    "axes (rotation vector, degrees)": "{axes_deg}",
    "mirrored": "{mirrored}",
    "bias rad/s": "{bias}",
}


def study_shake(options: StudyShake) -> Outcome:
    with opened(PredictOptions(**options.model_dump(exclude={"out"}))) as feed:
        if feed.recording is None:
            raise FormatError("study shake needs stored events; record the device first")
        steadier, events = Steadier(feed.recording), feed.recording.events()
        found = [_row(each, steadier, events) for each in steadier.stretches if each.fit]
        if not found:
            raise RefusedError(f"{options.recording or options.source} is {steadier.note}")
        figure = _plot(steadier, events, max(found, key=lambda pair: pair[0]["gain"])[1])
    rows = [row for row, _ in found]
    return results(options.out, rows, _COLUMNS, {"shake": figure}, [steadier.note, _CAVEAT])


def _row(stretch: Stretch, steadier: Steadier, events: EventStream) -> tuple[Row, int]:
    """Also the instant whose frame changes most."""
    assert stretch.fit
    (mount, gain, error), lit = stretch.fit, []
    instants = np.linspace(*stretch.span, _LOOKS + 2).astype(np.int64)[1:-1].tolist()
    for t in instants:
        raw = Cut(DEFAULT_WINDOW_US).at(events, t).events()
        lit.append([np.count_nonzero(Histogram()(e).any(axis=0)) for e in (raw, steadier(raw, t))])
    before, after = np.transpose(lit)
    handedness = np.sign(np.linalg.det(mount.camera_from_imu))
    axes = Rotation.from_matrix(handedness * np.array(mount.camera_from_imu)).as_rotvec(
        degrees=True
    )
    return {
        "start_s": (stretch.span[0] - events.span[0]) / 1e6,
        "gain": round(gain, 3),
        "gain_error": round(error, 3),
        "lit_before": float(before.mean()),
        "lit_after": float(after.mean()),
        "delay_ms": mount.delay_us / 1000,
        "focal_px": round(mount.camera.focal[0], 1),
        "axes_deg": axes.round().astype(int).tolist(),
        "mirrored": bool(handedness < 0),
        "bias": np.round(mount.bias, 3).tolist(),
    }, instants[np.argmax(before - after)]


def _plot(steadier: Steadier, events: EventStream, t: int) -> Figure:
    raw = Cut(DEFAULT_WINDOW_US).at(events, t).events()
    figure, each_axes = panels([f"As recorded, at {(t - events.span[0]) / 1e6:.2f} s", "Steadied"])
    figure.set_size_inches(11, 0.4 + 5.5 * events.size[1] / events.size[0])
    for axes, seen in zip(each_axes, (raw, steadier(raw, t)), strict=True):
        axes.imshow(Preview()(seen))
        axes.set_axis_off()
    return figure
