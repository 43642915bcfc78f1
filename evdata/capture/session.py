"""Runs readers until the time is up, the user stops them or none is left."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from evdata.capture.device import host_us
from evdata.capture.reader import Reader

_TICK_S = 0.05
_DRAIN_S = 3
"""How long a device may take, after Ctrl-C, to hand over what it had by then."""


@contextmanager
def stop_signal() -> Iterator[threading.Event]:
    """Set by Ctrl-C, `kill` or a closed terminal, which then interrupt nothing."""
    stop = threading.Event()
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGINT, signal.SIGTERM] if is_main else []
    if is_main and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def run(
    readers: Sequence[Reader],
    seconds: float | None,
    stop: threading.Event,
    tick: Callable[[], None],
) -> None:
    start = host_us()
    for reader in readers:
        reader.start_us = start
        if seconds:
            reader.stop_us = start + round(seconds * 1e6)
        reader.start()
    try:
        while any(reader.is_alive() for reader in readers) and not stop.is_set():
            tick()
            time.sleep(_TICK_S)
    finally:
        end = min(host_us(), readers[0].stop_us)
        for reader in readers:
            reader.stop_us = end
        for reader in readers:
            reader.join(_DRAIN_S)
            reader.stop_us = 0
            reader.join(_DRAIN_S)
            if reader.failure:
                reader.mark_unplugged(end)
