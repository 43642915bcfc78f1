"""Progress on standard error: bars in a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from evdata.core.progress import Listener, listener

_LOG_EVERY_S = 30
_PATIENCE_S = 1


class _Log(Listener):
    def __init__(self) -> None:
        self._last_line = time.monotonic()

    @contextmanager
    def bar(self, title: str, total: float | None) -> Iterator[Callable[[float], None]]:
        def update(done: float) -> None:
            if total and time.monotonic() - self._last_line > _LOG_EVERY_S:
                self.say(f"{title}: {done / total:.0%}")

        yield update

    @contextmanager
    def status(self) -> Iterator[Callable[[list[str], list[str]], None]]:
        told: set[str] = set()

        def show(lines: list[str], alerts: list[str]) -> None:
            # An alert's figures change for as long as its cause lasts.
            news = [alert for alert in alerts if alert.partition(":")[0] not in told]
            if not told or news or time.monotonic() - self._last_line > _LOG_EVERY_S:
                told.update(["", *(alert.partition(":")[0] for alert in news)])
                with suppress(OSError):  # a closed terminal must not end a take
                    self.say("\n".join([*lines, *alerts]))

        yield show

    def say(self, line: str) -> None:
        self._last_line = time.monotonic()
        print(line, file=sys.stderr, flush=True)


class _Bars(Listener):
    def __init__(self, stack: ExitStack, command: str) -> None:
        from rich import console, progress, spinner, text

        title = progress.TextColumn("{task.description}", markup=False)
        columns = (
            title,
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
        )
        status = self._status = list[console.RenderableType]()
        busy, started = spinner.Spinner("line", text.Text(command)), time.monotonic()

        class Display(progress.Progress):
            def get_renderables(self) -> Iterator[console.RenderableType]:
                yield from super().get_renderables()
                yield from status[:]
                # Importing torch and compiling kernels take a while, and report nothing.
                if not (self.tasks or status) and time.monotonic() - started > _PATIENCE_S:
                    yield busy

        self._bars = stack.enter_context(
            Display(*columns, console=console.Console(stderr=True), transient=True)
        )

    @contextmanager
    def bar(self, title: str, total: float | None) -> Iterator[Callable[[float], None]]:
        task = self._bars.add_task(title, total=total)
        try:
            yield lambda done: self._bars.update(task, completed=done)
        finally:
            self._bars.remove_task(task)

    @contextmanager
    def status(self) -> Iterator[Callable[[list[str], list[str]], None]]:
        from rich.text import Text

        def show(lines: list[str], alerts: list[str]) -> None:
            shown = [*map(Text, lines), *(Text(alert, "bold red") for alert in alerts)]
            self._status[:] = shown

        try:
            yield show
        finally:
            self._status.clear()

    def say(self, line: str) -> None:
        self._bars.console.print(line, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def terminal_progress(command: str = "") -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(
            listener.reset, listener.set(_Bars(stack, command) if sys.stderr.isatty() else _Log())
        )
        yield
