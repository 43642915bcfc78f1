"""A calibration's assessment, in words and as a picture."""

from pathlib import Path

import numpy as np

from evdata.calibrate.assessment import Assessment
from evdata.core.words import counted

_SHADES, _SHADE_FROM = " .:#", (1, 5, 25)


def describe(name: str, camera: Assessment, first: str) -> str:
    sigma = camera.sigma
    lens = ", ".join(
        f"{key} {camera.intrinsics[key]:.2f}" + (f" +- {sigma[key]:.2f}" if key in sigma else "")
        for key in ("fx", "fy", "cx", "cy")
    )
    left_out = f", {camera.dropped_views} more left out" if camera.dropped_views else ""
    lines = [
        f"{camera.model}{'' if 'fx' in sigma else ' (kept)'}, {lens}",
        f"error {camera.rms_px:.3f} px, held out {camera.held_out_px:.3f} px, from "
        f"{camera.points:,} points in {counted(camera.views, 'view')}{left_out}",
    ]
    if "tx_m" in sigma:
        shift, turn = (
            max(sigma[key.format(axis)] for axis in "xyz") for key in ("t{}_m", "r{}_deg")
        )
        lines.append(
            f"{1000 * camera.baseline_m:.2f} +- {1000 * shift:.2f} mm and {camera.angle_deg:.3f} "
            f"+- {turn:.3f} degrees from {first}"
        )
    if sigma.get("time_offset_us", np.inf) < 10_000:
        lines.append(
            f"its times move by {camera.time_offset_us / 1000:+.2f} +- "
            f"{sigma['time_offset_us'] / 1000:.2f} ms"
        )
    lines += camera.advice
    rows = [
        "".join(2 * _SHADES[n] for n in row) for row in np.digitize(camera.coverage, _SHADE_FROM)
    ]
    lines += [""] * (len(rows) - len(lines))
    return "\n".join(
        [name, *(f"  |{row}|  {line}".rstrip() for row, line in zip(rows, lines, strict=True))]
    )


def plot(path: Path, cameras: dict[str, Assessment]) -> None:
    from matplotlib.colors import LogNorm
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.4 * len(cameras)), layout="constrained")
    rows = figure.subplots(len(cameras), 2, squeeze=False)
    for (name, camera), (image, errors) in zip(cameras.items(), rows, strict=True):
        width, height = camera.size
        shown = image.imshow(
            camera.coverage, norm=LogNorm(1), extent=(0, width, height, 0), cmap="YlGnBu"
        )
        figure.colorbar(shown, label="points")
        image.set_title(f"{name}: coverage (white is none)", parse_math=False)
        errors.plot(camera.view_errors_px, ".")
        errors.axhline(
            camera.held_out_px, color="0.4", label=f"held out, {camera.held_out_px:.3f} px"
        )
        errors.set(xlabel="view", ylabel="error (px)", ylim=(0, None))
        errors.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, format="png", dpi=110)
