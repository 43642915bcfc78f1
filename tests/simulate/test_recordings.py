import numpy as np
import pytest

import evdata
from evdata import EvdataError, stages
from evdata.represent import Histogram
from tests.support import square_frames, video_file


def test_a_video_gets_events_where_and_when_it_changes(tmp_path, dataset):
    video = video_file(tmp_path / "a.mp4", square_frames([None, None, (40, 30), (40, 30)]))
    stages.simulate_video(dataset, "take", video, noise_hz=0, hot_pixels=0)
    recording = evdata.open(dataset)["take"]
    darker, brighter = recording["events"].render(Histogram(), 40_000, 81_000)
    assert darker[30:46, 40:56].min() >= 5
    assert darker.sum() == darker[30:46, 40:56].sum() == len(recording["events"])
    assert not brighter.any()
    assert recording.share_pixels("events", "rgb")
    assert (
        stages.simulate_video(dataset, "take", video, noise_hz=0, hot_pixels=0).status
        == "unchanged"
    )
    with pytest.raises(EvdataError, match="never replaced"):
        stages.simulate_video(dataset, "take", video, threshold=0.5)


def test_a_flight_is_unsynced_and_its_true_boxes_hold_its_events(flights):
    recording = evdata.open(flights)["flight-41"]
    assert not recording.clock("rgb").is_synced
    assert np.linalg.norm(recording.rig.transform("events", "rgb")[:3, 3]) == pytest.approx(
        0.06, abs=0.001
    )
    inside = total = 0
    for box in recording.labels["truth.events"].boxes:
        events = recording["events"].window(box["t"] - 1000, box["t"] + 1000)
        dx, dy = events.x + 0.5 - box["x"], events.y + 0.5 - box["y"]
        inside += ((dx > -1) & (dx < box["w"] + 1) & (dy > -1) & (dy < box["h"] + 1)).sum()
        total += len(events)
    assert inside / total > 0.8
