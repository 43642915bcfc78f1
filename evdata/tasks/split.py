"""Sticky splits that keep related recordings on one side."""

from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import get_args

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from evdata.core.errors import ConflictError, FormatError, NotReadyError, not_found
from evdata.core.model import digest
from evdata.store.change import Change, Outcome
from evdata.store.dataset import Dataset
from evdata.store.recording import Recording
from evdata.store.records import Block, SplitName
from evdata.tasks.stages import Split

_DEFAULT_VAL_SHARE = 0.2
_GAP_SHARE, _MAX_GAP_US = 0.1, 1_000_000

_Group = list[Recording]
_Blocks = tuple[Block, ...]
_Shares = dict[SplitName, float]


def split(dataset: Dataset, options: Split) -> Outcome:
    recordings = [r for r in dataset.values() if not r.is_calibration_take]
    groups, named = _groups(recordings, options.group_by), _named(recordings, options)
    default_share = 0 if named else _DEFAULT_VAL_SHARE
    shares: _Shares = {
        "test": options.test_share,
        "val": default_share if options.val_share is None else options.val_share,
    }
    if sum(shares.values()) >= 1:
        raise FormatError("the shares of val and test leave nothing to train on; lower them")
    chosen = [_fixed(group, named) for group in groups]
    if chosen == [()] and any(shares.values()):
        chosen = [_time_blocks(groups[0], shares, options.group_by)]
    _fill(groups, chosen, shares)

    blocks = {r.name: each for group, each in zip(groups, chosen, strict=True) for r in group}
    members = {
        name: sorted(r for r, each in blocks.items() if any(block.split == name for block in each))
        for name in get_args(SplitName)
    }
    summary = "\n".join(f"{name}: {', '.join(names)}" for name, names in members.items() if names)
    if any(len(each) > 1 for each in chosen):
        summary += "\na lone recording is split in time, with a gap between the blocks"
    return Outcome(
        summary, members, Change({name: {"split": each} for name, each in blocks.items()})
    )


def _groups(recordings: list[Recording], key: str | None) -> list[_Group]:
    """Recordings that share the key's value, or any camera data or positions, belong together."""
    if key is not None and (lacking := [r for r in recordings if key not in r.meta]):
        if len(lacking) == len(recordings):
            raise not_found("metadata key", key, sorted({k for r in recordings for k in r.meta}))
        raise NotReadyError(
            f"{lacking[0].name} has no {key}; ingest it again with --meta {key}=VALUE"
        )
    first_with: dict[str, int] = {}
    links = [
        (number, first_with.setdefault(mark, number))
        for number, recording in enumerate(recordings)
        for mark in [*_contents(recording), *([f"={recording.meta[key]}"] if key else [])]
    ]
    graph = coo_array(
        (np.ones(len(links)), np.reshape(links, (-1, 2)).T.astype(int)), (len(recordings),) * 2
    )
    count, group_of = connected_components(graph, directed=False)
    groups: list[_Group] = [[] for _ in range(count)]
    for recording, group in zip(recordings, group_of, strict=True):
        groups[group].append(recording)
    return groups


def _contents(recording: Recording) -> list[str]:
    streams = recording.record.streams.values()
    return [stream.content for stream in streams if stream.size or stream.kind == "positions"]


def _named(recordings: list[Recording], options: Split) -> dict[str, SplitName]:
    named: dict[str, SplitName] = {}
    wishes: dict[SplitName, Sequence[str]] = {"val": options.val, "test": options.test}
    for side, patterns in wishes.items():
        for pattern in patterns:
            matches = [
                r.name
                for r in recordings
                if fnmatchcase(r.name, pattern) or r.meta.get(options.group_by or "") == pattern
            ]
            if not matches:
                raise not_found("recording", pattern, (r.name for r in recordings))
            for name in matches:
                if named.setdefault(name, side) != side:
                    raise ConflictError(f"{name} is named for both val and test; choose one")
    return named


def _fixed(group: _Group, named: dict[str, SplitName]) -> _Blocks:
    """What earlier splits and the user have already decided for a group."""
    claims = {r.record.split: f"{r.name} is in {r.split}" for r in group if r.split}
    for name in (r.name for r in group if r.name in named):
        claims.setdefault((Block(split=named[name]),), f"{name} is named for {named[name]}")
    if len(claims) > 1:
        raise ConflictError(
            f"{' and '.join(claims.values())}, but a recording never moves, and those with the "
            "same data or group stay together; name other recordings"
        )
    return next(iter(claims), ())


def _fill(groups: list[_Group], chosen: list[_Blocks], shares: _Shares) -> None:
    """Deal the undecided groups out, in an order that depends on their names alone."""
    total = sum(map(len, groups))
    counts: Counter[str] = Counter()
    for group, blocks in zip(groups, chosen, strict=True):
        counts.update({block.split: len(group) for block in blocks})
    undecided = sorted(
        (i for i, each in enumerate(chosen) if not each), key=lambda i: digest(groups[i][0].name)
    )
    for i in undecided:
        size, is_last_for_train = len(groups[i]), i == undecided[-1] and not counts["train"]
        short = [
            s
            for s, share in shares.items()
            if share and (not counts[s] or counts[s] + size / 2 <= share * total)
        ]
        side: SplitName = (
            "train" if is_last_for_train or not short else min(short, key=counts.__getitem__)
        )
        chosen[i] = (Block(split=side),)
        counts[side] += size


def _time_blocks(group: _Group, shares: _Shares, key: str | None) -> _Blocks:
    if len({frozenset(_contents(recording)) for recording in group}) > 1:
        raise ConflictError(
            f"all recordings share their {key or 'data'}, so none can be held out; group by "
            "another key, or give --val-share 0"
        )
    recording = group[0]
    start, stop = recording[recording.reference].span
    gap = round(min(_GAP_SHARE * (stop - start), _MAX_GAP_US))
    blocks: list[Block] = []
    end = None
    for side, share in shares.items():
        if share:
            first = (end or stop) - round(share * (stop - start))
            blocks.insert(0, Block(split=side, t0=first, t1=end))
            end = first - gap
    return (Block(split="train", t1=end), *blocks)
