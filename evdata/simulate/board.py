"""A calibration take, filmed by an event camera and a video camera with clocks of their own."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from evdata.core import progress
from evdata.core.clock import Clock
from evdata.core.errors import ConflictError, FormatError
from evdata.core.samples import Image
from evdata.core.threads import map_ahead
from evdata.formats.calibration.boards import Board
from evdata.formats.calibration.printable import BLINK_GREY, BLINK_HZ, standard_board
from evdata.formats.calibration.target_file import read_target
from evdata.formats.hints import Hints
from evdata.formats.prophesee.raw import write_raw
from evdata.formats.video import write_video
from evdata.ingest.files import store_files, summarise
from evdata.ingest.stages import NamedFile
from evdata.represent.brightness import colour
from evdata.simulate.board_scene import BoardView, Canvas, Waving, board_rig
from evdata.simulate.sensor import LogImage, simulate_events
from evdata.simulate.stages import SimulateBoard
from evdata.simulate.video import require_new
from evdata.store.change import Change, Outcome
from evdata.store.recording import Recording

FRAME_RATE_HZ = 30

_RENDER_STEP_US = 2500
_EXPOSURE_S = (-0.001, 0.001)
_GAMMA, _READ_NOISE = 2.2, 1.5


class BoardTake:
    def __init__(self, board: Board, options: SimulateBoard) -> None:
        self._options, random = options, np.random.default_rng(options.seed)
        self.rig = board_rig(options.width, random)
        self._motion = Waving(board, random, rests=options.blinking)
        whites = 1, BLINK_GREY**_GAMMA if options.blinking else 1
        self._views = {
            name: [BoardView(board, camera, self._motion.distance, white) for white in whites]
            for name, camera in self.rig.cameras.items()
        }
        self._first_event_us = int(random.integers(1_000_000, 15_000_000))
        self._video_start_s = random.uniform(-0.3, 0.3)

    @property
    def true_clock(self) -> Clock:
        """From video time to event time. Nothing can tell constant latency from an offset."""
        offset = self._first_event_us + round(self._video_start_s * 1e6) + self._options.latency_us
        return Clock(method="truth", offset_us=offset)

    def write(self, raw: Path, video: Path) -> None:
        size = self.rig["events"].size
        instants = range(0, round(self._options.seconds * 1e6) + 1, _RENDER_STEP_US)
        light = map_ahead(self._log_light, progress.track(instants, "render events"))
        write_raw(raw, simulate_events(light, size, self._options), size)
        write_video(video, self._video_frames(), FRAME_RATE_HZ)

    def _light(self, stream: str, seconds: float) -> Canvas:
        pose = self.rig.camera_from_rig[stream] @ self._motion.rig_from_board(seconds)
        return self._views[stream][int(2 * seconds * BLINK_HZ % 2)].light(pose)

    def _log_light(self, elapsed_us: int) -> tuple[int, LogImage]:
        return self._first_event_us + elapsed_us, cv2.log(self._light("events", elapsed_us / 1e6))

    def _video_frames(self) -> Iterator[Image]:
        random = np.random.default_rng(self._options.seed)
        for number in progress.track(
            range(round(self._options.seconds * FRAME_RATE_HZ)), "render video"
        ):
            middle = self._video_start_s + number / FRAME_RATE_HZ
            light = np.mean([self._light("rgb", middle + each) for each in _EXPOSURE_S], axis=0)
            levels = 255 * cv2.pow(light, 1 / _GAMMA)
            levels += _READ_NOISE * random.standard_normal(light.shape, np.float32)
            yield colour(levels.round().clip(0, 255).astype(np.uint8))


def simulate_board(recording: Recording, options: SimulateBoard) -> Outcome:
    require_new(recording)
    board = read_target(options.target) if options.target else standard_board()
    if not isinstance(board, Board):
        raise FormatError(f"{options.target} is a wand; give a board's target file")
    take = BoardTake(board, options)
    stored_rig = recording.dataset.rig(options.truth)
    if stored_rig and take.rig.replacing(stored_rig) != stored_rig:
        raise ConflictError(
            f"the rig {options.truth!r} has another calibration; give a new name with --truth"
        )
    with tempfile.TemporaryDirectory() as folder:
        raw, video = (Path(folder, recording.name + end) for end in (".raw", ".mp4"))
        take.write(raw, video)
        entries = store_files(
            recording, [NamedFile(stream=None, path=p) for p in (raw, video)], Hints()
        )
    entries |= {
        "true_clocks/rgb": take.true_clock,
        "meta/simulated": "all",
        "meta/take": "calibration",
    }
    change = Change({recording.name: entries}, {options.truth: stored_rig or take.rig})
    return Outcome(summarise(entries), {"true_offset_us": take.true_clock.offset_us}, change)
