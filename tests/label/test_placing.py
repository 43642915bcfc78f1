"""Parallax, tightening and carrying, against takes whose truth follows from geometry."""

import numpy as np
import pytest

import evdata
from evdata import EvdataError, make_boxes, stages
from evdata.core.alignment import Alignment
from evdata.core.boxes import Origin, corners
from evdata.label.fitting.smoothing import smoothed_track
from evdata.store.change import Change
from tests.calibrate.test_rigs import camchain, pose
from tests.label.takes import (
    FRAMES,
    SECONDS,
    SIZE,
    add_depth,
    covered,
    detections,
    film,
    overlaps,
    swaying,
    transferred,
)

NEAR, FAR = (40, 25, 40, 30), (120, 115, 12, 9)
IN_RGB = [swaying(*NEAR), swaying(*FAR)]
IN_EVENTS = [swaying(*NEAR, shift=(100, 0)), swaying(*FAR, shift=(10, 0))]
"""At 0.5 and 5 m, with f = 1000 px and a baseline of 5 cm."""


def facts(dataset):
    return evdata.open(dataset)["take"].record.provenance["labels/events"].facts


def track(labels, number):
    return labels.boxes[labels.boxes["track_id"] == number]


def test_each_track_gets_its_own_parallax_from_the_events(dataset):
    film(dataset, IN_RGB, IN_EVENTS)
    detections(dataset, IN_RGB, missing={7, 20, 21, 22, 40}, jitter=1, slack=1.5)
    labels = transferred(dataset)
    for number, path in enumerate(IN_EVENTS, 1):
        assert len(track(labels, number)) == FRAMES
        assert overlaps(track(labels, number), path).mean() > 0.88
    assert facts(dataset)["expected_error_px"] == 0
    assert np.median(labels.boxes["support"]) > 50


def test_depth_gives_shifts_of_100_and_10_px_and_without_it_the_error_is_stored(dataset):
    film(dataset, IN_RGB, [])
    detections(dataset, IN_RGB)
    guessed = transferred(dataset, tighten=False)
    assert facts(dataset)["expected_error_px"] == pytest.approx(50, abs=0.5)
    assert facts(dataset)["at_unknown_distance"] == len(guessed.boxes)

    frames = [
        np.select([covered([path], s) for path in IN_RGB], [500, 5000], 9000).astype("u2")
        for s in SECONDS
    ]
    frames[10][:] = 0
    add_depth(dataset, frames)
    labels = transferred(dataset, tighten=False)
    for number, path in enumerate(IN_EVENTS, 1):
        np.testing.assert_allclose(
            corners(track(labels, number)), [path(s) for s in SECONDS], atol=0.2
        )
    assert facts(dataset)["expected_error_px"] == 0
    assert labels.boxes["doubt"].max() < guessed.boxes["doubt"].min()


def test_a_still_object_keeps_its_box_and_is_marked_as_having_no_events(dataset):
    paths = [swaying(*NEAR), swaying(*FAR, sway=(0, 0))]
    film(dataset, paths, paths, baseline_m=1e-6, noise=0)
    detections(dataset, paths)
    labels = transferred(dataset)
    moving, still = track(labels, 1), track(labels, 2)
    assert overlaps(still, paths[1]).min() > 0.99
    assert not still["support"].any()
    assert still["doubt"].min() > moving["doubt"].max()
    assert facts(dataset)["without_events"] >= FRAMES


def test_a_half_visible_object_is_fitted_and_clipped(dataset):
    in_rgb, in_events = (
        swaying(190, 60, 30, 30, (9, 12)),
        swaying(190, 60, 30, 30, (9, 12), (35, 0)),
    )
    film(dataset, [in_rgb], [in_events])
    detections(dataset, [in_rgb], jitter=0.5)
    boxes = transferred(dataset).boxes
    assert len(boxes) == FRAMES
    assert overlaps(boxes, in_events).mean() > 0.88


