"""What a user can add about a file that does not describe itself."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from evdata.core.model import Size
from evdata.core.stage import Names, Options

TimeUnit = Literal["s", "ms", "us", "ns"]


def as_size(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not (match := re.fullmatch(r"(\d+)\s*[xX]\s*(\d+)", value)):
        raise ValueError("write WIDTHxHEIGHT, such as 346x260")
    return match.groups()


class Hints(Options):
    size: Annotated[Size, BeforeValidator(as_size, json_schema_input_type=str)] | None = None
    """The event sensor's WIDTHxHEIGHT, for files that do not state it."""
    time_unit: TimeUnit | None = None
    """The unit of a table's times, where it cannot be told from the file."""
    fps: float | None = Field(None, gt=0, le=1e6)
    """The frame rate of a folder of images that has no times."""
    depth_scale: float | None = Field(None, gt=0, le=1)
    """Metres per unit of 16-bit depth, for files that do not state it."""
    topics: Names = []
    """Read only these topics of a bag, or trajectories of evfly's HDF5. They may be globs."""
