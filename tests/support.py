"""Inputs whose truth is known by construction, written without evdata's own writers."""

import hashlib
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

import evdata

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"


def real(name):
    if not (SHARED / name).exists():
        pytest.skip(f"needs the public sample {name} in ../shared/data")
    return SHARED / name


def random_events(seed, count=5000, size=(320, 240), span_us=100_000, start=0):
    """With runs along rows at one time, as sensors give and EVT3's vectors hold."""
    random = np.random.default_rng(seed)
    group = np.cumsum(random.random(count) < 0.4)
    t = start + np.sort(random.integers(0, span_us, group[-1] + 1))[group]
    y, p = (random.integers(0, limit, count + 1)[group] for limit in (size[1], 2))
    x = (
        random.integers(0, size[0], count + 1)[group] + np.cumsum(random.integers(1, 4, count))
    ) % size[0]
    return evdata.Events(t, x, y, p, size)


def evt2_bytes(events, triggers=()):
    """From Prophesee's description of EVT2. Triggers are (t, channel, value)."""
    t, x, y, p = (column.astype(np.int64) for column in events.columns)
    words = p << 28 | (t & 63) << 22 | x << 11 | y
    for when, channel, value in triggers:
        at = np.searchsorted(t, when)
        t, words = (
            np.insert(t, at, when),
            np.insert(words, at, 10 << 28 | (when & 63) << 22 | channel << 8 | value),
        )
    highs = 8 << 28 | t >> 6 & 0xFFFFFFF
    return raw_header("2.0", events.size) + np.stack([highs, words], -1).astype("<u4").tobytes()


def raw_header(version, size):
    return f"% evt {version}\n% geometry {size[0]}x{size[1]}\n% end\n".encode()


def raw_file(path, events, triggers=()):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(evt2_bytes(events, triggers))
    return path


def video_file(path, frames, times_ms=None, codec="libx264", rotation=0, **container_options):
    """Frames at 25 Hz, or at the given times."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=container_options) as container:
        stream = container.add_stream(codec, 25, options={"crf": "15", "g": "8"})
        stream.height, stream.width = frames[0].shape[:2]
        if times_ms is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24" if pixels.ndim == 3 else "gray")
            if times_ms is not None:
                frame.pts, frame.time_base = int(times_ms[number]), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def square_frames(corners, size=(160, 120), side=16):
    """A dark square on grey, with its top-left corner at each (x, y), or absent for None."""
    frames = np.full((len(corners), size[1], size[0], 3), 180, np.uint8)
    for frame, corner in zip(frames, corners, strict=True):
        if corner is not None:
            frame[corner[1] : corner[1] + side, corner[0] : corner[0] + side] = 30
    return frames


def mot_file(path, rows):
    """Rows of (frame from 1, track, x, y, w, h) in evdata's pixels, which MOT counts from 1."""
    path.write_text(
        "".join(f"{f},{i},{x + 1},{y + 1},{w},{h},1,1,1\n" for f, i, x, y, w, h in rows)
    )
    return path


def snapshot(folder):
    """Every file's content and every folder, to show that nothing changed."""
    return {
        path: path.is_file() and hashlib.sha256(path.read_bytes()).digest()
        for path in folder.rglob("*")
    }


def command(*arguments, **options):
    words = [sys.executable, "-m", "evdata", *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, check=False, **options)
