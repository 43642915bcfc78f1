"""Progress, reported to whoever listens. By default nobody does."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

_Item = TypeVar("_Item")


class Listener:
    """Ignores everything. The CLI's subclass draws bars."""

    @contextmanager
    def bar(self, title: str, total: float | None) -> Iterator[Callable[[float], None]]:
        """Yield a function that takes the amount done so far."""
        yield lambda done: None

    @contextmanager
    def status(self) -> Iterator[Callable[[list[str], list[str]], None]]:
        """Yield a function that takes the lines to show for now, and the alerts below them."""
        yield lambda lines, alerts: None

    def say(self, line: str) -> None:
        """Show a line that stays."""


_SILENT = Listener()
listener: ContextVar[Listener] = ContextVar("listener", default=_SILENT)


def track(items: Iterable[_Item], title: str, total: int | None = None) -> Iterator[_Item]:
    if total is None and isinstance(items, Sized):
        total = len(items)
    with listener.get().bar(title, total) as update:
        for done, item in enumerate(items, 1):
            yield item
            update(done)


def say(line: str) -> None:
    listener.get().say(line)
