import numpy as np
import pytest

from benchmarks.sync import add_stream
from evdata import EvdataError, stages
from evdata.core.samples import TRIGGER
from evdata.formats.source import StreamInfo
from evdata.sync import triggers
from tests.support import raw_file
from tests.sync import scenes
from tests.sync.scenes import error_us, record, still, take, wandering


def edges(starts, width_us=1000):
    pulses = [(t, 0, 1) for t in starts] + [(t + width_us, 0, 0) for t in starts]
    return sorted((int(t), channel, value) for t, channel, value in pulses)


@pytest.mark.parametrize("path_of", [still, wandering])
def test_a_lost_frame_and_a_bounced_edge_move_no_later_frame(dataset, path_of):
    pulses = scenes.frame_times(4.3, drift_ppm=80)
    kept = np.delete(np.arange(100), 40)
    bounce = [(int(pulses[20]) + 15, 0, 0), (int(pulses[20]) + 30, 0, 1)]
    frames = scenes.frames_of(path_of, pulses[kept])
    record(dataset, scenes.events_of(path_of, 4.5), frames, edges(pulses) + bounce, 40 * kept)
    stages.sync(dataset)
    assert take(dataset).clock("rgb").method == "triggers"
    assert error_us(dataset, pulses[kept]) <= 2


def test_pictures_tell_which_pulse_is_which_and_that_they_mark_exposures(dataset):
    middles = scenes.frame_times(4)
    frames = scenes.frames_of(wandering, middles[7:-2])
    record(dataset, scenes.events_of(wandering, 4), frames, edges(middles - 6000, 12_000))
    stages.sync(dataset)
    assert error_us(dataset, middles[7:-2]) <= 2


def test_even_pulses_that_outnumber_a_still_scenes_frames_are_refused(dataset):
    pulses = scenes.frame_times(4)
    record(dataset, scenes.events_of(still, 4), scenes.frames_of(still, pulses[1:]), edges(pulses))
    with pytest.raises(EvdataError, match="pulses fit its times in no one way"):
        stages.sync(dataset)


def test_pulses_of_something_else_are_passed_over(dataset):
    truth = scenes.frame_times(4)
    frames = scenes.frames_of(wandering, truth)
    record(dataset, scenes.events_of(wandering, 4), frames, edges(truth + 15_000))
    stages.sync(dataset)
    assert take(dataset).clock("rgb").method == "zncc"
    assert error_us(dataset, truth) < 2000


def test_two_event_cameras_that_hear_the_same_pulses(tmp_path, dataset):
    pulses = np.random.default_rng(0).integers(60_000, 200_000, 20).cumsum()
    events = scenes.events_of(still, 4)
    record(dataset, events, triggers=edges(pulses[:-3]))
    events.t += 700_001
    right = raw_file(tmp_path / "right.raw", events, edges(pulses[2:] + 700_001))
    stages.ingest(dataset, "take", f"right={right}")
    stages.sync(dataset)
    assert take(dataset).clock("right").offset_us == -700_001


@pytest.mark.parametrize("seed", range(20))
def test_any_rate_jitter_and_losses(seed):
    random = np.random.default_rng(seed)
    count, period = random.integers(30, 20_000), random.uniform(2000, 100_000)
    pulses = 10**15 + np.rint(np.arange(count) * period * random.uniform(0.998, 1.002)).astype(int)
    kept = np.r_[True, random.random(count - 2) > 0.05, True]
    own = np.rint(period * (np.arange(count) + random.normal(0, 0.005, count))).astype(int)[kept]
    bounced = pulses[random.random(count) < random.choice([0.01, 1])] + 20
    rows = np.array(sorted(edges(pulses, 300) + edges(bounced, 300)), TRIGGER)
    (train,) = triggers.trains(rows)
    assert np.array_equal(train.starts, pulses)
    clock = triggers.match_pattern(own, train.starts, (0, 2 * 10**15))
    assert np.abs(clock.to_recording(own) - pulses[kept]).max() < 0.03 * period


def test_pulses_count_once_their_clock_is_declared(dataset):
    truth = scenes.film(dataset, wandering, seconds=3)
    add_stream(dataset, "strobe", StreamInfo("triggers"), [np.array(edges(truth), TRIGGER)])
    stages.sync(dataset, stream="rgb")
    assert take(dataset).clock("rgb").method == "zncc"
    stages.sync(dataset, stream="strobe", wired_to="events")
    stages.sync(dataset, stream="rgb")
    assert error_us(dataset, truth) <= 2
    assert stages.sync(dataset, stream="rgb").status == "unchanged"
