"""The files at the top of a release, which describe its newest version."""

import csv
import hashlib
import io
import json
from collections.abc import Iterator, Sequence
from typing import Any

from evdata.publish.about import About
from evdata.publish.card import card, citation, description
from evdata.store.recording import Recording
from evdata.store.records import parts_of

_COLUMNS = {
    "recording": ("Text", "The recording's name."),
    "split": ("Text", "train, val, test or none; joined by + for a recording split in time."),
    "name": ("Text", "The stream or label set."),
    "kind": (
        "Text",
        "The stream's kind; labels; 3D tracks; or edits, which replace labels in their spans.",
    ),
    "path": ("Text", "The Zarr v3 group, from the top of the release."),
    "count": ("Integer", "Its events, frames, rows or boxes."),
    "t_first": ("Integer", "Its first time, in microseconds on the device's clock."),
    "t_last": ("Integer", "Its last time."),
    "offset_us": (
        "Integer",
        "Recording time is t + offset_us + drift_ppm * (t - anchor_us) / 1e6.",
    ),
    "drift_ppm": ("Float", "See offset_us."),
    "anchor_us": ("Integer", "See offset_us."),
}
_CROISSANT_TERMS = (
    *("citeAs", "column", "equivalentProperty", "extract", "field", "fileObject", "fileProperty"),
    *("fileSet", "format", "includes", "isLiveDataset", "jsonPath", "key", "md5", "parentField"),
    *("path", "recordSet", "references", "regex", "repeated", "replace", "samplingRate"),
    *("separator", "source", "subField", "transform"),
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    **{term: f"cr:{term}" for term in _CROISSANT_TERMS},
}


def documents(about: About, tag: str, recordings: Sequence[Recording]) -> dict[str, str]:
    table = io.StringIO()
    csv.writer(table, lineterminator="\n").writerows([_COLUMNS, *_rows(recordings)])
    texts = {"parts.csv": table.getvalue(), "README.md": card(about, tag, recordings)}
    croissant = _croissant(about, tag, recordings, _sha256(texts["parts.csv"]))
    texts["croissant.json"] = json.dumps(croissant, indent=2) + "\n"
    sums = {name: _sha256(text) for name, text in texts.items()}
    for part in parts_of([recording.record for recording in recordings]):
        sums |= {f"{part.path}/{name}": sha256 for name, sha256 in part.files.items()}
    return texts | {"SHA256SUMS": "".join(f"{sha256}  {key}\n" for key, sha256 in sums.items())}


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _rows(recordings: Sequence[Recording]) -> Iterator[list[Any]]:
    for recording in recordings:
        record = recording.record
        holders: list[Any] = [(n, s.kind, n, s.parts) for n, s in record.streams.items()]
        for kind in ("labels", "edits", "tracks"):
            for name, layer in getattr(record, kind).items():
                holders.append((name, kind, layer.stream, [*parts_of(layer)][::-1]))
        for name, kind, stream, parts in holders:
            clock = recording.clock(stream)
            for part in parts:
                yield [
                    *(recording.name, recording.split or "none", name, kind, part.path),
                    *(part.count, part.t_first, part.t_last),
                    *(clock.offset_us, clock.drift_ppm, clock.anchor_us),
                ]


def _croissant(
    about: About, tag: str, recordings: Sequence[Recording], sha256: str
) -> dict[str, Any]:
    fields = [
        {
            "@type": "cr:Field",
            "@id": f"parts/{column}",
            "name": column,
            "description": meaning,
            "dataType": f"sc:{kind}",
            "source": {"fileObject": {"@id": "parts.csv"}, "extract": {"column": column}},
        }
        for column, (kind, meaning) in _COLUMNS.items()
    ]
    table = {"@type": "cr:FileObject", "@id": "parts.csv", "name": "parts.csv"}
    table |= {"contentUrl": "parts.csv", "encodingFormat": "text/csv", "sha256": sha256}
    arrays = {"@type": "cr:FileSet", "@id": "arrays", "name": "arrays"}
    arrays |= {"includes": "recordings/**", "encodingFormat": "application/vnd.zarr"}
    document = {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": about.title,
        "description": description(about, recordings),
        "version": tag,
        "datePublished": about.date,
        "license": about.license,
        "creator": [{"@type": "sc:Person", "name": name} for name in about.creators],
        "citeAs": citation(about, tag),
        "distribution": [table, arrays],
        "recordSet": [{"@type": "cr:RecordSet", "@id": "parts", "name": "parts", "field": fields}],
    }
    return {key: value for key, value in document.items() if value}
