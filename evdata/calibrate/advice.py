"""Which views would make a camera's calibration better."""

from itertools import compress

import numpy as np

from evdata.calibrate.fit.bundle import Bundle, Member
from evdata.core.camera import Floats

_WEAK_SIGMA_SHARE = 0.004
_GOOD_VIEWS, _GOOD_TILT_DEG, _GOOD_COVERAGE = 12, 15, 0.3
_PLACES = (
    *("top left", "top", "top right"),
    *("left", "middle", "right"),
    *("bottom left", "bottom", "bottom right"),
)


def views_to_add(bundle: Bundle, member: Member, doubt: float, coverage: Floats) -> list[str]:
    """`doubt` is the uncertainty of the focal lengths and centre, as a share of the former."""
    advice, pixels = [], member.sightings.pixels
    ninths = (coverage > 0).reshape(3, len(coverage) // 3, 3, -1).mean(axis=(1, 3)).ravel()
    if bare := ", ".join(compress(_PLACES, ninths < _GOOD_COVERAGE)):
        advice.append(f"add views at the image's {bare}, where the distortion is a guess")
    if doubt < _WEAK_SIGMA_SHARE:
        return advice
    is_board = np.ptp(bundle.points[:, 1]) > 0
    if is_board and (sides := _missing_tilts(member.pose @ bundle.views[member.sightings.views])):
        advice.append(f"add views with the board turned 30 degrees to face {sides}")
    spans = (np.nanmax(pixels, axis=1) - np.nanmin(pixels, axis=1)) / member.camera.size
    if np.median(spans.max(axis=1)) < 0.5:
        advice.append("add closer views, in which the target spans over half of the image")
    if len(pixels) < _GOOD_VIEWS or not advice:
        advice.append("add more views, at several distances")
    return advice


def _missing_tilts(poses: Floats) -> str:
    """A board that faces the camera has a normal opposite to the ray toward it."""
    rays = poses[:, :3, 3] / np.linalg.norm(poses[:, :3, 3], axis=1, keepdims=True)
    tilts = np.degrees(np.arcsin((poses[:, :2, 2] + rays[:, :2]).clip(-1, 1)))
    reached = np.r_[-tilts.min(axis=0), tilts.max(axis=0)]
    return ", ".join(compress(("left", "up", "right", "down"), reached < _GOOD_TILT_DEG))
