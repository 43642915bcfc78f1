"""Events as arrays for networks and for people."""

from evdata.represent.histogram import Histogram
from evdata.represent.preview import Preview
from evdata.represent.stacked import StackedHistogram

__all__ = ["Histogram", "Preview", "StackedHistogram"]
