"""Finds a gyroscope's axes, clock and bias from the events: the right ones make edges sharpest."""

from itertools import product
from typing import NamedTuple, Protocol

import numpy as np
from scipy.optimize import minimize
from scipy.signal import correlate
from scipy.spatial.transform import Rotation

from evdata.core.camera import Camera, Floats
from evdata.core.errors import RefusedError
from evdata.core.events import Events
from evdata.core.model import Size
from evdata.represent.sharpness import Sharpness
from evdata.represent.steadying import KNOTS, Gyroscope, Mount, flow_table

_BIN_US, _FRAME_US = 2000, 33_333
_REACH_US = 100_000
"""How far the delay may be from the likely one."""
_STILL_PX, _USUAL_BIAS, _LARGEST_BIAS = 0.5, 0.06, 0.25
_WINDOW_RADIANS, _WINDOW_RANGE_US = 0.05, (20_000, 200_000)
_FEWEST_WINDOWS, _MOST_WINDOWS, _FEWEST_EVENTS = 4, 24, 100
_COARSE, _FINE = (100, 1500), (400, 5000)
"""The columns of the grid, and the events of a window."""
_FOCALS_IN_WIDTHS, _USUAL_FOCAL_IN_WIDTHS = (0.6, 1.2, 2.4, 4.8), 1.2
_SQUARE_AXES = np.concatenate([sign * Rotation.create_group("O").as_matrix() for sign in (1, -1)])
"""Every way to lay one set of axes along another, also for a picture that is mirrored."""
_STARTS = 3
_UNITS = np.array([0.1, 0.1, 0.1, 0.05, 0.05, 0.05, 2000, 0.1])
"""Steps that matter about equally: of the axes, the bias, the delay and the log of the focal."""
_NUDGE = 0.2
_BIAS_PRIOR = 0.002
_LEAST_GAIN = 0.01


class EventSource(Protocol):
    @property
    def size(self) -> Size: ...

    def window(self, t0: int, t1: int) -> Events: ...

    def count_before(self, t: int) -> int: ...


class Fit(NamedTuple):
    mount: Mount
    gain: float
    """How much sharper it makes windows that it was not fitted to, as a share."""
    gain_error: float


