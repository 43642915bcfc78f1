"""`predict avoid`: depth and a velocity command for each window, as it ends."""

import time
from contextlib import ExitStack
from functools import partial
from typing import Any

import cv2
import numpy as np

from evdata.core import progress
from evdata.core.events import Events
from evdata.core.words import counted
from evdata.simulate.forest.quadrotor import velocity_for
from evdata.store.change import Outcome
from evdata.tasks.avoid.pictures import answer_picture
from evdata.tasks.avoid.pilot import Answer, Pilot, open_policy, require_steering
from evdata.tasks.avoid.stages import PredictAvoid
from evdata.tasks.feed import opened
from evdata.tasks.overlay import OverlayVideo, require_new

_FIELDS = "t", "vx", "vy", "ahead_m"
_DEPTH_SCALE = 0.001
_SHOW_EVERY = 6
_AHEAD = 0.4, 0.6
"""The rows and columns that count as straight ahead, as shares of the picture."""


def predict(options: PredictAvoid) -> Outcome:
    pilot = Pilot(policy := require_steering(open_policy(options.weights)))
    commands: list[dict[str, Any]] = []
    seconds = []
    for path in filter(None, (options.commands, options.depth)):
        require_new(path)
    with ExitStack() as stack:
        feed = stack.enter_context(opened(options))
        is_live = feed.recording is None
        video = stack.enter_context(OverlayVideo(options.video, is_live))
        show = stack.enter_context(progress.listener.get().status()) if is_live else None
        files = _Files(options, stack)
        # Loading the kernels and the network's first run would otherwise cost a device windows.
        Pilot(policy)(Events([0], [0], [0], [1], next(iter(feed.cameras.values()))))
        for window in feed.windows(pilot.window_us):
            started = time.perf_counter()
            answer = pilot(window.events)
            seconds.append(time.perf_counter() - started)
            commands.append(command := _command(window.t1, answer, options.speed))
            files.add(command, answer)
            video.add(window.t1, partial(answer_picture, answer))
            if show and len(commands) % _SHOW_EVERY == 1:
                show(["ahead {vx:.2f} m/s, left {vy:+.2f} m/s".format(**command)], [])
    median, slow = (1000 * np.percentile(seconds or [0], [50, 99])).round(2).tolist()
    summary = f"{counted(len(commands), 'command')}, at {median:.1f} ms each"
    summary += f"; {counted(feed.skipped, 'window')} dropped to keep up" * is_live
    summary += f", and {counted(feed.lost, 'event')} lost" * bool(feed.lost)
    wrote = [f"wrote {each}" for each in (options.commands, options.depth, options.video) if each]
    table = [] if wrote else [" ".join(_FIELDS), *(_row(c, " ") for c in commands)]
    facts = {"window_ms": {"median": median, "p99": slow}, "dropped_windows": feed.skipped}
    return Outcome(
        "\n".join([*table, summary, *wrote]),
        facts | {"lost_events": feed.lost, "commands": commands},
    )


class _Files:
    """Written as the windows come, so that another program can follow them."""

    def __init__(self, options: PredictAvoid, stack: ExitStack) -> None:
        self._folder, self._table = options.depth, None
        if options.commands:
            options.commands.parent.mkdir(parents=True, exist_ok=True)
            self._table = stack.enter_context(options.commands.open("x", buffering=1))
            print(",".join(_FIELDS), file=self._table)
        if self._folder:
            self._folder.mkdir(parents=True)
            (self._folder / "depth_scale.txt").write_text(f"{_DEPTH_SCALE}\n")

    def add(self, command: dict[str, Any], answer: Answer) -> None:
        if self._table:
            print(_row(command, ","), file=self._table)
        if self._folder:
            _, png = cv2.imencode(".png", np.rint(answer.depth / _DEPTH_SCALE).astype(np.uint16))
            (self._folder / f"{command['t']}us.png").write_bytes(png.tobytes())


def _command(t: int, answer: Answer, speed: float) -> dict[str, Any]:
    rows, columns = (slice(*(round(side * at) for at in _AHEAD)) for side in answer.depth.shape)
    values = *velocity_for(answer.steer, speed)[:2], answer.depth[rows, columns].min()
    return dict(zip(_FIELDS, [t, *(round(float(value), 3) for value in values)], strict=True))


def _row(command: dict[str, Any], separator: str) -> str:
    return separator.join(map(str, command.values()))
