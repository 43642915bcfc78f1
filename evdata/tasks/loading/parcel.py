"""How a batch travels from a worker to the main process.

torch gives each tensor a new file in shared memory. That takes longer than rendering a sparse
window, and most of an event tensor is zeros.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

_PLAIN = torch.bool, torch.uint8, torch.int64, torch.float32
_SMALL_BYTES = 1 << 16
_MAX_SHARE_SET = 0.25


class Parcel(dict[str, Any]):
    """Pickles small and sparse tensors compactly, and arrives as a plain `dict` of tensors."""

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, ({key: _packed(value) for key, value in self.items()},)


class _Call:
    """Is replaced by its result on arrival."""

    def __init__(self, *function_and_arguments: Any) -> None:
        self._reduced = function_and_arguments[0], function_and_arguments[1:]

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


def _packed(value: Any) -> Any:
    is_plain = isinstance(value, torch.Tensor) and value.dtype in _PLAIN and value.is_cpu
    if not is_plain or value.requires_grad:
        return value
    array = value.numpy()
    if array.nbytes <= _SMALL_BYTES:
        return _Call(_tensor, array)
    words = _words(np.ascontiguousarray(array))
    is_set = words != 0
    if np.count_nonzero(is_set) > _MAX_SHARE_SET * len(words):
        return value
    places = np.flatnonzero(is_set)
    return _Call(_unpacked, array.shape, array.dtype, places, words[places])


def _tensor(array: NDArray[Any]) -> torch.Tensor:
    return torch.from_numpy(array)


def _unpacked(
    shape: tuple[int, ...], dtype: np.dtype[Any], places: NDArray[np.intp], words: NDArray[Any]
) -> torch.Tensor:
    array = np.zeros(shape, dtype)
    _words(array)[places] = words
    return torch.from_numpy(array)


def _words(array: NDArray[Any]) -> NDArray[Any]:
    """The same memory as the widest integers that divide it."""
    return array.reshape(-1).view(f"u{np.gcd(array.nbytes, 8)}")