def fit_mount(
    events: EventSource,
    span: tuple[int, int],
    gyroscope: Gyroscope,
    camera: Camera | None,
    likely_delay_us: int | None,
) -> Fit:
    """Without a `camera`, the lens is taken for a pinhole, and its focal length is found too.

    Without a likely delay, the gyroscope's clock may be at any offset.
    """
    if span[1] - span[0] < _FEWEST_WINDOWS * _WINDOW_RANGE_US[0]:
        raise RefusedError("it is too short")
    lenses = [camera] if camera else [_pinhole(events.size, f) for f in _FOCALS_IN_WIDTHS]
    focal = max((camera or _pinhole(events.size, _USUAL_FOCAL_IN_WIDTHS)).focal)
    if likely_delay_us is None:
        _require_motion(gyroscope, gyroscope.span, focal)
    delays = [] if likely_delay_us is None else [likely_delay_us]
    delays.append(_delay_by_activity(events, span, gyroscope, likely_delay_us))
    own_span = span[0] + delays[0], span[1] + delays[0]
    speed = _require_motion(gyroscope, own_span, focal)
    longest = min(_WINDOW_RANGE_US[1], (span[1] - span[0]) // _FEWEST_WINDOWS)
    duration = int(np.clip(1e6 * _WINDOW_RADIANS / speed, _WINDOW_RANGE_US[0], longest))
    starts = _busiest(events, span, gyroscope, delays[0], duration)
    fitted, held_out = (_Windows(events, starts[n::2], duration, gyroscope) for n in (0, 1))

    guesses = [
        Mount(camera=lens, camera_from_imu=axes.tolist(), delay_us=delay, bias=[0, 0, 0])
        for lens, axes, delay in product(lenses, _SQUARE_AXES, delays)
    ]
    guesses.sort(key=lambda guess: -fitted.gain(guess, _COARSE))
    rough = (fitted.refined(guess, _COARSE, camera is None) for guess in guesses[:_STARTS])
    best = max(rough, key=lambda mount: fitted.gain(mount, _FINE))
    best = fitted.refined(best, _FINE, camera is None)
    gains = held_out.gains(best, _FINE)
    error = float(gains.std(ddof=1) / np.sqrt(len(gains)))
    if gains.mean() < max(_LEAST_GAIN, 2 * error):
        raise RefusedError("the gyroscope does not explain the events")
    return Fit(best, float(np.expm1(gains.mean())), float(np.exp(gains.mean()) * error))


class _Windows:
    def __init__(
        self, events: EventSource, starts: list[int], duration_us: int, gyroscope: Gyroscope
    ) -> None:
        windows = [events.window(start, start + duration_us) for start in starts]
        self._gyroscope, self._first = gyroscope, starts[0]
        self._knots = np.subtract(starts, starts[0])[:, None] + np.linspace(0, duration_us, KNOTS)
        self._sharpness = {
            level: Sharpness(windows, starts, duration_us, *level) for level in (_COARSE, _FINE)
        }
        no_flow, no_turns = np.zeros((1, 1, 2, 3), np.float32), np.zeros((len(starts), KNOTS, 3))
        self._raw = {level: each(no_flow, no_turns) for level, each in self._sharpness.items()}

    def gains(self, mount: Mount, level: tuple[int, int], zoom: float = 1) -> Floats:
        """The log of how much sharper each window gets. `zoom` stands in for another focal."""
        angles = self._gyroscope.angles(self._first + mount.delay_us, self._knots, mount.bias)
        turns = (angles - angles[:, KNOTS // 2, None]) @ np.transpose(mount.camera_from_imu)
        sharpness = self._sharpness[level](flow_table(mount.camera), turns * (zoom, zoom, 1))
        return np.log(sharpness / self._raw[level])

    def gain(self, mount: Mount, level: tuple[int, int]) -> float:
        return float(self.gains(mount, level).mean())

    def refined(self, start: Mount, level: tuple[int, int], finds_focal: bool) -> Mount:
        def moved(steps: Floats) -> tuple[Mount, float]:
            turn, bias, (delay, log_zoom) = np.split(steps * _UNITS, [3, 6])
            update = {
                "camera_from_imu": (
                    Rotation.from_rotvec(turn).as_matrix() @ start.camera_from_imu
                ).tolist(),
                "bias": np.clip(start.bias + bias, -_LARGEST_BIAS, _LARGEST_BIAS).tolist(),
                "delay_us": start.delay_us + round(delay),
            }
            return start.model_copy(update=update), float(np.exp(log_zoom * finds_focal))

        def cost(steps: Floats) -> float:
            mount, zoom = moved(steps)
            # Along the steady part of a turn, nothing else tells a bias from other axes.
            prior = _BIAS_PRIOR * np.square(np.divide(mount.bias, _USUAL_BIAS)).sum()
            return float(prior - self.gains(mount, level, zoom).mean())

        def slope(steps: Floats) -> list[float]:
            # Wide differences pass over the roughness that single events leave.
            nudges = _NUDGE * np.eye(len(steps))
            return [(cost(steps + each) - cost(steps - each)) / (2 * _NUDGE) for each in nudges]

        bounds, options = [(-12, 12)] * len(_UNITS), {"maxiter": 25, "ftol": 1e-5, "maxls": 6}
        found = minimize(cost, 0 * _UNITS, (), "L-BFGS-B", slope, bounds=bounds, options=options)
        mount, zoom = moved(found.x)
        if not finds_focal:
            return mount
        size, focal = mount.camera.size, mount.camera.focal[0]
        return mount.model_copy(update={"camera": _pinhole(size, zoom * focal / size[0])})


def _pinhole(size: Size, focal_in_widths: float) -> Camera:
    focal, centre = focal_in_widths * size[0], ((size[0] - 1) / 2, (size[1] - 1) / 2)
    return Camera(model="radtan", size=size, focal=(focal, focal), centre=centre)


def _rates(gyroscope: Gyroscope, span: tuple[int, int], step_us: int) -> Floats:
    angles = gyroscope.angles(span[0], np.arange(0, span[1] - span[0] + 1, step_us))
    return np.diff(angles, axis=0) * 1e6 / step_us


def _require_motion(gyroscope: Gyroscope, span: tuple[int, int], focal: float) -> float:
    """Return a brisk speed of the span, in rad/s."""
    rates = _rates(gyroscope, span, 5 * _BIN_US)
    if len(rates):
        usual = np.median(rates, axis=0)
        unrest = np.percentile(np.linalg.norm(rates - usual, axis=1), 99)
        if unrest * focal * _FRAME_US / 1e6 > _STILL_PX or np.linalg.norm(usual) > _USUAL_BIAS:
            return float(np.percentile(np.linalg.norm(rates, axis=1), 90)) or float(unrest)
    raise RefusedError("the camera stands still")


def _delay_by_activity(
    events: EventSource, span: tuple[int, int], gyroscope: Gyroscope, likely_us: int | None
) -> int:
    """Events come faster as the camera turns faster, about whichever axis."""
    counts = np.diff([events.count_before(t) for t in range(span[0], span[1] + 1, _BIN_US)])
    first, last = gyroscope.span
    if likely_us is not None:
        first, last = span[0] + likely_us - _REACH_US, span[1] + likely_us + _REACH_US
    speeds = np.linalg.norm(_rates(gyroscope, (first, last), _BIN_US), axis=1)
    matches = correlate(speeds - speeds.mean(), counts - counts.mean(), "full")
    lags = np.arange(1 - len(counts), len(speeds))
    if likely_us is not None:
        matches[(lags < 0) | (lags > len(speeds) - len(counts))] = -np.inf
    return first + int(lags[matches.argmax()]) * _BIN_US - span[0]


def _busiest(
    events: EventSource, span: tuple[int, int], gyroscope: Gyroscope, delay_us: int, duration: int
) -> list[int]:
    """The starts of windows in which the camera turns much, spread over the span."""
    starts = np.arange(span[0], span[1] - duration + 1, duration)
    edges = np.r_[starts, starts[-1] + duration]
    path = gyroscope.angles(
        span[0] + delay_us, starts[:, None] - span[0] + np.linspace(0, duration, 9)
    )
    turned = np.linalg.norm(np.ptp(path, axis=1), axis=1)
    counts = np.diff([events.count_before(t) for t in edges.tolist()])
    usable = np.flatnonzero((counts >= _FEWEST_EVENTS) & (turned >= 0.3 * turned.max()))
    if len(usable) < _FEWEST_WINDOWS:
        usable = np.flatnonzero(counts >= _FEWEST_EVENTS)
        usable = np.sort(usable[np.argsort(-turned[usable])[:_FEWEST_WINDOWS]])
    if len(usable) < _FEWEST_WINDOWS:
        raise RefusedError("there are too few events")
    picks = np.linspace(0, len(usable) - 1, min(len(usable), _MOST_WINDOWS)).astype(int)
    return starts[usable[picks]].tolist()
