"""A recording's label sets: stored in their stream's own time, read on the recording's clock."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from evdata.core.boxes import BOX, make_boxes
from evdata.core.errors import FormatError, not_found
from evdata.core.labels import Labels, Spans, merge_spans, spans_around
from evdata.core.model import check_name, digest
from evdata.core.samples import Rows, Times
from evdata.store.change import Change
from evdata.store.parts import PartReader
from evdata.store.records import LabelLayer, ReviewLog
from evdata.store.reviews import restricted, reviewed_spans

if TYPE_CHECKING:
    from evdata.store.recording import Recording

REVIEWED = "reviewed"
UNNAMED_CLASS = "object"
_MAX_UNNAMED_CLASSES = 10_000
_ALWAYS_REWRITTEN = 256


class LabelSets(Mapping[str, Labels]):
    """Label sets by name, with people's edits laid over what was computed.

    Once part of the event camera's labels is reviewed, `"reviewed"` gives just that part, as
    `"reviewed.right"` does of the set `right`. They are views, so iterating leaves them out.
    """

    def __init__(self, recording: "Recording") -> None:
        self._recording = recording
        self._layers: dict[str, Labels] = {}

    def __getitem__(self, name: str) -> Labels:
        labels = self.own(name)
        return _retimed(labels, self._recording.clock(labels.stream).to_recording)

    def __contains__(self, name: object) -> bool:
        return name in list(self) or (isinstance(name, str) and self.source(name) != name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._recording.record.labels | self._recording.record.edits)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def own(self, name: str) -> Labels:
        """A set in its stream's own time."""
        if (source := self.source(name)) != name:
            return restricted(self.own(source), self.reviewed_spans(source))
        record = self._recording.record
        layers = [
            self.read_layer(kind[name]) for kind in (record.labels, record.edits) if name in kind
        ]
        if not layers:
            raise not_found("label set", name, self, self._recording.name)
        return layers[0].overlaid(layers[1]) if len(layers) == 2 else layers[0]

    def source(self, name: str) -> str:
        """The name of the stored set that a name reads from."""
        if name == REVIEWED:
            return self._reviewed_set() or name
        source = name.removeprefix(f"{REVIEWED}.")
        is_view = source != name and name not in list(self) and len(self.reviewed_spans(source))
        return source if is_view else name

    def is_from_event_model(self, name: str) -> bool:
        record = self._recording.record
        made = record.provenance.get(f"labels/{name}")
        is_detected = made is not None and made.stage in ("label detect", "predict drone")
        return is_detected and record.streams[record.labels[name].stream].kind == "events"

    def own_edits(self, name: str) -> Labels | None:
        """Only what people wrote, in the stream's own time."""
        layer = self._recording.record.edits.get(name)
        return self.read_layer(layer) if layer else None

    def review_log(self, name: str) -> ReviewLog:
        return self._recording.record.reviews.get(name) or ReviewLog()

    def reviewed_spans(self, name: str) -> Spans:
        """The stretches of a set that people vouch for, in the stream's own time."""
        return reviewed_spans(self.review_log(name), self.own_edits(name))

    def fingerprint(self, name: str) -> str:
        """A digest of what a set holds."""
        if (source := self.source(name)) != name:
            return digest([self.fingerprint(source), self.reviewed_spans(source).tolist()])
        record = self._recording.record
        layers = record.labels.get(name), record.edits.get(name)
        return digest([layer and layer.content for layer in layers])

    def stale(self, name: str, _visited: tuple[str, ...] = ()) -> list[str]:
        """What has changed, directly or further back, since a set was computed."""
        key = f"labels/{name}"
        # Edits outdate the 3D tracks that were made along with a set, but not the set itself.
        changed = [k for k in self._recording.changed_inputs(key) if not k.startswith("edits/")]
        made = self._recording.record.provenance.get(key)
        for section, _, source in (k.partition("/") for k in (made.inputs if made else ())):
            if section == "labels" and source not in _visited:
                changed += self.stale(source, (*_visited, name))
        return changed

    def store(self, name: str, labels: Labels) -> LabelLayer:
        """Write labels that are on the recording's clock as a part."""
        return self.store_own(name, _retimed(labels, lambda t: self._own_times(labels.stream, t)))

    def store_own(self, name: str, own: Labels) -> LabelLayer:
        """Write labels that are in their stream's own time as a part."""
        recording = self._recording
        if name == REVIEWED:
            raise FormatError(f"{name!r} stands for what people have reviewed; choose another name")
        for layers in (recording.record.labels, recording.record.edits):
            if name in layers and layers[name].stream != own.stream:
                raise FormatError(f"the label set {name!r} is on {layers[name].stream}; rename one")
        part = recording.dataset.new_part(recording.name, f"labels.{check_name('label set', name)}")
        part.write_columns(own.boxes)
        part.write("times", own.times)
        part.write("spans", own.spans)
        first, last = own.times[[0, -1]].tolist() if len(own.times) else (0, 0)
        sealed = part.seal(len(own.boxes), first, last, kind="boxes")
        return LabelLayer(stream=own.stream, classes=own.classes, part=sealed)

    def edit(
        self,
        name: str,
        stream: str,
        boxes: Rows | Mapping[str, ArrayLike],
        classes: Sequence[str] | None,
        times: ArrayLike | None,
    ) -> Change:
        """See `Recording.write_labels`."""
        recording, current = self._recording, self.get(name)
        fields = boxes if isinstance(boxes, Mapping) else _fields(boxes)
        rows = make_boxes(**fields)
        classes = classes or (current.classes if current else class_names(rows))
        edits = Labels.of(stream, classes, rows, () if times is None else times)
        if stream in recording.names("frames"):
            strays = np.setdiff1d(edits.times, recording.frames(stream).times)
            if len(strays):
                raise FormatError(f"{stream} has no frame at {strays[0]} us; use its own `times`")
        if current is not None:
            # The set's own rhythm says how much time one edited instant stands for.
            grid = np.union1d(current.times, edits.times)
            if times is None:
                spans = merge_spans(np.concatenate([current.spans, edits.spans]))
                edits = replace(edits, times=grid, spans=spans)
            else:
                edits = replace(edits, spans=spans_around(edits.times, current.times))
        own = _retimed(edits, lambda t: self._own_times(stream, t))
        earlier = None if times is None else recording.record.edits.get(name)
        return Change({recording.name: {f"edits/{name}": self._stacked(name, own, earlier)}})

    def _stacked(self, name: str, own: Labels, under: LabelLayer | None) -> LabelLayer:
        """Only layers of about the new one's size are rewritten, so that few and small ones are."""
        while under and under.part.count <= max(2 * len(own.boxes), _ALWAYS_REWRITTEN):
            own, under = self._read_part(under).overlaid(own), under.under
        if under:
            own = own.with_classes(self.read_layer(under).overlaid(own).classes)
        return self.store_own(name, own).model_copy(update={"under": under})

    def _reviewed_set(self) -> str | None:
        """The first event camera's own set, or else another on events, that has reviewed spans."""
        edits, cameras = self._recording.record.edits, self._recording.names("events")
        names = (n for n in (*cameras, *edits) if n in edits and edits[n].stream in cameras)
        return next((name for name in names if len(self.reviewed_spans(name))), None)

    def _own_times(self, stream: str, t: Times) -> Times:
        clock = self._recording.clock(stream)
        own = clock.to_device(t)
        if clock.drift_ppm and stream in self._recording.names("frames"):
            # Drift can map two microseconds to one, so put frames' labels back on their frames.
            frames = self._recording.frames(stream)
            number = np.minimum(np.searchsorted(frames.times, t), len(frames) - 1)
            own = np.where(frames.times[number] == t, frames.own_times[number], own)
        return own

    def read_layer(self, layer: LabelLayer) -> Labels:
        labels = self._read_part(layer)
        return self.read_layer(layer.under).overlaid(labels) if layer.under else labels

    def _read_part(self, layer: LabelLayer) -> Labels:
        if layer.content not in self._layers:
            part = PartReader(self._recording.dataset.history.storage, layer.part)
            self._layers[layer.content] = Labels(
                layer.stream,
                layer.classes,
                part.columns(BOX),
                part["times"].rows(),
                part["spans"].rows(),
            )
        return self._layers[layer.content]


def class_names(boxes: Rows) -> list[str]:
    """Names for classes that nobody named."""
    count = min(int(boxes["class_id"].max(initial=0)) + 1, _MAX_UNNAMED_CLASSES)
    return [UNNAMED_CLASS, *(f"{UNNAMED_CLASS}-{number}" for number in range(2, count + 1))]


def _fields(boxes: Rows) -> dict[str, ArrayLike]:
    names = getattr(getattr(boxes, "dtype", None), "names", None)
    if not names:
        raise FormatError("boxes must have named fields; build them with evdata.make_boxes")
    return {name: boxes[name] for name in names}


def _retimed(labels: Labels, convert: Callable[[Times], Times]) -> Labels:
    boxes = labels.boxes.copy()
    boxes["t"] = convert(boxes["t"])
    return replace(labels, boxes=boxes, times=convert(labels.times), spans=convert(labels.spans))
