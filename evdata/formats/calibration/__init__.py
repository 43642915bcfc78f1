"""Calibration and target files."""
