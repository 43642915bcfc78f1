"""Immutable Zarr parts, and the versions that point to them."""
