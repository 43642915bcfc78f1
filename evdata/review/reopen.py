"""`review reopen`. It needs no server."""

from typing import Any

from evdata.core.errors import NotFoundError, NotReadyError
from evdata.core.labels import Spans
from evdata.review.clips import label_set, place
from evdata.review.stages import ReviewReopen
from evdata.store.change import Change, Outcome
from evdata.store.dataset import Dataset
from evdata.store.recording import Recording
from evdata.store.reviews import as_spans, intersect, open_spans, standing

_END_OF_TIME_S = 1e9


def reopen(dataset: Dataset, options: ReviewReopen) -> Outcome:
    entries: dict[str, dict[str, Any]] = {}
    lines, reopened, is_open = [], [], False
    chosen = dataset.select(options.recording, options.where)
    for recording in chosen:
        try:
            name = label_set(recording, options.labels)
        except NotReadyError:
            if len(chosen) == 1:
                raise
            continue
        log, stream = recording.labels.review_log(name), recording.labels.own(name).stream
        asked = _asked(recording, stream, options)
        # Whole clips, because a person answers for a whole clip.
        clips = [r.span for r in standing(log) if len(intersect(as_spans([r.span]), asked))]
        spans = as_spans([*clips, *intersect(recording.labels.reviewed_spans(name), asked)])
        is_open |= bool(len(intersect(open_spans(log), asked)))
        if pairs := tuple((t0, t1) for t0, t1 in spans.tolist()):
            changed = log.model_copy(update={"reopened": (*log.reopened, pairs)})
            entries[recording.name] = {f"reviews/{name}": changed}
        for start, end in (place(recording, stream, pair) for pair in pairs):
            lines.append(f"{recording.name}: reopened {start:g} to {end:g} s")
            reopened.append({"recording": recording.name, "start_s": start, "end_s": end})
    if entries:
        lines.append("send it out with `evdata review push`")
        return Outcome("\n".join(lines), {"reopened": reopened}, Change(entries))
    if is_open:
        return Outcome("that is open already", {"reopened": []}, unchanged=True)
    raise NotFoundError(
        f"nothing in that stretch of {options.recording} is reviewed; check --start-s and --end-s, "
        "or first run `evdata review pull`"
    )


def _asked(recording: Recording, stream: str, options: ReviewReopen) -> Spans:
    start = recording.record.streams[stream].parts[0].t_first
    seconds = options.start_s or -_END_OF_TIME_S, options.end_s or _END_OF_TIME_S
    t0, t1 = (start + round(each * 1e6) for each in seconds)
    return as_spans([(t0, t1)] if t0 < t1 else [])
