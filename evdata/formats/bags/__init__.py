"""ROS bags."""

from evdata.formats.format import Format

FORMATS: tuple[Format, ...] = ()
