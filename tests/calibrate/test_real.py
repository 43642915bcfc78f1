"""Public photos, events and tracks."""

from itertools import combinations

import cv2
import numpy as np
import pytest

import evdata
from evdata import stages
from evdata.calibrate.find.finder import Finder
from evdata.calibrate.find.moving import edge_steps, integrated
from evdata.calibrate.find.tags import TagReader
from evdata.formats.calibration import read_calibration
from evdata.formats.calibration.target_file import read_target
from tests.calibrate.scenes import target_file
from tests.support import real


def test_aprilgrid_photos(dataset):
    stages.ingest(dataset, "take", [real("calibration/aprilgrid_d435i")])
    result = stages.calibrate(dataset, "take", target=real("calibration/aprilgrid_6x6.yaml"))
    (facts,) = result["cameras"].values()
    assert facts["points"] / 30 >= 130 and facts["held_out_px"] <= 0.25


@pytest.mark.parametrize("name", ["EuRoC", "TUM_VI"])
def test_every_corner_through_a_wide_lens(name):
    image = cv2.imread(str(real(f"calibration/aprilgrid_wide/{name}.png")), cv2.IMREAD_ANYDEPTH)
    assert np.isfinite(
        Finder(read_target(real("calibration/aprilgrid_6x6.yaml"))).find(image)
    ).all()


def test_a_checkerboard_in_pictures_of_events(dataset, tmp_path):
    stages.ingest(dataset, "take", [f"dvs={real('calibration/event_checkerboard')}"])
    stages.calibrate(
        dataset, "take", target=target_file(tmp_path, "checkerboard", targetRows=6, targetCols=9)
    )
    published = read_calibration(real("calibration/files/ros_event_checkerboard.yaml"))["cam0"]
    np.testing.assert_allclose(
        evdata.open(dataset)["take"].rig["dvs"].matrix, published.matrix, atol=1
    )


def test_wand_baselines(dataset, tmp_path):
    folder = real("calibration/wand")
    stages.rig_import(dataset, folder, unit="mm")
    published = evdata.open(dataset).rig("default")
    tracks = {name: folder / f"{name}.csv" for name in published.cameras}
    stages.calibrate(dataset, "wand", target=target_file(tmp_path, "wand"), tracks=tracks)
    rig = evdata.open(dataset).rig("default")
    for pair in combinations(tracks, 2):
        ours, theirs = (np.linalg.norm(each.transform(*pair)[:3, 3]) for each in (rig, published))
        assert ours != theirs and ours == pytest.approx(theirs, rel=0.006)


def test_tags_in_real_events(dataset, tmp_path):
    stages.ingest(dataset, "take", [real("events/apriltags_libcaer_cmp.mcap")])
    stream = evdata.open(dataset)["take"].events()
    board = read_target(target_file(tmp_path, "aprilgrid", tagRows=6, tagCols=6, tagBorder=1))
    reader, images = (
        TagReader(board.tags),
        [image for _, image in integrated(stream, edge_steps(stream))],
    )
    assert {number for image in images[20:] for number in reader.read(image)} == set(range(12))
    with pytest.raises(evdata.EvdataError, match="try tagBorder: 1"):
        stages.calibrate(dataset, "take", target=target_file(tmp_path, "aprilgrid"))
