"""A dataset's side of a Label Studio: a project for each reviewer, and one that holds the videos.

The server is the only record of what was sent, so an interrupted push leaves nothing to repair.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from evdata.formats.labels.documents import parse
from evdata.review import keyframes, page
from evdata.review.clips import Clip
from evdata.review.connection import dataset_id
from evdata.review.server import OWNER
from evdata.review.studio import Studio
from evdata.store.dataset import Dataset

ANYONE = ""
_MODEL = "evdata"
_TITLE_LENGTH = 50


class Answer(NamedTuple):
    author: str
    time: str
    result: Any
    link: str


class Task(NamedTuple):
    id: int
    reviewer: str
    answers: list[Answer]
    is_skipped: bool
    is_touched: bool


@dataclass
class SentClip:
    clip: Clip
    tasks: list[Task] = field(default_factory=list)

    @property
    def answers(self) -> list[Answer]:
        """Each author's latest, in the order in which they were given."""
        given = sorted((a for task in self.tasks for a in task.answers), key=lambda a: a.time)
        return sorted({answer.author: answer for answer in given}.values(), key=lambda a: a.time)


class Board:
    def __init__(self, studio: Studio, dataset: Dataset) -> None:
        self.studio, self._name = studio, PurePosixPath(dataset.location).name
        self._mark = f"evdata {dataset_id(dataset)}"
        self._projects: dict[str, Any] = {}
        self._videos = None
        for project in studio.projects():
            description = project.description or ""
            if found := re.search(rf"\[{self._mark}(?: for ([^]]+))?]", description):
                self._projects.setdefault(found[1] or ANYONE, project)
            elif f"[{self._mark} videos]" in description:
                self._videos = self._videos or project

    @property
    def links(self) -> dict[str, str]:
        """By reviewer. Each opens the next clip of their queue."""
        return {name: f"{self._page(p.id)}?labeling=1" for name, p in self._projects.items()}

    def sent(self) -> list[SentClip]:
        clips: dict[str, SentClip] = {}
        for reviewer, project in self._projects.items():
            for task in self.studio.tasks(project.id):
                if "evdata" in (task.get("meta") or {}):
                    link = f"{self._page(project.id)}?task={task['id']}"
                    clip = parse(link, Clip, task["meta"]["evdata"])
                    entry = clips.setdefault(clip.key, SentClip(clip))
                    entry.tasks.append(self._task(task, reviewer, link))
        return list(clips.values())

    def send(self, clip: Clip, reviewer: str, data: dict[str, Any]) -> None:
        prediction = {"model_version": _MODEL, "result": keyframes.regions(clip)}
        task = {"data": data, "meta": {"evdata": clip.model_dump(mode="json")}}
        project = self._project(reviewer, clip.classes)
        self.studio.add_task(project, task | {"predictions": [prediction]})

    def video_project(self) -> int:
        """Label Studio takes uploads only into a project whose page has a single video."""
        self._videos = self._videos or self.studio.create_project(
            title=self._title("videos"),
            description=f"Holds the clips' videos: do not delete. [{self._mark} videos]",
            label_config='<View><Video name="video" value="$video"/></View>',
        )
        return self._videos.id

    def _project(self, reviewer: str, classes: Sequence[str]) -> int:
        if project := self._projects.get(reviewer):
            known = page.classes_in(project.label_config)
            if new := [name for name in classes if name not in known]:
                self._projects[reviewer] = self.studio.configure(
                    project.id, page.config(known + new)
                )
            return project.id
        self._projects[reviewer] = self.studio.create_project(
            title=self._title(reviewer or "review"),
            description=f"Boxes to check. [{self._mark}{reviewer and f' for {reviewer}'}]",
            label_config=page.config(classes),
            expert_instruction=page.INSTRUCTIONS,
            model_version=_MODEL,
            show_collab_predictions=True,
            enable_empty_annotation=True,
        )
        return self._projects[reviewer].id

    def _task(self, task: dict[str, Any], reviewer: str, link: str) -> Task:
        annotations = task["annotations"]
        answers = [
            Answer(self._author(each, reviewer), each["updated_at"], each["result"], link)
            for each in annotations
            if not each["was_cancelled"]
        ]
        is_touched = bool(annotations or task["drafts"])
        return Task(task["id"], reviewer, answers, bool(annotations) and not answers, is_touched)

    def _author(self, annotation: dict[str, Any], reviewer: str) -> str:
        """Whoever saved it last. On the shared account, only the queue says who that was."""
        user = annotation.get("updated_by") or annotation["completed_by"]
        email = user["email"] if isinstance(user, dict) else self.studio.emails.get(user)
        return reviewer if email == OWNER and reviewer else email or f"user {user}"

    def _title(self, purpose: str) -> str:
        return f"{self._name[: _TITLE_LENGTH // 2]}: {purpose}"[:_TITLE_LENGTH]

    def _page(self, project: int) -> str:
        return f"{self.studio.link}/projects/{project}/data"
