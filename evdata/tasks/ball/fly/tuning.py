"""All that the filter assumes, and that `train ball` learns. Spreads are standard deviations."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from evdata.core.ball import REGULATION, Physics
from evdata.core.model import Model, digest
from evdata.core.rig import Rig
from evdata.formats.run_folder import Card
from evdata.tasks.ball.see.judge import card_of

SETTING = "flight"
"""The key in a card's settings."""


class Disturbances(NamedTuple):
    """What the physics leaves unexplained."""

    air: float = 0.05
    """How far the velocity strays in a second, in m/s."""
    spin: float = 20.0
    """How far the spin strays in a second, in rad/s."""
    bounce_along: float = 0.1
    """The error of a bounce in the horizontal velocity, in m/s."""
    bounce_up: float = 0.1
    bounce_spin: float = 20.0


class Errors(NamedTuple):
    """A kind of sensor's, in pixels for cameras and in metres for positions."""

    noise: float
    """New with each measurement."""
    jitter_s: float
    """Of the time stamps, which shows as noise along the ball's path."""
    drift: float
    """Shared by neighbouring measurements, so that more of them do not average it away."""
    drift_s: float
    """How long the drift lasts."""


class Launch(Model):
    """Velocity and spin at a flight's start, on axes that point forward, left and up."""

    mean: list[float] = [0.0] * 6
    covariance: list[list[float]] = np.diag(np.repeat([12.0, 150.0], 3) ** 2).tolist()


class Tuning(Model):
    physics: Physics = REGULATION
    disturbances: Disturbances = Disturbances()
    errors: dict[str, Errors] = {
        "events": Errors(0.3, 5e-5, 0.7, 0.2),
        "frames": Errors(0.5, 1e-4, 0.7, 0.2),
        "positions": Errors(0.002, 5e-4, 0.002, 0.05),
    }
    """By the kind of stream."""
    launch: Launch = Launch()
    rigs: list[str] = []
    """Digests of the calibrations that it was learnt with."""

    @classmethod
    def of(cls, card: Card | None) -> Self:
        return cls.model_validate(card.settings.get(SETTING, {}) if card else {})

    def with_physics(self, **constants: float) -> Self:
        return self.model_copy(update={"physics": self.physics._replace(**constants)})

    def over(self, rig: Rig | None) -> Self:
        """Where nobody has said where the table ends, the ball bounces anywhere on its plane."""
        length, width = (rig and rig.table_m) or (1e3, 1e3)
        tuning = self.wary_of([rig])
        return tuning.with_physics(table_length_m=float(length), table_width_m=float(width))

    def wary_of(self, rigs: Iterable[Rig | None]) -> Self:
        """For these rigs, of which a strange one gets at least the untuned noise.

        A filter that expected a simulator's precision would find no ball in real recordings.
        """
        keys = {digest(rig and [rig.cameras, rig.camera_from_rig]) for rig in rigs}
        if keys <= set(self.rigs):
            return self
        untuned = Tuning()
        update = {
            "disturbances": Disturbances(*map(max, self.disturbances, untuned.disturbances)),
            "errors": {k: Errors(*map(max, e, untuned.errors[k])) for k, e in self.errors.items()},
            "rigs": sorted(keys),
        }
        return self.model_copy(update=update)


def load_tuning(weights: Path | None) -> Tuning:
    """From a run's folder, an ONNX file or a checkpoint."""
    return Tuning.of(card_of(weights))
