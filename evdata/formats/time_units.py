"""Units of time, and how the headers and names of users' files state them."""

import re

from evdata.formats.hints import TimeUnit

DECIMALS_TO_US: dict[TimeUnit, int] = {"s": 6, "ms": 3, "us": 0, "ns": -3}

_SPELLINGS: dict[TimeUnit, str] = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|milli[a-z]*",
    "us": "[uµμ]s|usecs?|micro[a-z]*",
    "ns": "ns|nsecs?|nano[a-z]*",
}


def stated_unit(text: str) -> TimeUnit | None:
    """The unit that a name such as `timestamp [ns]`, `t_us` or `timeMs` states."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text).lower())
    units = (unit for word in words for unit, s in _SPELLINGS.items() if re.fullmatch(s, word))
    return next(units, None)


def with_units_joined(header: str) -> str:
    """`time [s] x y` as `time_s x y`, so that a unit in brackets stays with its name."""
    return re.sub(r" *[\[(] *(\w+) *[\])]", r"_\1", header)
