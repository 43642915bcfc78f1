"""The check stage: each recording on its own, and then all of them together."""

from collections import Counter
from typing import Any

from evdata.core.words import counted
from evdata.quality import across, cameras, labels, sensors, takes
from evdata.quality.findings import Finding
from evdata.quality.stages import Check
from evdata.quality.survey import Survey
from evdata.store.change import Outcome
from evdata.store.dataset import Dataset
from evdata.store.recording import Recording


def check(recording: Recording, options: Check) -> Outcome:
    surveys = surveyed(recording)
    findings = [finding.model_dump() for finding in examine(recording, surveys)]
    return Outcome("", {"findings": findings, "marks": marks_of(surveys)})


def marks_of(surveys: dict[str, Survey]) -> dict[str, list[tuple[int, int]]]:
    return {name: survey.marks for name, survey in surveys.items()}


def surveyed(recording: Recording) -> dict[str, Survey]:
    return {name: Survey(recording[name]) for name in recording.names("events")}


def examine(recording: Recording, surveys: dict[str, Survey] | None) -> list[Finding]:
    """Without surveys, only what can be told without reading events or pictures."""
    findings: list[Finding] = []
    for name, stream in recording.record.streams.items():
        noted, seen = list(takes.noted(recording, name)), list(sensors.drops(recording, name))
        if surveys and name in surveys:
            seen += sensors.of_events(recording, name, surveys[name])
        findings += [*noted, *(each for each in seen if not any(map(each.repeats, noted)))]
        if stream.size:
            known = list(cameras.of_records(recording, name))
            findings += known or (cameras.of_pictures(recording, name) if surveys else ())
    for name in recording.labels:
        stale = list(labels.staleness(recording, name))
        findings += stale or (labels.empty_boxes(recording, name) if surveys else ())
    return [*findings, *labels.stale_tracks(recording)]


def together(dataset: Dataset, names: list[str], marks: across.Marks) -> list[Finding]:
    """The named recordings are judged against the whole dataset."""
    findings = [*across.repeats(dataset, marks), *across.balance(list(dataset.values()))]
    chosen = set(names)
    return [finding for finding in findings if finding.recording in chosen]


def verdict(
    dataset: Dataset, options: Check, checked: dict[str, dict[str, Any]]
) -> tuple[Outcome, str | None]:
    findings = {n: [Finding(**f) for f in each.get("findings", ())] for n, each in checked.items()}
    marks = {name: each.get("marks", {}) for name, each in checked.items()}
    for finding in together(dataset, list(checked), marks):
        findings[finding.recording].append(finding)
    lines, recordings, kinds = [], {}, Counter[str]()
    for name, each in findings.items():
        kept = [finding for finding in each if finding.kind not in options.allow]
        kinds.update(finding.kind for finding in kept)
        error = checked[name].get("error")
        word = "unreadable" if error else "faulty" if kept else "ok"
        recordings[name] = {"verdict": word, "findings": [f.model_dump() for f in kept]}
        line = f"{name}: {word}"
        if error:
            recordings[name]["error"] = error
            line += f": {error}"
        if allowed := len(each) - len(kept):
            line += f" ({allowed} allowed)"
        lines.append(line)
        lines += [f"  {finding}\n    fix: {finding.fix}" for finding in kept]
    verdicts = Counter(each["verdict"] for each in recordings.values())
    if len(recordings) > 1:
        lines.append(", ".join(f"{count} {word}" for word, count in verdicts.items()))
    outcome = Outcome("\n".join(lines), {"recordings": recordings})
    if not (failed := len(recordings) - verdicts["ok"]):
        return outcome, None
    causes = ", ".join([*kinds, "unreadable"] if verdicts["unreadable"] else kinds)
    way_out = "apply the fixes, or accept a kind with --allow" if kinds else "run `evdata verify`"
    share = f"{failed} of {counted(len(recordings), 'recording')}"
    return outcome, f"{share} failed the check ({causes}); {way_out}"
