"""A small recording whose frames are told apart by where a square is, and scripted reviewers."""

import copy
import re
import secrets

import httpx
import numpy as np

import evdata
from evdata import make_boxes, stages
from evdata.core.boxes import Origin
from evdata.core.labels import Labels
from evdata.store.change import Change
from tests.support import raw_file, square_frames, video_file

SIZE = (161, 121)
FRAMES = 30
SIDE = 16
OFFSET_US = 5_000_000
TIMES_MS = np.rint(66 + np.arange(FRAMES) * 1001 / 30).astype(int)


def left_edge(frame):
    return 10 + 4 * frame


def record(folder, codec="libx264", with_rgb=True):
    """The recording `take 1`: 29.97 fps from 66 ms, and events of odd size on another clock."""
    frame, y, x = (axis.ravel() for axis in np.mgrid[:FRAMES, :SIDE, : 2 * SIDE])
    t = OFFSET_US + TIMES_MS[frame] * 1000
    events = evdata.Events(t, left_edge(frame) + x // 2, 50 + y, np.ones_like(t), SIZE)
    files = [raw_file(folder / "my take.raw", events)]
    if with_rgb:
        pictures = square_frames([(left_edge(n), 50) for n in range(FRAMES)])
        files.append(video_file(folder / "my take.mkv", pictures, TIMES_MS, codec))
    dataset = folder / "my data"
    stages.ingest(dataset, "take 1", files)
    if with_rgb:
        stages.sync(dataset, offset_us=OFFSET_US)
    return dataset


def take(dataset):
    return evdata.open(dataset)["take 1"]


def auto_label(dataset, stream="events", seed=0, doubt=0.0, classes=("drone", "bird")):
    """Commit one jittery track as a stage would, and return its boxes."""
    recording = take(dataset)
    times = recording["rgb"].times if "rgb" in recording else OFFSET_US + TIMES_MS * 1000
    jitter = np.random.default_rng(seed).uniform(-0.2, 0.2, (4, FRAMES))
    boxes = make_boxes(
        t=times,
        x=left_edge(np.arange(FRAMES)) + jitter[0],
        y=50 + jitter[1],
        w=SIDE + jitter[2],
        h=SIDE + jitter[3],
        track_id=7,
        score=0.6,
        origin=Origin.TRANSFERRED,
        doubt=doubt,
    )
    layer = recording.labels.store(stream, Labels.of(stream, classes, boxes))
    recording.dataset.commit(Change({"take 1": {f"labels/{stream}": layer}}), "label")
    return boxes


def keyframe(frame, x, y, w, h, enabled=True, rotation=0):
    percent = np.array([x, y, w, h]) * 100 / (SIZE * 2)
    place = dict(zip(("x", "y", "width", "height"), percent.tolist(), strict=True))
    return place | {"frame": frame, "enabled": enabled, "rotation": rotation}


def drawn(*keyframes, label="drone"):
    value = {"sequence": list(keyframes)} | ({"labels": [label]} if label else {})
    names = {"from_name": "box", "to_name": "video", "type": "videorectangle"}
    return {"id": secrets.token_hex(5), **names, "value": value}


def shifted(result, down_px):
    result = copy.deepcopy(result)
    for key in result[0]["value"]["sequence"]:
        key["y"] += 100 * down_px / SIZE[1]
    return result


class Account:
    """Talks to Label Studio's own API, with none of evdata's code."""

    def __init__(self, url, token, email):
        self.url, self.token, self.email = url, token, email

    def call(self, method, path, **options):
        headers = {"Authorization": f"Token {self.token}"}
        address = f"{self.url}/api/{path}"
        answer = httpx.request(
            method, address, headers=headers, trust_env=False, timeout=120, **options
        )
        return answer.raise_for_status().json() if answer.status_code != 204 else None

    def tasks(self, link):
        query = {"project": re.search(r"/projects/(\d+)", link)[1], "fields": "all"}
        return sorted(self.call("GET", "tasks/", params=query)["tasks"], key=lambda t: t["id"])

    def submit(self, task, result=None, **fields):
        result = task["predictions"][0]["result"] if result is None else result
        document = {"result": result, **fields}
        return self.call("POST", f"tasks/{task['id']}/annotations/", json=document)

    def invite(self):
        email = f"{secrets.token_hex(4)}@example.com"
        invitation = self.call("GET", "invite")["invite_url"]
        with httpx.Client(base_url=self.url, trust_env=False, timeout=120) as browser:
            browser.get(invitation)
            form = {"email": email, "password": secrets.token_hex(12), "how_find_us": "Other"}
            browser.post(
                invitation, data=form | {"csrfmiddlewaretoken": browser.cookies["csrftoken"]}
            )
            return Account(self.url, browser.get("/api/current-user/token").json()["token"], email)
