"""How a sensor format declares itself, without importing its reader."""

from typing import NamedTuple


class Format(NamedTuple):
    """Functions are named by `"module:function"` strings."""

    name: str
    signature: bytes | None
    """A regular expression for the file's first bytes, or `None` for a folder."""
    reader: str
    """From a path and `Hints` to a `Source`."""
    probe: str | None = None
    """From a path to whether it is of this format, where the signature does not settle that."""
    companions: str | None = None
    """From a file's path to the others that the reader takes in, which are part of its identity."""
