"""What a check reports."""

import re
import shlex
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from evdata.core.labels import Spans
from evdata.core.model import Model
from evdata.quality.stages import Kind
from evdata.store.dataset import Dataset
from evdata.store.recording import Recording

_MAX_SPANS = 10
_MIN_KEPT_SHARE = 0.2


class Finding(Model):
    kind: Kind
    recording: str
    stream: str
    t0: int
    t1: int
    """The half-open span, in microseconds on the recording's clock."""
    start_s: float
    end_s: float
    """The same span, in seconds from the start."""
    message: str
    fix: str

    def repeats(self, other: "Finding") -> bool:
        """Whether both tell of one fault. Lost data shows as a gap."""
        is_alike = self.kind == other.kind or {self.kind, other.kind} == {"gap", "drop"}
        return is_alike and self.t0 < other.t1 and other.t0 < self.t1

    def __str__(self) -> str:
        span = f"{self.start_s:.3f} to {self.end_s:.3f} s"
        return f"{self.kind}, {self.stream}, {span}: {self.message}"


def found(
    kind: Kind,
    recording: Recording,
    stream: str,
    message: str,
    fix: str,
    span: tuple[int, int] | None = None,
) -> Finding:
    """By default it concerns the whole stream."""
    t0, t1 = map(int, span or recording[stream].span)
    start = start_of(recording, stream)
    return Finding(
        kind=kind,
        recording=recording.name,
        stream=stream,
        t0=t0,
        t1=t1,
        start_s=(t0 - start) / 1e6,
        end_s=(t1 - start) / 1e6,
        message=message,
        fix=fix,
    )


def cut_out(
    kind: Kind, recording: Recording, name: str, message: str, span: tuple[int, int]
) -> Finding:
    """A fault in a stretch of data. Its fix keeps the longer side, if that is worth keeping."""
    start, (first, stop) = start_of(recording, name), recording[name].span
    if max(span[0] - first, stop - span[1]) < _MIN_KEPT_SHARE * (stop - first):
        fix = accepting(kind, recording, "or record it again")
        return found(kind, recording, name, message, fix, span)
    if span[0] - first >= stop - span[1]:
        keep = "--end", f"{(span[0] - start) / 1e6:.6f}"
    else:
        keep = "--start", f"{(span[1] - start) / 1e6:.6f}"
    return found(kind, recording, name, message, command("trim", recording, *keep), span)


def start_of(recording: Recording, stream: str) -> int:
    """The recording's start. A stream that is not on its clock has only its own."""
    if recording.clock(stream).method != "unsynced":
        stream = recording.reference
    return recording[stream].span[0]


def command(stage: str, recording: Recording, *words: object) -> str:
    """A line that can be pasted into a shell."""
    arguments = recording.dataset.location, recording.name, *words
    return f"evdata {stage} {shlex.join(map(str, arguments))}"


def accepting(kind: Kind, recording: Recording, remark: str) -> str:
    """For a fault that no stage can mend."""
    return f"{command('check', recording, '--allow', kind)}  # {remark}"


def without_location(dataset: Dataset, fix: str) -> str:
    """For a page that others will see, which must not tell where the data lies."""
    location = re.escape(shlex.quote(dataset.location))
    return re.sub(rf"(evdata (?:[a-z]+ ){{1,2}}?){location}(?= )", r"\1DATASET", fix)


def runs(marked: NDArray[np.bool_]) -> Spans:
    """The half-open ranges of positions that are marked."""
    return np.flatnonzero(np.diff(np.r_[False, marked, False])).reshape(-1, 2)


def few(spans: Spans, most: int = _MAX_SPANS) -> Iterator[tuple[tuple[int, int], Spans]]:
    """Spans in groups, joined where they are closest, so that no fault fills a page."""
    if len(spans):
        pauses = spans[1:, 0] - spans[:-1, 1]
        for group in np.split(spans, np.sort(np.argsort(-pauses)[: most - 1]) + 1):
            yield (int(group[0, 0]), int(group[-1, 1])), group
