"""What `pull` and `status` both report: disagreements, unusable answers and the estimate."""

from typing import Any

from evdata.review.agreement import HIT_IOU, Share, share
from evdata.review.verdicts import Disagreement, Verdicts
from evdata.store.recording import Recording
from evdata.store.records import Tally
from evdata.store.reviews import standing


def findings(judged: list[Verdicts]) -> tuple[list[str], dict[str, Any]]:
    disagreements = [found for each in judged for found in each.disagreements]
    problems = [problem for each in judged for problem in each.problems]
    lines = [*map(_disagreement_line, disagreements)]
    if disagreements:
        lines.append("settle them with `evdata review pull --prefer AUTHOR` or `review reopen`")
    lines += [f"not taken, from {problem}" for problem in problems]
    if outdated := sum(each.counts["outdated"] for each in judged):
        lines.append(f"left out {outdated} answers to clips that were reopened or removed since")
    quality = {}
    for name in sorted({each.name for each in judged}):
        if tallies := [t for each in judged if each.name == name for t in _tallies(each)]:
            hits = [t.hits for t in tallies]
            precision = share(hits, [t.shown for t in tallies])
            recall = share(hits, [t.true for t in tallies])
            quality[name] = {"clips": len(tallies), "precision": precision, "recall": recall}
            lines.append(
                f"unreviewed {name}, from {len(tallies)} random clips at IoU {HIT_IOU}: "
                f"precision {_share_text(precision)}, recall {_share_text(recall)}"
            )
    return lines, {"disagreements": disagreements, "problems": problems, "quality": quality}


def sampled_content(recording: Recording, name: str) -> str:
    """A sample speaks only for the labels that it was drawn from."""
    layer = recording.record.labels.get(name)
    return layer.content if layer else ""


def _tallies(verdicts: Verdicts) -> list[Tally]:
    content = sampled_content(verdicts.recording, verdicts.name)
    accepted = (review for review in standing(verdicts.log) if review.state == "accepted")
    return [r.sample for r in accepted if r.sample and r.sample.labels == content]


def _disagreement_line(found: Disagreement) -> str:
    return (
        "disagreement in {recording}, {start_s:g} to {end_s:g} s: kept {kept}, not {who}; "
        "see {where}"
    ).format(who=", ".join(found["others"]), where=" ".join(found["links"]), **found)


def _share_text(found: Share | None) -> str:
    return "{value:.2f} (95%: {low:.2f} to {high:.2f})".format(**found) if found else "unknown"
