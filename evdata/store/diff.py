"""What changed between two versions."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.lib.recfunctions import repack_fields

from evdata.core.boxes import BOX, NO_TRACK, corners, iou
from evdata.core.labels import Labels
from evdata.core.rig import Rig
from evdata.core.samples import Rows
from evdata.core.tracks import states_at
from evdata.store.change import Outcome
from evdata.store.dataset import Dataset
from evdata.store.dataset import open as open_dataset
from evdata.store.record_edits import entries_of
from evdata.store.recording import Recording
from evdata.store.stages import Diff

_BOX_CHANGES = ("added", "moved", "reclassed", "removed")


def diff(dataset: Dataset, options: Diff) -> Outcome:
    old, new = _sides(dataset, options)
    before, after = (side.history.addresses(side.root) for side in (old, new))
    added, removed = [n for n in after if n not in before], [n for n in before if n not in after]
    changed = {
        name: changes
        for name, address in after.items()
        if before.get(name, address) != address and (changes := _changes(old[name], new[name]))
    }
    rigs = {
        name: _rig_change(old.rig(name), new.rig(name))
        for name in old.root.rigs | new.root.rigs
        if old.rig(name) != new.rig(name)
    }
    lines = [f"+ {name}: {', '.join(new[name])}" for name in added]
    lines += [f"- {name}" for name in removed]
    lines += [f"~ rig {name}: {text}" for name, text in rigs.items()]
    for name, changes in changed.items():
        lines += [f"~ {name} {key}: {_words(change)}" for key, change in changes.items()]
    title = f"version {old.version} to {new.version}" + ("" if lines else ": no difference")
    facts = {"old": old.version, "new": new.version, "added": added, "removed": removed}
    return Outcome("\n".join([title, *lines]), facts | {"changed": changed, "rigs": rigs})


def _sides(dataset: Dataset, options: Diff) -> tuple[Dataset, Dataset]:
    history = dataset.history
    if options.old and {"@", "/"} & set(options.old):
        return dataset, open_dataset(options.old)
    if options.old:
        old = dataset.at(options.old)
        return old, dataset.at(options.new) if options.new else dataset
    new = dataset.at(options.new or str(history.latest()))
    if dataset.pin:
        return dataset, new
    return dataset.at(str(new.version - 1)) if new.version > 1 else Dataset(
        history, history.root(0)
    ), new


def _changes(old: Recording, new: Recording) -> dict[str, Any]:
    before, after = entries_of(old.record), entries_of(new.record)
    changes: dict[str, Any] = {}
    for key in before | after:
        (section, _, name), a, b = key.partition("/"), before.get(key), after.get(key)
        if section == "provenance" or getattr(a, "content", a) == getattr(b, "content", b):
            continue
        if section in ("labels", "edits"):
            sets = (side.labels.own(name) if name in side.labels else None for side in (old, new))
            changes[f"labels/{name}"] = changes.get(f"labels/{name}") or _label_changes(*sets)
        elif section == "tracks":
            changes[key] = _track_change(old.tracks.get(name), new.tracks.get(name))
        elif section == "split":
            changes[key] = f"{old.split or 'none'} -> {new.split or 'none'}"
        elif section in ("streams", "clocks", "meta", "rig"):
            changes[key] = f"{_brief(section, a)} -> {_brief(section, b)}"
        else:
            changes[key] = "added" if a is None else "removed" if b is None else "changed"
    return changes


def _brief(section: str, entry: Any) -> str:
    if entry is None:
        return "none"
    if section == "streams":
        return f"{entry.count:,}"
    return f"{entry.offset_us:+,} us, {entry.drift_ppm:+g} ppm" if section == "clocks" else entry


def _words(change: str | dict[str, int]) -> str:
    if isinstance(change, str):
        return change
    counts = [f"{change[kind]:,} {kind}" for kind in _BOX_CHANGES if change[kind]]
    words = f"boxes: {', '.join(counts)}" if counts else "the same boxes"
    return words + (f"; {change['frames']:+,} labelled frames" if change["frames"] else "")


def _rig_change(old: Rig | None, new: Rig | None) -> str:
    if old is None or new is None:
        return "calibrated" if new else "removed"
    words = [f"revision {old.revision} -> {new.revision}"]
    placed = [name for name in new.camera_from_rig if name in old.camera_from_rig]
    for name in old.cameras | new.cameras:
        if name not in old or name not in new:
            words.append(f"{name} {'added' if name in new else 'removed'}")
            continue
        if old[name] != new[name]:
            words.append(
                f"{name} lens, focal {old[name].focal[0]:.1f} -> {new[name].focal[0]:.1f} px"
            )
        if name in placed[1:]:
            step = new.transform(placed[0], name) @ old.transform(name, placed[0])
            turn = np.degrees(np.arccos(np.clip((np.trace(step[:3, :3]) - 1) / 2, -1, 1)))
            if not np.allclose(step, np.eye(4)):
                shift = 1000 * np.linalg.norm(step[:3, 3])
                words.append(f"{name} moved {shift:.1f} mm and {turn:.2f} deg")
    is_same_world = (old.world_from_rig, old.table_m) == (new.world_from_rig, new.table_m)
    return "; ".join(words + ["world frame"] * (not is_same_world))


def _track_change(old: Rows | None, new: Rows | None) -> str:
    counts = " -> ".join("none" if rows is None else f"{len(rows):,}" for rows in (old, new))
    if old is None or new is None:
        return f"{counts} states"
    shifts = np.linalg.norm(states_at(old, new["t"], ("position",)) - new["position"], axis=1)
    shared = shifts[np.isfinite(shifts)]
    moved = f", moved by {1000 * shared.mean():.2f} mm on average" if len(shared) else ""
    return f"{counts} states{moved}"


def _label_changes(old: Labels | None, new: Labels | None) -> dict[str, int]:
    classes = [*dict.fromkeys(name for side in (old, new) if side for name in side.classes)]
    a, b = (side.with_classes(classes).boxes if side else np.empty(0, BOX) for side in (old, new))
    # Most boxes are untouched, and sorting finds those without a loop over frames.
    keys = [repack_fields(side[["t", *"xywh", "class_id"]]) for side in (a, b)]
    first, second = (key.view(f"S{key.itemsize}") for key in keys)
    a, b = a[~np.isin(first, second)], b[~np.isin(second, first)]
    counts: Counter[str] = Counter()
    times = a["t"].copy(), b["t"].copy()
    for t in np.intersect1d(*times):
        here, there = (slice(*each.searchsorted([t, t + 1])) for each in times)
        counts.update(_pairs(a[here], b[there]))
    paired = counts.total()
    return {
        "added": len(b) - paired,
        "moved": counts["moved"],
        "reclassed": counts["reclassed"],
        "removed": len(a) - paired,
        "frames": (len(new.times) if new else 0) - (len(old.times) if old else 0),
    }


def _pairs(old: Rows, new: Rows) -> list[str]:
    """What became of the boxes of one instant that kept their track, or else overlap."""
    tracks = old["track_id"][:, None]
    fit = iou(corners(old), corners(new)) + ((tracks == new["track_id"]) & (tracks != NO_TRACK))
    found = []
    while fit.max() > 0:
        i, j = divmod(int(fit.argmax()), len(new))
        found.append("moved" if old["class_id"][i] == new["class_id"][j] else "reclassed")
        fit[i], fit[:, j] = 0, 0
    return found
