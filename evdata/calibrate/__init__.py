"""Rigs: the cameras' lenses and poses."""
