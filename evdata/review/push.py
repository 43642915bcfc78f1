"""`review push`. It commits nothing, and whatever it finds on the server it does not send again."""

import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from evdata.core import progress
from evdata.core.errors import EvdataError, NotFoundError, NotReadyError, one_line
from evdata.core.model import check_name, digest
from evdata.review import page
from evdata.review.board import ANYONE, Board, SentClip
from evdata.review.choosing import Candidate, candidates, choose, cut
from evdata.review.clips import Clip, default_set, place
from evdata.review.connection import connect, dataset_id
from evdata.review.findings import sampled_content
from evdata.review.home import lock
from evdata.review.stages import ReviewPush
from evdata.review.verdicts import by_label_set, is_current
from evdata.review.videos import companion_of, write_clip
from evdata.store.change import Outcome
from evdata.store.dataset import Dataset
from evdata.store.recording import Recording


def push(dataset: Dataset, options: ReviewPush) -> Outcome:
    reviewers = [check_name("reviewer", name) for name in options.reviewers] or [ANYONE]
    selected = dataset.select(options.recording, options.where)
    names = [r.name for r in selected if r.name == options.recording or not r.is_calibration_take]
    if not names:
        raise NotFoundError("review push found only calibration takes; name one to use it")
    with connect(dataset, options.url, options.token) as studio, lock(dataset_id(dataset)):
        board = Board(studio, dataset)
        out = _still_out(board, [dataset[name] for name in names])
        found, not_ready = _candidates(dataset, names, out, options)
        waiting, sampled = _waiting_and_sampled(dataset, out, options.labels)
        doubtful = options.clips - sum(
            each.clip.sampled is None and _is_due(each) for each in waiting
        )
        chosen = choose(found, doubtful, max(options.sample - sampled, 0), options.seed)
        new = [SentClip(clip) for clip in cut(dataset, chosen, options.tolerance_px)]
        jobs = _share_out([*waiting, *new], reviewers, options.copies)
        _send(board, dataset, jobs)
    links = {name or "anyone": link for name, link in board.links.items() if name in reviewers}
    facts = {
        "pushed": len(new),
        "sampled": sum(each.is_sampled for each in chosen),
        "tasks": sum(len(people) for _, people in jobs),
        "already_out": len(waiting),
        "not_sent": len(found) - len(new),
    }
    summary = (
        "sent {pushed} clips ({sampled} at random) as {tasks} tasks; "
        "{already_out} were out already, and {not_sent} less doubtful ones are not sent"
    )
    lines = [summary.format(**facts), *(f"{name}: {link}" for name, link in links.items())]
    lines += [f"{name}: not ready: {reason}" for name, reason in not_ready.items()]
    details = {"links": links, "not_ready": not_ready}
    return Outcome("\n".join(lines), facts | details, unchanged=not jobs)


def _still_out(board: Board, recordings: list[Recording]) -> list[SentClip]:
    """Tasks whose answers would no longer count are withdrawn, unless somebody has begun them."""
    out = []
    for recording, _, clips in by_label_set(recordings, board.sent()):
        for each in clips:
            if is_current(recording, each.clip):
                out.append(each)
                continue
            for task in each.tasks:
                if not task.is_touched:
                    board.studio.delete_task(task.id)
    return out


def _candidates(
    dataset: Dataset, names: list[str], out: list[SentClip], options: ReviewPush
) -> tuple[list[Candidate], dict[str, str]]:
    """Also why some recordings have none."""
    by_recording = defaultdict(list)
    for each in out:
        by_recording[each.clip.recording].append(each.clip)
    found, not_ready = [], {}
    for name in progress.track(names, "rank clips"):
        try:
            found += candidates(dataset[name], by_recording[name], options)
        except EvdataError as error:
            not_ready[name] = one_line(error)
    if len(not_ready) == len(names):
        raise NotReadyError(f"nothing to review; {names[0]}: {not_ready[names[0]]}")
    return found, not_ready


def _waiting_and_sampled(
    dataset: Dataset, out: list[SentClip], labels: str | None
) -> tuple[list[SentClip], int]:
    """The clips that are not pulled yet, and the size of the present labels' sample."""
    waiting, sampled = [], 0
    for recording, name, clips in by_label_set(dataset.values(), out):
        if name == (labels or default_set(recording)):
            pulled = {review.clip for review in recording.labels.review_log(name).reviews}
            waiting += [each for each in clips if each.clip.key not in pulled]
            content = sampled_content(recording, name)
            sampled += sum(each.clip.sampled == content for each in clips)
    return sorted(waiting, key=lambda each: each.tasks[0].id), sampled


def _is_due(clip: SentClip) -> bool:
    return not all(task.is_skipped for task in clip.tasks)


def _share_out(
    clips: list[SentClip], reviewers: list[str], copies: int
) -> list[tuple[Clip, list[str]]]:
    """Each missing copy goes to whoever has least to do. A skipped one goes to somebody else."""
    load = Counter(t.reviewer for c in clips for t in c.tasks if not (t.answers or t.is_skipped))
    jobs = []
    for each in clips:
        missing = max(copies - sum(not task.is_skipped for task in each.tasks), 0)
        free = [name for name in reviewers if all(task.reviewer != name for task in each.tasks)]
        if people := sorted(free, key=load.__getitem__)[:missing]:
            load.update(people)
            jobs.append((each.clip, people))
    return jobs


def _send(board: Board, dataset: Dataset, jobs: list[tuple[Clip, list[str]]]) -> None:
    if not jobs:
        return
    project = board.video_project()
    uploaded = board.studio.uploads(project)
    for clip, people in progress.track(jobs, "review push"):
        recording = dataset[clip.recording]
        start, end = place(recording, clip.stream, clip.span)
        data = {"title": f"{clip.recording}, {start:g} to {end:g} s", "doubt": clip.doubt}
        other = companion_of(recording, clip.stream)
        made_from = digest([clip.key, other, recording.clock(clip.stream), recording.clock(other)])
        for which in (page.VIDEO, page.COMPANION):
            name = f"{made_from}-{which}.mp4"
            if name not in uploaded:
                with tempfile.TemporaryDirectory() as folder:
                    write_clip(recording, clip, which, Path(folder, name))
                    uploaded[name] = board.studio.upload(project, Path(folder, name))
            data[which] = uploaded[name]
        for reviewer in people:
            board.send(clip, reviewer, data)
