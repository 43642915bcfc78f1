import pickle
import subprocess
import sys

import av
import numpy as np
import pytest

import evdata
from evdata import EvdataError, stages
from tests.support import square_frames, video_file

FRAMES = square_frames([(4 * number, 30) for number in range(30)])


def stored(dataset, path):
    stages.ingest(dataset, "take", path)
    return evdata.open(dataset)["take"]["rgb"]


def shown(frame):
    """The number of a frame, from where its square is."""
    return int(np.argmax(frame[38, :, 0] < 100)) // 4


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.mkv", "libx264"),
        ("a.ts", "libx264"),
        ("a.avi", "libx264"),
        ("a.avi", "mpeg4"),
    ],
)
def test_random_reads_equal_sequential_ones(tmp_path, dataset, name, codec):
    frames = stored(dataset, video_file(tmp_path / name, FRAMES, codec=codec))
    with av.open(tmp_path / name) as container:
        expected = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert np.diff(frames.times).tolist() == [40_000] * 29
    for number in [*np.random.default_rng(0).permutation(30), 29, 29, 0]:
        assert np.array_equal(frames[number], expected[number])
        assert shown(frames[number]) == number


def test_a_varying_rate_keeps_each_frames_own_time(tmp_path, dataset):
    times_ms = np.cumsum([0] + [50] * 10 + [100] * 10 + [33] * 9)
    frames = stored(dataset, video_file(tmp_path / "a.mp4", FRAMES, times_ms))
    assert frames.times.tolist() == (times_ms * 1000).tolist()
    assert [shown(frames[number]) for number in (25, 3, 14, -1)] == [25, 3, 14, 29]


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotation_tags_are_applied(tmp_path, dataset, degrees):
    # FFmpeg's display rotation is counter-clockwise, as numpy's is.
    frames = stored(dataset, video_file(tmp_path / "a.mp4", FRAMES, rotation=degrees))
    upright = np.rot90(FRAMES[5], degrees // 90)
    assert frames.size == upright.shape[1::-1]
    assert np.abs(frames[5].astype(int) - upright).mean() < 2


def test_a_stream_pickles_after_reading(tmp_path, dataset):
    frames = stored(dataset, video_file(tmp_path / "a.mp4", FRAMES))
    assert shown(frames[3]) == 3
    assert shown(pickle.loads(pickle.dumps(frames))[20]) == 20


def test_a_cut_video_keeps_its_whole_frames_or_says_why_not(tmp_path, dataset):
    noisy = FRAMES + np.random.default_rng(0).integers(0, 20, FRAMES.shape, np.uint8)
    for name, options in (("index-first.mp4", {"movflags": "faststart"}), ("index-last.mp4", {})):
        data = video_file(tmp_path / name, noisy, **options).read_bytes()
        (tmp_path / name).write_bytes(data[: len(data) // 2])
    with pytest.raises(EvdataError, match="not a playable video"):
        stages.ingest(dataset, "take", tmp_path / "index-last.mp4")
    frames = stored(dataset, tmp_path / "index-first.mp4")
    assert frames.record.source.cut_short
    assert [shown(frame) for frame in frames] == (frames.times // 40_000).tolist()
    assert 8 < len(frames) < 22


def test_a_forked_process_can_free_its_parents_decoder(tmp_path, dataset):
    stages.ingest(
        dataset, "take", video_file(tmp_path / "a.mp4", square_frames([(0, 0)] * 9, (640, 480)))
    )
    script = (
        "import evdata, gc, os, signal, sys; gc.disable()\n"
        "evdata.open(sys.argv[1])['take']['rgb'][3]\n"
        "if not os.fork(): signal.alarm(20); gc.collect(); os._exit(0)\n"
        "sys.exit(os.wait()[1])"
    )
    subprocess.run([sys.executable, "-c", script, dataset], check=True)
