"""The processes that `torchrun` starts, which train one model together. Alone, this is inert."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
import torch.distributed as group

from evdata.core.errors import ConflictError, FormatError

_Value = TypeVar("_Value")


@contextmanager
def joined() -> Iterator[None]:
    """A group that the caller has made is used as it is."""
    if size() > 1 or int(os.environ.get("WORLD_SIZE", 1)) < 2 or "MASTER_ADDR" not in os.environ:
        yield
        return
    if os.environ.get("LOCAL_WORLD_SIZE") == os.environ["WORLD_SIZE"]:
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    group.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
    try:
        yield
        # Gloo aborts the process if its threads still free tensors while Python shuts down.
        group.barrier()
        gc.collect()
    finally:
        group.destroy_process_group()


def size() -> int:
    return group.get_world_size() if group.is_available() and group.is_initialized() else 1


def rank() -> int:
    return group.get_rank() if size() > 1 else 0


def is_leader() -> bool:
    """Only the leader validates and writes files."""
    return rank() == 0


def leaders(value: _Value) -> _Value:
    """The value that the leader gives, in every process."""
    return _everyones(value)[0]


def require_same(fingerprint: str) -> None:
    if len(set(_everyones(fingerprint))) > 1:
        raise ConflictError(
            "the processes see different data; train on a fixed version, DATASET@TAG"
        )


def share_of(batch_size: int) -> int:
    """A step learns from the same batch however many processes share it."""
    if batch_size % size() or batch_size < 2 * size():
        raise FormatError(
            f"{size()} processes cannot share a batch of {batch_size}; give --batch-size a "
            f"multiple of {size()}, from {2 * size()} up"
        )
    return batch_size // size()


def _everyones(value: _Value) -> list[_Value]:
    values: list[Any] = [value] * size()
    if size() > 1:
        group.all_gather_object(values, value)
    return values