@pytest.mark.parametrize("has_alignment", [True, False])
def test_no_calibration_is_needed(dataset, has_alignment):
    def in_events(seconds):
        return 1.2 * IN_RGB[0](seconds) + np.tile((60, 14), 2)

    film(dataset, IN_RGB[:1], [in_events], baseline_m=None)
    detections(dataset, IN_RGB[:1], jitter=1)
    if has_alignment:
        # Fitted to something at another distance, so 20 px off for this object.
        grid = np.random.default_rng(0).uniform(0, 240, (50, 2))
        alignment = Alignment.fit("events", grid, 1.2 * grid + (40, 18))
        evdata.open(dataset).commit(Change({"take": {"alignments/rgb": alignment}}), "align")
    assert overlaps(transferred(dataset).boxes, in_events).mean() > 0.92
    assert (
        "alignments/rgb" in evdata.open(dataset)["take"].record.provenance["labels/events"].inputs
    )


def test_unrelated_cameras_are_refused(dataset):
    film(dataset, IN_RGB[:1], [swaying(*NEAR, sway=(0.6, 0.6))], baseline_m=None)
    detections(dataset, IN_RGB[:1])
    with pytest.raises(EvdataError, match="evdata calibrate"):
        transferred(dataset)


@pytest.mark.parametrize("dark", [range(10, 42), range(30, FRAMES), range(15)])
def test_a_track_is_carried_on_the_events_while_the_frames_are_dark(dataset, dark):
    in_rgb, in_events = (swaying(70, 60, 20, 16, (60, 40), (x, 0)) for x in (0, 30))
    film(dataset, [in_rgb], [in_events], dark=dark)
    stages.label_detect(dataset)
    assert len(evdata.open(dataset)["take"].labels["rgb"].times) == FRAMES - len(dark)
    boxes = transferred(dataset).boxes
    assert len(boxes) == FRAMES
    assert len(set(boxes["track_id"])) == 1
    assert overlaps(boxes, in_events)[dark].mean() > 0.88
    assert (boxes["origin"][dark] == Origin.INTERPOLATED).all()
    assert np.median(boxes["doubt"][dark]) > np.median(np.delete(boxes["doubt"], dark))


def test_clear_frames_and_people_are_believed_over_the_events(dataset):
    film(dataset, IN_RGB[:1], IN_EVENTS[:1], dark=range(5, 15))
    detections(dataset, IN_RGB[:1], missing={*range(5, 15), *range(35, FRAMES)})
    recording = evdata.open(dataset)["take"]
    times = recording["rgb"].times
    recording.write_labels("rgb", make_boxes(t=times[:0], x=0, y=0, w=1, h=1), times=times[9:11])
    kept = np.delete(times[:35], [9, 10])
    assert transferred(dataset).boxes["t"].tolist() == kept.tolist()


@pytest.mark.parametrize("seed", range(5))
def test_smoothing_removes_jitter_and_strays_but_keeps_a_clean_bounce(seed):
    random, t = np.random.default_rng(seed), np.arange(100) * 33_333
    path = np.array([swaying(*NEAR)(each / 1e6) for each in t])
    noisy = path + random.normal(0, 2, path.shape)
    noisy[random.integers(5, 95, 2)] += 30
    assert np.abs(smoothed_track(t, noisy, np.ones(100)) - path).mean() < 0.8
    bounce = NEAR[0] + np.abs(np.arange(100) - 40 - seed)[:, None] * [0, 4, 0, 4] + [0, 0, 30, 30]
    assert np.abs(smoothed_track(t, 1.0 * bounce, np.ones(100)) - bounce).max() < 1.5


@pytest.mark.parametrize("has_events", [True, False])
def test_a_track_goes_on_where_the_video_ends_and_the_events_do_not(dataset, has_events):
    leaving = 5, 60, 30, 24, (50, 12)
    in_rgb, in_events = swaying(*leaving), swaying(*leaving, shift=(80, 0))
    film(dataset, [in_rgb], [in_events] * has_events, baseline_m=None)
    chain = camchain(dataset.parent / "c.yaml", pose(rotation=(0, 0.08, 0)), size=SIZE)
    stages.rig_import(dataset, chain, ["cam0=rgb", "cam1=events"])
    unseen = {n for n, seconds in enumerate(SECONDS) if in_rgb(seconds)[2] < 4}
    detections(dataset, [lambda seconds: in_rgb(seconds).clip(0)], missing=unseen)
    boxes = transferred(dataset).boxes
    assert len(unseen) > 10
    if has_events:
        assert len(boxes) == FRAMES
        assert overlaps(boxes, in_events).min() > 0.7
    else:
        assert len(boxes) == FRAMES - len(unseen)
