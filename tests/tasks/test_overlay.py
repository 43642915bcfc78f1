import threading

import av
import numpy as np
import pytest

from evdata import EvdataError
from evdata.tasks.overlay import OverlayVideo


def grey(level):
    return lambda: np.full((47, 63, 3), level, np.uint8)


def levels(path):
    with av.open(str(path)) as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    return [10 * round(frame.mean() / 10) for frame in frames]


def test_each_picture_stays_until_the_next_ones_time(tmp_path):
    with OverlayVideo(tmp_path / "a.mp4") as video:
        for t, level in ((0, 50), (1_000, 250), (33_333, 100), (133_333, 150)):
            video.add(7_000_000 + t, grey(level))
    assert levels(tmp_path / "a.mp4") == [50, 100, 100, 100, 150]
    assert [path.name for path in tmp_path.iterdir()] == ["a.mp4"]
    with pytest.raises(EvdataError, match="exists"), OverlayVideo(tmp_path / "a.mp4"):
        pass


def test_a_live_source_does_not_wait_for_the_encoder(tmp_path):
    all_added = threading.Event()

    def stalled():
        assert all_added.wait(30)
        return grey(80)()

    with OverlayVideo(tmp_path / "a.mp4", is_live=True) as video:
        for number in range(50):
            video.add(number * 33_333, stalled)
        all_added.set()
    assert 0 < len(levels(tmp_path / "a.mp4")) < 50


def test_a_failure_to_draw_reaches_the_caller_and_leaves_no_file(tmp_path):
    with pytest.raises(ZeroDivisionError), OverlayVideo(tmp_path / "a.mp4") as video:
        for number in range(50):
            video.add(number * 33_333, lambda: 1 / 0)
    assert not list(tmp_path.iterdir())
