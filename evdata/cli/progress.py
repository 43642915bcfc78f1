"""Progress on standard error: bars in a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from evdata.core.progress import Listener, listener

_LOG_EVERY_S = 30


class _Log(Listener):
    def __init__(self) -> None:
        self._last_line = time.monotonic()

    @contextmanager
    def bar(self, title: str, total: float | None) -> Iterator[Callable[[float], None]]:
        def update(done: float) -> None:
            if total and time.monotonic() - self._last_line > _LOG_EVERY_S:
                self.say(f"{title}: {done / total:.0%}")

        yield update

    def say(self, line: str) -> None:
        self._last_line = time.monotonic()
        print(line, file=sys.stderr, flush=True)


class _Bars(Listener):
    def __init__(self, stack: ExitStack) -> None:
        from rich import console, progress

        title = progress.TextColumn("{task.description}", markup=False)
        columns = (
            title,
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
        )
        self._bars = stack.enter_context(
            progress.Progress(*columns, console=console.Console(stderr=True), transient=True)
        )

    @contextmanager
    def bar(self, title: str, total: float | None) -> Iterator[Callable[[float], None]]:
        task = self._bars.add_task(title, total=total)
        try:
            yield lambda done: self._bars.update(task, completed=done)
        finally:
            self._bars.remove_task(task)

    def say(self, line: str) -> None:
        self._bars.console.print(line, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def terminal_progress() -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(
            listener.reset, listener.set(_Bars(stack) if sys.stderr.isatty() else _Log())
        )
        yield
