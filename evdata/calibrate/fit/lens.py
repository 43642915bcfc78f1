"""A first estimate of one camera's lens from its own views of a board, with no guess."""

from dataclasses import replace

import numpy as np

from evdata.calibrate.fit.bundle import LENS, Bundle, Member
from evdata.calibrate.fit.poses import locate, moved
from evdata.calibrate.fit.solver import adjust
from evdata.calibrate.stages import LensChoice
from evdata.calibrate.track import Sightings, Track, evenly
from evdata.core.camera import Camera, Floats
from evdata.core.errors import RefusedError
from evdata.core.model import Size

_VIEWS, _TRIAL_VIEWS = 40, 8
_FOCALS_PER_WIDTH = np.geomspace(0.2, 6, 9)
_CLEARLY_BETTER = 0.75
_MIN_TILT_SPREAD_DEG = 8


def plain_camera(choice: LensChoice, size: Size, focal: float) -> Camera:
    return Camera(
        model="equidistant" if choice == "equidistant" else "radtan",
        size=size,
        focal=(focal, focal),
        centre=((size[0] - 1) / 2, (size[1] - 1) / 2),
        coefficients=(0.0,) * (5 if choice == "radtan5" else 4),
    )


def first_lens(name: str, track: Track, points: Floats, choice: LensChoice) -> Camera:
    """`auto` is radtan, unless equidistant fits clearly better."""
    pixels = track.pixels[_most_varied(track.pixels, _VIEWS)]
    # Equidistant sees every ray, so it can start from anywhere.
    trials = [
        plain_camera("equidistant", track.size, f * max(track.size)) for f in _FOCALS_PER_WIDTH
    ]
    some = pixels[evenly(len(pixels), _TRIAL_VIEWS)]
    start = min(trials, key=lambda camera: _misfit(camera, points, some))
    poses = locate(start, points, pixels)
    located = np.isfinite(poses[:, 0, 0])
    _require_tilts(name, poses[located])
    sightings = Sightings(np.arange(located.sum()), pixels[located], np.zeros_like(pixels[located]))
    rough = Member.of(start, sightings).freed(slice(LENS.start, LENS.start + 5))
    bundle = adjust(Bundle.of(points, poses[located], [rough]), 1e-2)
    _require_tilts(name, bundle.views)
    choices: list[LensChoice] = ["radtan", "equidistant"] if choice == "auto" else [choice]
    fits = [_refitted(bundle, each) for each in choices]
    best = fits[-1] if _rms(fits[-1]) < _CLEARLY_BETTER * _rms(fits[0]) else fits[0]
    return best.members[0].camera


def tilt_spread_deg(poses: Floats) -> float:
    """The widest angle between two of the board's orientations, ignoring turns in its plane."""
    normals = poses[:, :3, 2]
    return float(np.degrees(np.arccos((normals @ normals.T).min(initial=1).clip(-1, 1))))


def _require_tilts(name: str, poses: Floats) -> None:
    if len(poses) < 3 or tilt_spread_deg(poses) < _MIN_TILT_SPREAD_DEG:
        raise RefusedError(
            f"cannot calibrate {name}: its views ({len(poses)}) show the board in too few "
            "different poses to tell the focal length; add views with the board tilted 30 degrees "
            "left, right, up and down"
        )


def _refitted(bundle: Bundle, choice: LensChoice) -> Bundle:
    (member,) = bundle.members
    lens = {"focal": member.camera.focal, "centre": member.camera.centre}
    camera = plain_camera(choice, member.camera.size, 1).model_copy(update=lens)
    return adjust(replace(bundle, members=(Member.of(camera, member.sightings).freed(LENS),)), 1e-3)


def _rms(bundle: Bundle) -> float:
    errors = bundle.errors(bundle.members[0])
    return float(np.sqrt(np.nanmean(np.minimum(errors, 10 * bundle.members[0].noise_px) ** 2)))


def _misfit(camera: Camera, points: Floats, pixels: Floats) -> float:
    gaps = np.linalg.norm(
        camera.project(moved(locate(camera, points, pixels), points)) - pixels, axis=-1
    )
    return float(np.fmin(gaps, 20)[np.isfinite(pixels[..., 0])].mean())


def _most_varied(pixels: Floats, count: int) -> list[int]:
    """Each view as unlike those before it as there is."""
    filled = np.where(np.isnan(pixels), np.nanmean(pixels, axis=1, keepdims=True), pixels)
    shapes = filled[:, evenly(pixels.shape[1], 12)].reshape(len(pixels), -1)
    chosen, distances = [], np.full(len(pixels), np.inf)
    for _ in range(min(count, len(pixels))):
        chosen.append(int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(shapes - shapes[chosen[-1]], axis=1))
        distances[chosen[-1]] = -1
    return chosen
