"""The one way that hot loops are compiled."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

_Function = TypeVar("_Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (evdata[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Loads compiled code without the compiler's libraries, which take 0.3 s to import."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # numba watches only a kernel's own file, but compiles in what it takes from others.
        self._cache_file._source_stamp = _stamp(Path(function.__code__.co_filename))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel(function: _Function) -> _Function:
    """Compile on first use, cache on disk and release the GIL. Bounds are not checked."""
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    dispatcher._cache = _QuickCache(function)
    return cast(_Function, dispatcher)


@cache
def _stamp(path: Path) -> list[str]:
    """The digests of a module and of every module of evdata that it rests on."""
    found, waiting = {}, [path]
    while waiting:
        if (each := waiting.pop()) not in found:
            found[each], imported = _read(each)
            waiting += imported
    return sorted(found.values())


@cache
def _read(path: Path) -> tuple[str, list[Path]]:
    source, imported = path.read_bytes(), list[Path]()
    for module, names in _IMPORT.findall(source):
        place = _ROOT.joinpath(*module.decode().split("."))
        if place.is_dir():
            files = (
                place / f"{name}.py" for name in ["__init__", *re.findall(r"\w+", names.decode())]
            )
            imported += filter(Path.exists, files)
        else:
            imported.append(place.with_suffix(".py"))
    return hashlib.sha256(source).hexdigest(), imported
