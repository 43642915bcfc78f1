"""Runs decoding that releases the GIL on threads, a bounded way ahead of its consumer."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_Item, _Result = TypeVar("_Item"), TypeVar("_Result")
_THREADS = min(os.cpu_count() or 1, 4)


def map_ahead(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """As `map`, with results and errors in the items' order."""
    pending: deque[Future[_Result]] = deque()
    with ThreadPoolExecutor(_THREADS) as threads:
        for item in items:
            pending.append(threads.submit(work, item))
            if len(pending) > _THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
