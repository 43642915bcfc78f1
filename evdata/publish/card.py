"""The dataset card. All but its title, licence and citation comes from the data."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import yaml
from numpy.typing import ArrayLike

from evdata.core.boxes import Origin
from evdata.core.words import counted
from evdata.publish.about import About
from evdata.store.recording import Recording

_VALUES_LISTED = 8
_MARKUP = re.compile(r"[\\`*\[\]<>|&#]")

PLAIN_ZARR = """\
import csv, fsspec, numpy, zarr

url = "RELEASE"
with fsspec.open(f"{url}/parts.csv", "r") as file:
    row = next(row for row in csv.DictReader(file) if row["kind"] == "events")
part = zarr.open_group(f"{url}/{row['path']}", mode="r")
step, address = (part[n][:] @ 256 ** numpy.arange(part[n].shape[1]) for n in ("step", "address"))
bits = part.attrs["x_bits"]
t = part["chunk_t"][0] + step.cumsum()
x, p, y = address % 2**bits, address >> bits & 1, address >> bits + 1
"""


def card(about: About, tag: str, recordings: Sequence[Recording]) -> str:
    header = {
        "pretty_name": about.title,
        "license": about.license.lower() or "unknown",
        "tags": ["event-camera", "robotics", "zarr", "evdata"],
        "viewer": False,
    }
    left_out = f" It leaves out: {_text(', '.join(about.without))}." if about.without else ""
    cited = citation(about, tag)
    fence = "`" * max(3, 1 + max(map(len, re.findall("`*", cited))))
    sections = {
        "Recordings": _splits(recordings),
        "Sensors": _sensors(recordings),
        "Settings and conditions": _settings(recordings),
        "Calibration": _calibration(recordings),
        "Labels": _labels(recordings),
        "Use": (
            "`RELEASE` is this dataset's folder or address.\n\n"
            f'    evdata copy "RELEASE@{tag}" local-copy\n\n'
            "Each row of `parts.csv` is a Zarr v3 group, which needs no evdata:\n\n"
            f"```python\n{PLAIN_ZARR}```\n\n"
            "Times are microseconds. Boxes are top-left `x, y, w, h` in the raw image. "
            "`sha256sum -c SHA256SUMS` checks a download."
        ),
        "Licence": _text(about.license) or "None is stated, so ask the makers before using it.",
        "Citation": f"{fence}bibtex\n{cited}\n{fence}",
    }
    blocks = [
        f"---\n{yaml.safe_dump(header, sort_keys=False, allow_unicode=True)}---",
        f"# {_text(about.title)}",
        _text(description(about, recordings)),
        f"This is release {_text(tag)}, of {about.date}.{left_out}",
        *(f"## {title}\n\n{body}" for title, body in sections.items() if body),
    ]
    return "\n\n".join(blocks) + "\n"


def description(about: About, recordings: Sequence[Recording]) -> str:
    kinds = dict.fromkeys(s.kind for r in recordings for s in r.record.streams.values())
    held = counted(len(recordings), "recording")
    made = f"{held} of {', '.join(kinds)}, {_duration(recordings)} in all."
    if simulated := sum("simulated" in recording.meta for recording in recordings):
        made += f" There is simulated data in {counted(simulated, 'recording')}."
    return f"{about.description} {made}".strip()


def citation(about: About, tag: str) -> str:
    fields = {
        "title": about.title,
        "author": " and ".join(about.creators),
        "year": about.date[:4],
        "note": f"Release {tag}",
    }
    plain = {
        key: re.sub(r"([&%$#_])", r"\\\1", re.sub(r"[\\{}]", "", v)) for key, v in fields.items()
    }
    lines = "".join(f"  {key} = {{{value}}},\n" for key, value in plain.items() if value)
    name = re.sub("[^a-z0-9]", "", about.title.lower())
    return about.citation or f"@misc{{{name}{about.date[:4]},\n{lines}}}"


def _splits(recordings: Sequence[Recording]) -> str:
    groups = defaultdict(list)
    for each in recordings:
        groups["calibration" if each.is_calibration_take else each.split or "none"].append(each)
    rows = [(name, len(group), _duration(group)) for name, group in sorted(groups.items())]
    return _table(("Split", "Recordings", "Duration"), rows)


def _sensors(recordings: Sequence[Recording]) -> str:
    groups = defaultdict(list)
    for recording in recordings:
        for name, stream in recording.record.streams.items():
            groups[name, stream.kind, stream.size].append((stream, recording.clock(name)))
    rows = []
    for (name, kind, size), members in groups.items():
        streams, clocks = zip(*members, strict=True)
        count = sum(stream.count for stream in streams)
        seconds = sum(s.parts[-1].t_last - s.parts[0].t_first for s in streams) / 1e6
        clock = _some(clock.method for clock in clocks)
        if worst := max(clock.uncertainty_us or 0 for clock in clocks):
            clock += f", to within {worst:,.0f} us (1 sigma)"
        rate = f"{(count - len(streams)) / seconds:,.1f}" if seconds else ""
        formats = _some(stream.source.format for stream in streams if stream.source)
        stored = f"{sum(part.bytes for stream in streams for part in stream.parts) / 1e6:,.1f}"
        rows.append(
            (name, kind, "x".join(map(str, size or ())), count, rate, stored, formats, clock)
        )
    header = "Stream", "Kind", "Size", "Samples", "Per second", "MB", "Read from", "Clock"
    return _table(header, rows)


def _settings(recordings: Sequence[Recording]) -> str:
    values = defaultdict(list)
    for recording in recordings:
        for key, value in recording.meta.items():
            values[key].append(value)
        take = recording.record.take
        for name, device in take.devices.items() if take else ():
            for key, setting in {"model": device.model, **device.settings}.items():
                values[f"{name} {key}"].append(str(setting))
    return _table(("Key", "Values"), [(key, _some(each)) for key, each in sorted(values.items())])


def _calibration(recordings: Sequence[Recording]) -> str:
    counts = Counter(
        (recording.record.rig, name, camera.model, "{:.1f}, {:.1f}".format(*camera.focal))
        for recording in recordings
        if (rig := recording.known_rig)
        for name, camera in rig.cameras.items()
    )
    rows = [(*camera, count) for camera, count in counts.items()]
    return _table(("Rig", "Camera", "Lens model", "Focal length (px)", "Recordings"), rows)


def _labels(recordings: Sequence[Recording]) -> str:
    names = dict.fromkeys(name for recording in recordings for name in recording.labels)
    rows = [_label_row(name, [r for r in recordings if name in r.labels]) for name in names]
    header = "Set", "Boxes by class", "By origin", "Made by", "Time reviewed by people"
    return "\n\n".join(filter(None, [_table(header, rows), _tracks(recordings)]))


def _label_row(name: str, recordings: Sequence[Recording]) -> tuple[str, ...]:
    classes, origins, makers = Counter[str](), Counter[str](), []
    labelled_us = reviewed_us = 0
    for recording in recordings:
        labels = recording.labels.own(name)
        classes += _tally(labels.boxes["class_id"], labels.classes.__getitem__)
        origins += _tally(labels.boxes["origin"], lambda number: Origin(number).name.lower())
        labelled_us += int(np.diff(labels.spans).sum())
        reviewed_us += int(np.diff(recording.labels.reviewed_spans(name)).sum())
        if made := recording.record.provenance.get(f"labels/{name}"):
            makers.append(f"{made.stage} {made.options.get('detector', '')}".strip())
    reviewed = f"{reviewed_us / max(labelled_us, 1):.0%}"
    return name, _listed(classes), _listed(origins), _some(makers), reviewed


def _tally(numbers: ArrayLike, name_of: Callable[[int], str]) -> Counter[str]:
    found, counts = np.unique(numbers, return_counts=True)
    return Counter(dict(zip(map(name_of, found.tolist()), counts.tolist(), strict=True)))


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {what}" for what, count in counts.most_common())


def _tracks(recordings: Sequence[Recording]) -> str:
    counts, stages = Counter[str](), defaultdict(list)
    for record in (recording.record for recording in recordings):
        for name, layer in record.tracks.items():
            counts[name] += layer.part.count
            if made := record.provenance.get(f"tracks/{name}"):
                stages[name].append(made.stage)
    rows = [(name, count, _some(stages[name])) for name, count in counts.items()]
    return _table(("3D tracks", "States", "Made by"), rows)


def _duration(recordings: Sequence[Recording]) -> str:
    firsts = (r.record.streams[r.reference].parts for r in recordings)
    seconds = sum(parts[-1].t_last - parts[0].t_first for parts in firsts) / 1e6
    return f"{seconds / 3600:,.1f} h" if seconds > 3600 else f"{seconds:,.1f} s"


def _some(values: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(values))
    more = len(distinct) - _VALUES_LISTED
    return ", ".join(distinct[:_VALUES_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def _table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    cells = [[f"{v:,}" if isinstance(v, int) else _text(v) for v in row] for row in rows]
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *cells)]
    return "\n".join(lines) if rows else ""


def _text(value: str) -> str:
    """Users' words stay words in Markdown."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(value.split()))
