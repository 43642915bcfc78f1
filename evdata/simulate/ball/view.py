"""A rally as one camera sees it."""

from collections.abc import Iterator

import cv2
import numpy as np

from evdata.core import progress
from evdata.core.camera import Floats
from evdata.core.events import Events
from evdata.core.rig import Rig
from evdata.core.samples import Image, Times
from evdata.represent.brightness import colour
from evdata.simulate.ball import shapes
from evdata.simulate.ball.hall import SIZE, Hall
from evdata.simulate.ball.players import Solid
from evdata.simulate.ball.rally import STEP_US
from evdata.simulate.ball.shapes import DEPTH, RADIUS, X0, X1, Y0, Y1, Plane, Shapes
from evdata.simulate.sensor import Sensor
from evdata.simulate.stages import SensorOptions

_NEAREST_M = 0.4
_BALL_STRIDE_PX, _OTHER_STRIDE_PX = 0.3, 1.0
_EXPOSURE_US = np.array([-200, 0, 200])
_GAMMA, _READ_NOISE = 2.2, 1.5
_DARK_CURRENT = np.float32(0.02)
_RIM = np.arange(8) * np.pi / 4


class View:
    """The first of the solids is the ball."""

    def __init__(self, rig: Rig, stream: str, hall: Hall, solids: list[Solid]) -> None:
        self._stream, self._camera = stream, rig[stream]
        self._pose, self._still = np.array(rig.camera_from_rig[stream]), hall.seen_by(rig, stream)
        self._shapes = np.stack([self._projected(solid) for solid in solids], 1)

    def events(self, options: SensorOptions) -> Iterator[Events]:
        """Stamped without the mean latency, which nothing could tell from a clock's offset."""
        sensor = Sensor(-options.latency_us, np.log(self._light(0) + _DARK_CURRENT), options)
        for step in progress.track(range(1, len(self._shapes)), f"render {self._stream}"):
            events = sensor.advance_pixels(step * STEP_US - options.latency_us, self._changes(step))
            yield events[int(events.t.searchsorted(0)) :]
        yield sensor.finish()

    def frames(self, times: Times, seed: int) -> Iterator[Image]:
        random = np.random.default_rng(seed)
        noise = _READ_NOISE * random.standard_normal((2 * SIZE[1], SIZE[0]), np.float32)
        for t in progress.track(times, f"render {self._stream}"):
            light = sum(self._light(instant) for instant in t + _EXPOSURE_US) / len(_EXPOSURE_US)
            levels = 255 * np.power(light, np.float32(1 / _GAMMA))
            levels += noise[random.integers(SIZE[1]) :][: SIZE[1]]
            yield colour(cv2.convertScaleAbs(levels))

    def ball(self, times: Times) -> tuple[Floats, Floats]:
        """Its (n, 3) x, y and radius, and the share of it that is in sight."""
        circles, seen = np.zeros((len(times), 3)), np.zeros(len(times))
        for number, t in enumerate(times):
            ball = (every := self._at(t))[0]
            if not ball[RADIUS] > 0:
                continue
            half = np.hypot(ball[X1] - ball[X0], ball[Y1] - ball[Y0]) / 2
            x, y = (ball[X0] + ball[X1]) / 2, (ball[Y0] + ball[Y1]) / 2
            circles[number] = x, y, (radius := np.sqrt(ball[RADIUS] * (ball[RADIUS] + half)))
            rim = np.stack([x + 0.8 * radius * np.cos(_RIM), y + 0.8 * radius * np.sin(_RIM)], -1)
            seen[number] = shapes.share_in_sight(every, rim.astype(np.float32), self._still.depth)
        return circles, seen

    def _at(self, t: float) -> Shapes:
        step = min(max(int(t // STEP_US), 0), len(self._shapes) - 2)
        before, after = self._shapes[step : step + 2]
        return before + (after - before) * np.float32(t / STEP_US - step)

    def _light(self, t: float) -> Plane:
        shapes.paint(self._at(t), light := self._still.light.copy(), self._still.depth)
        return light

    def _changes(self, step: int) -> Iterator[tuple[shapes.Pixels, Plane]]:
        """Fast parts of the image get more instants than slow ones, and the ball gets most."""
        order = np.argsort(-self._shapes[step, :, DEPTH])
        before, after = self._shapes[step - 1, order], self._shapes[step, order]
        corners, touched, moves = shapes.survey(before, after, *SIZE)
        has_ball = touched >> int(np.argmin(order)) & 1
        instants = np.ceil(moves / np.where(has_ball, _BALL_STRIDE_PX, _OTHER_STRIDE_PX))
        instants = 2 ** np.ceil(np.log2(instants)).astype(int)
        for count in np.unique(instants):
            tiles = corners[instants == count], touched[instants == count]
            pixels, light = shapes.expose(before, after, tiles, (*self._still,), count)
            yield pixels, np.log(light + _DARK_CURRENT)

    def _projected(self, solid: Solid) -> Shapes:
        rotation, shift = self._pose[:3, :3], self._pose[:3, 3]
        start, end = (points @ rotation.T + shift for points in (solid.start, solid.end))
        middle, project = (start + end) / 2, self._camera.project
        if solid.axes is None:
            across = np.cross(middle, (0, 1, 0))
            axes = np.stack([across, np.cross(middle, across)], 1)
            axes /= np.linalg.norm(axes, axis=-1, keepdims=True)
        else:
            axes = solid.axes @ rotation.T
        # A disc, or a sphere off the lens's axis, looks like an ellipse with these half axes.
        tips = middle[:, None], solid.radius * axes
        spans = (project(np.add(*tips)) - project(np.subtract(*tips))) / 2
        _, halves, directions = np.linalg.svd(np.nan_to_num(spans))
        longer = directions[:, 0] * (halves[:, :1] - halves[:, 1:])
        # The long axis has no sign of its own, and must not flip between steps.
        longer[1:] *= np.cumprod(np.where((longer[1:] * longer[:-1]).sum(1) < 0, -1, 1))[:, None]
        longer *= solid.start is solid.end
        ends = np.hstack([project(start) - longer, project(end) + longer])
        is_near = (abs(ends - np.tile(SIZE, 2) / 2) < np.tile(SIZE, 2) * 1.5).all(1)
        is_seen = is_near & (middle[:, 2] > _NEAREST_M) & (halves[:, 1] > 0)
        looks = np.broadcast_to((solid.light, solid.shading), (len(ends), 2))
        radius, depth = np.where(is_seen, halves[:, 1], np.nan), np.linalg.norm(middle, axis=1)
        return np.column_stack([np.nan_to_num(ends), radius, depth, looks]).astype(np.float32)
