"""The paper's plots of error and uncertainty along a flight."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import binned_statistic

from evdata.core.camera import Floats

_PANELS = ("position (mm)", 1000), ("velocity (m/s)", 1), ("spin (rad/s)", 1)
_EDGES_S = np.arange(0, 0.6, 0.01)


def over_the_flight(methods: Mapping[str, Mapping[str, Floats]], path: Path) -> None:
    """Each method has (n, 9) `errors` and `deviations`, and the `age_s` of the flight at each."""
    figure = Figure((13, 4), layout="constrained")
    panels = figure.subplots(1, 3)
    for number, (axes, (title, scale)) in enumerate(zip(panels, _PANELS, strict=True)):
        for colour, (method, arrays) in enumerate(methods.items()):
            for key, word, style in (("errors", "error", "-"), ("deviations", "uncertainty", "--")):
                lengths = scale * np.linalg.norm(arrays[key].reshape(-1, 3, 3)[:, number], axis=1)
                if (known := np.isfinite(lengths)).any():
                    ages = arrays["age_s"][known]
                    medians = binned_statistic(ages, lengths[known], "median", _EDGES_S)[0]
                    middles = 500 * (_EDGES_S[1:] + _EDGES_S[:-1])
                    axes.plot(middles, medians, f"C{colour}{style}", label=f"{method}: {word}")
        axes.set(title=f"{title}, median", xlabel="ms since the hit", yscale="log")
        axes.spines[["top", "right"]].set_visible(False)
    if panels[0].lines:
        panels[0].legend(frameon=False)
    figure.savefig(path, dpi=110)
