"""The one way that hot loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile on first use, cache on disk and release the GIL. Bounds are not checked."""
    return cast(_Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
