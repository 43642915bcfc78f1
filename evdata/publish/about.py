"""What a release says of itself, in `release.json`."""

from evdata.core.model import Model


class About(Model):
    title: str
    description: str = ""
    license: str = ""
    creators: list[str] = []
    citation: str = ""
    without: list[str] = []
    date: str = ""
    tags: dict[str, str] = {}
    """A digest of what each release was made from."""
