"""Calibration and target files."""

from evdata.formats.calibration.reading import read_calibration

__all__ = ["read_calibration"]
