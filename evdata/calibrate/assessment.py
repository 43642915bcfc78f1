"""How good each camera's calibration is, and which views would make it better."""

from typing import Any, Self

import numpy as np
from scipy.spatial.transform import Rotation

from evdata.calibrate.advice import views_to_add
from evdata.calibrate.fit import bundle as layout
from evdata.calibrate.fit.joint import Fit
from evdata.calibrate.fit.poses import inverse
from evdata.core.camera import Camera, Floats
from evdata.core.errors import RefusedError
from evdata.core.model import Model
from evdata.core.words import counted

COVERAGE_CELLS = 12, 9

_OUTLIER_SIGMAS, _MIN_OUTLIER_PX = 6, 1.0
_MAX_ERROR_SHARE, _MIN_MAX_ERROR_PX = 0.001, 1.2
_MAX_SIGMA_SHARE = 0.025
"""Of the focal length, for itself and for the centre."""
_MAX_TURN_SIGMA_DEG = 2.0
_MIN_VIEWS = 3
_COEFFICIENTS = {"equidistant": ("k1", "k2", "k3", "k4"), "fov": ("w",)}
_RADTAN = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
_SCALES = {
    **dict.fromkeys(("rx_deg", "ry_deg", "rz_deg"), 180 / np.pi),
    **dict.fromkeys(("tx_m", "ty_m", "tz_m"), 1.0),
    **dict.fromkeys(("time_offset_us", "drift_ppm", "readout_us"), 1e6),
    "lag_px": 1.0,
}
"""The parameters before the lens's, and the factors to their units."""


class Assessment(Model):
    """Errors are root-mean-square distances, as OpenCV's are. Sigmas are standard deviations."""

    model: str
    size: tuple[int, int]
    intrinsics: dict[str, float]
    sigma: dict[str, float]
    """Of each parameter that was fitted."""
    views: int
    dropped_views: int
    points: int
    outliers: int
    rms_px: float
    held_out_px: float
    baseline_m: float
    """From the first camera, as is the angle."""
    angle_deg: float
    time_offset_us: float
    """What the fit added to the stream's times."""
    readout_us: float
    coverage: list[list[int]]
    """Points in each cell of the image, by row."""
    view_errors_px: list[float]
    advice: list[str]

    @classmethod
    def of(cls, fit: Fit, number: int, name: str, shift_us: float) -> Self:
        member, sigmas = fit.bundle.members[number], fit.sigmas(number)
        camera, errors = member.camera, fit.bundle.errors(member)
        kept = errors < max(_OUTLIER_SIGMAS * member.noise_px, _MIN_OUTLIER_PX)
        names = ["fx", "fy", "cx", "cy", *_COEFFICIENTS.get(camera.model, _RADTAN)]
        named = zip([*_SCALES, *names], sigmas.tolist(), strict=False)
        sigma = {key: value * _SCALES.get(key, 1) for key, value in named if value}
        held_out = np.minimum(fit.checks.held_out[number], max(camera.size))
        facts: dict[str, Any] = {"rms_px": _rms(errors[kept]), "held_out_px": _rms(held_out[kept])}
        _require_trust(name, fit, number, sigma, facts["rms_px"])
        x, y = member.sightings.pixels[kept].T
        coverage = np.histogram2d(
            y, x, COVERAGE_CELLS[::-1], [(0, side) for side in camera.size[::-1]]
        )[0]
        return cls(
            model=camera.model,
            size=camera.size,
            intrinsics=dict(zip(names, layout.lens_values(camera).tolist(), strict=False)),
            sigma=sigma,
            views=len(errors),
            dropped_views=fit.dropped[number],
            points=int(kept.sum()),
            outliers=int((~np.isnan(errors) & ~kept).sum()),
            baseline_m=float(np.linalg.norm(inverse(member.pose)[:3, 3])),
            angle_deg=np.degrees(Rotation.from_matrix(member.pose[:3, :3]).magnitude()),
            time_offset_us=round(shift_us + fit.offsets_us[number]),
            readout_us=round(1e6 * member.timing[layout.READOUT - layout.OFFSET]),
            coverage=coverage.astype(int).tolist(),
            view_errors_px=[
                round(_rms(row[good]), 3) for row, good in zip(errors, kept, strict=True)
            ],
            advice=views_to_add(fit.bundle, member, _lens_doubt(camera, sigma), coverage)
            if "fx" in sigma
            else [],
            **facts,
        )


def _rms(errors: Floats) -> float:
    return float(np.sqrt((errors**2).sum() / max(errors.size, 1)))


def _lens_doubt(camera: Camera, sigma: dict[str, float]) -> float:
    return max(sigma.get(key, 0) for key in ("fx", "fy", "cx", "cy")) / abs(camera.focal[0])


def _require_trust(
    name: str, fit: Fit, number: int, sigma: dict[str, float], rms_px: float
) -> None:
    member = fit.bundle.members[number]
    camera, views, dropped = member.camera, len(member.sightings.views), fit.dropped[number]
    limit = max(_MIN_MAX_ERROR_PX, _MAX_ERROR_SHARE * max(camera.size))
    if not rms_px < (limit if "fx" in sigma else 2 * limit) or dropped > views / 2:
        raise RefusedError(
            f"cannot calibrate {name}: its views do not fit one camera (error {rms_px:.2f} px, "
            f"{dropped} of {views + dropped} views left out); check the target file, that the "
            "target is rigid, that the clocks agree, and that focus, zoom and the rig stayed fixed"
        )
    turn = max(sigma.get(f"r{axis}_deg", 0) for axis in "xyz")
    doubt = _lens_doubt(camera, sigma)
    is_sound = np.isfinite(list(sigma.values())).all() and min(camera.focal) > 0
    lacks_views = "fx" in sigma and views < _MIN_VIEWS
    if not is_sound or lacks_views or doubt > _MAX_SIGMA_SHARE or turn > _MAX_TURN_SIGMA_DEG:
        what = (
            f"pose is uncertain by {turn:.1f} degrees"
            if turn > _MAX_TURN_SIGMA_DEG
            else f"lens is uncertain by {doubt:.1%}"
        )
        raise RefusedError(
            f"cannot calibrate {name}: its {what} after {counted(views, 'view')}; add views that "
            "are closer, tilted in all directions, and spread over the image"
        )
