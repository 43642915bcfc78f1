"""Filters that drop events, with the same result however a stream is cut into blocks."""

from evdata.represent.filters.base import Filter, filtered
from evdata.represent.filters.bursts import Refractory, Stc, Trail
from evdata.represent.filters.flicker import Flicker
from evdata.represent.filters.noise import BackgroundActivity, HotPixels

__all__ = [
    "BackgroundActivity",
    "Filter",
    "Flicker",
    "HotPixels",
    "Refractory",
    "Stc",
    "Trail",
    "filtered",
]
