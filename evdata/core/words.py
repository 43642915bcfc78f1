"""Amounts, as messages and summaries word them."""

from evdata.core.model import Size


def counted(count: float, noun: str) -> str:
    """`1 box` and `1,200 boxes`, for nouns with a regular plural."""
    ending = "es" if noun.endswith(("ch", "s", "sh", "x")) else "s"
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else ending}"


def dimensions(size: Size) -> str:
    return f"{size[0]}x{size[1]}"


def megabytes(count: int) -> str:
    return f"{count / 1e6:,.1f} MB"
