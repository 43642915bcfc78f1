"""A rig that sways and vibrates, and the gyroscope that is bolted to it."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from evdata.core.camera import Floats
from evdata.core.samples import IMU, Rows, make_rows
from evdata.formats.inivation.common import STANDARD_GRAVITY

_LOWEST_HZ, _HIGHEST_HZ = (0.5, 2, 6, 12), (1.5, 5, 11, 22)
_BAND_SHARES = np.array([0.8, 0.5, 0.3, 0.14])
"""Of the whole angle. Their squares add up to 1."""
_SAMPLE_US = 1000
_NOISE, _BIAS = 0.003, 0.02
"""In rad/s, as in a MEMS gyroscope."""
_DELAYS_US = 1000, 6000


class Shake:
    """Each axis turns by `degrees` RMS. The gyroscope lies at any angle, and is biased and late."""

    def __init__(self, degrees: float, seed: int) -> None:
        self._random = random = np.random.default_rng([seed, 1])
        self._amplitudes = np.sqrt(2) * np.radians(degrees) * _BAND_SHARES
        self._rates = 2 * np.pi * random.uniform(_LOWEST_HZ, _HIGHEST_HZ, (3, len(_LOWEST_HZ)))
        self._phases = random.uniform(0, 2 * np.pi, self._rates.shape)
        self.camera_from_imu = Rotation.from_quat(random.normal(size=4))
        self.bias = random.normal(0, _BIAS, 3)
        self.delay_us = int(random.integers(*_DELAYS_US))

    def rig_from_world(self, seconds: float) -> Floats:
        pose = np.eye(4)
        pose[:3, :3] = self._attitude(seconds).inv().as_matrix()
        return pose

    def imu_rows(self, first_us: int, seconds: float) -> Rows:
        """Stamped on a clock that reads `first_us` at the start."""
        elapsed = np.arange(0, round(seconds * 1e6) + 1, _SAMPLE_US)
        before, now, after = (self._attitude((elapsed + us) / 1e6) for us in (-50, 0, 50))
        imu_from_camera = self.camera_from_imu.inv()
        rates = imu_from_camera.apply((before.inv() * after).as_rotvec() / 100e-6)
        rates += self._random.normal(self.bias, _NOISE, rates.shape)
        upward = (imu_from_camera * now.inv()).apply([0, -STANDARD_GRAVITY, 0])
        return make_rows(IMU, first_us + elapsed + self.delay_us, upward, rates)

    def _attitude(self, seconds: ArrayLike) -> Rotation:
        waves = np.sin(np.multiply.outer(seconds, self._rates) + self._phases)
        return Rotation.from_rotvec(waves @ self._amplitudes)
