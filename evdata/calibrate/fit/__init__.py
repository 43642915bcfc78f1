"""Fits lenses, poses and clocks to the points that were found."""
