"""Events as arrays for networks and for people."""

from evdata.represent.base import Custom, Representation
from evdata.represent.eros import Eros, Tos
from evdata.represent.histogram import Histogram
from evdata.represent.intensity import LeakyIntensity
from evdata.represent.mask import EventMask
from evdata.represent.preview import Preview
from evdata.represent.stacked import StackedHistogram
from evdata.represent.time_surface import TimeSurface
from evdata.represent.view import View
from evdata.represent.voxels import VoxelGrid

__all__ = [
    "Custom",
    "Eros",
    "EventMask",
    "Histogram",
    "LeakyIntensity",
    "Preview",
    "Representation",
    "StackedHistogram",
    "TimeSurface",
    "Tos",
    "View",
    "VoxelGrid",
]
