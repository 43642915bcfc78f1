"""What is particular to each label format."""

import json

import numpy as np
import pytest

from evdata import EvdataError
from evdata.core.boxes import corners
from evdata.formats.labels import registry
from evdata.formats.labels.coco import read_coco
from evdata.formats.labels.fred import read_fred
from evdata.formats.labels.image_names import place_images
from evdata.formats.labels.label_file import Target
from evdata.formats.labels.label_studio import read_label_studio
from evdata.formats.labels.prophesee import read_prophesee
from evdata.formats.labels.regions import region_boxes
from evdata.formats.labels.yolo import read_yolo
from tests.formats.labels import label_samples as samples
from tests.formats.labels.label_samples import SIZE, TARGET, json_file, task, text_file, track
from tests.support import real

BOX = (10, 10, 20, 20)


def test_a_keyframe_that_is_not_enabled_ends_its_span():
    keys = [(1, True, *BOX), (5, False, 50, 10, 20, 20), (9, True, *BOX), (12, True, *BOX)]
    found = region_boxes([track(keys) | {"id": "r1"}], SIZE, 14)
    assert (found.boxes["t"] + 1).tolist() == [1, 2, 3, 4, 5, 9, 10, 11, 12, 13, 14]
    assert found.boxes["x"][:5].tolist() == [10, 20, 30, 40, 50]
    assert found.ids[found.boxes["track_id"][0]] == "r1"


def test_a_rotated_box_becomes_its_upright_hull_and_turns_the_short_way():
    keys = [
        (1, True, 50, 50, 40, 10, 90),
        (2, True, 50, 50, 40, 10, 350),
        (4, False, 50, 50, 40, 10, 10),
    ]
    edges = corners(region_boxes([track(keys)], SIZE, 9).boxes)
    np.testing.assert_allclose(edges[[0, 2]], [(40, 50, 50, 90), (50, 50, 90, 60)], atol=1e-4)


@pytest.mark.parametrize("number", [1, 2])
def test_real_tracks_match_label_studios_own_interpolation(number, tmp_path):
    video = pytest.importorskip(
        "label_studio_sdk._extensions.label_studio_tools.postprocessing.video"
    )
    document = json.loads(real(f"label_studio/opossum_snow_short_{number}.json").read_text())
    for region in document[0]["result"]:
        keys = region["value"]["sequence"]
        keys[:] = [k for n, k in enumerate(keys) if n % 3 == 0 or not k["enabled"]]
    expected = sorted(
        (key["frame"] - 1, n, key["x"], key["y"], key["width"], key["height"])
        for n, region in enumerate(video.extract_key_frames(document[0]["result"]))
        for key in region["value"]["sequence"]
    )
    target = Target("take", (100, 100), np.arange(35))
    boxes = read_label_studio(json_file(tmp_path / "a.json", document), target).boxes
    np.testing.assert_allclose(boxes[["t", "track_id", *"xywh"]].tolist(), expected, atol=1e-4)


def test_tracks_drawn_at_another_frame_rate_return_to_their_times(tmp_path):
    keys = [(1, True, *BOX), (7, False, *BOX)]
    path = json_file(tmp_path / "a.json", [task([track(keys, framesCount=10, duration=1.0)])])
    assert read_label_studio(path, TARGET).boxes["t"][[0, -1]].tolist() == [0, 600_000]
    json_file(path, [task([track(keys, framesCount=100, duration=4.0)])])
    with pytest.raises(EvdataError, match="a video of 100 frames"):
        read_label_studio(path, TARGET)


def test_the_recordings_task_and_its_newest_annotation_are_taken(tmp_path):
    def answer(x, **facts):
        return {"result": [track([(1, False, x, 0, 5, 5)])], **facts}

    answers = [answer(2, updated_at="2025-02"), answer(1, updated_at="2025-01")]
    answers.append(answer(3, updated_at="2025-03", was_cancelled=True))
    tasks = [
        task([track([(1, False, *BOX)])], video="/data/local-files/?d=a/retake.mp4"),
        {"data": {"video": "/data/local-files/?d=a/take.mp4"}, "annotations": answers},
    ]
    path = json_file(tmp_path / "a.json", tasks)
    assert read_label_studio(path, TARGET).boxes["x"].tolist() == [2]
    with pytest.raises(EvdataError, match="2 videos, 0 of them named 'other'"):
        read_label_studio(path, TARGET._replace(recording="other"))


def test_the_real_fred_file_keeps_its_microseconds_and_its_gaps():
    path = real("labels/fred_coordinates.txt")
    rows = np.loadtxt(path.read_text().replace(":", ",").splitlines(), delimiter=",")
    rows = rows[(rows[:, 3:] > rows[:, 1:3]).all(1)]
    found = read_fred(path)
    assert found.boxes["t"].tolist() == np.rint(rows[:, 0] * 1e6).tolist()
    assert (corners(found.boxes) == rows[:, 1:]).all()
    assert found.counts == {"flat_boxes_left_out": 1}
    assert found.labels("events").covers([110_865_558, 111_000_000]).tolist() == [True, False]


@pytest.mark.parametrize(
    ("names", "first", "frames"),
    [
        (["f_0.png", "f_10.png"], None, [0, 10]),
        (["f_3.png", "f_25.png"], None, [2, 24]),
        (["f_3.png", "f_4.png"], 1, [2, 3]),
        (["take_000_jpg.rf.9a7c.jpg", "retake_000.jpg", "take_5_jpg.rf.77.jpg"], None, [0, 5]),
        (["other/0.jpg", "take/0.jpg", "take\\2.jpg"], None, [0, 2]),
        ([f"{33_333 * n}.png" for n in range(25, 0, -1)], None, list(range(24, -1, -1))),
        (["take_000000080000us.png"], None, [2]),
    ],
)
def test_images_find_their_frames(names, first, frames, tmp_path):
    times = place_images(tmp_path, names, TARGET._replace(first_frame=first)).times
    assert [times[place] // 40_000 for place in sorted(times)] == frames


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["f_3.png", "f_4.png"], "from 0 or from 1"),
        (["f_0.png", "f_25.png"], "has 25 frames"),
        (["a_0.png", "b_1.png"], "mixes sequences"),
        (["a/0.png", "b/0.png"], "mixes sequences"),
        (["other_000000080000us.png"], "of the recording 'other'"),
        (["cat.png"], "no frame number"),
    ],
)
def test_images_that_could_be_several_frames_are_refused(names, message, tmp_path):
    with pytest.raises(EvdataError, match=message):
        place_images(tmp_path, names, TARGET)


@pytest.mark.parametrize(
    ("tail", "score", "track_id"), [("0.5", 0.5, -1), ("12", 1, 12), ("0.5 12", 0.5, 12)]
)
def test_yolo_predictions_keep_scores_and_tracks(tail, score, track_id, tmp_path):
    text_file(tmp_path / "data.yaml", ["names: {0: drone, 1: no}"])
    text_file(tmp_path / "labels/train/0.txt", [f"1 .5 .5 .1 .1 {tail}"])
    found = read_yolo(tmp_path / "labels/train", TARGET)
    assert found.boxes[["score", "track_id"]].tolist() == [(score, track_id)]
    assert found.classes == ("drone", "no")


@pytest.mark.parametrize(
    ("row", "message"),
    [("0 80 60 20 20", "shares"), ("0 .1 .1 .2 .1 .2 .2", "not polygons"), ("0 1 1 -1 1", "w = ")],
)
def test_yolo_rows_of_another_kind_are_refused(row, message, tmp_path):
    with pytest.raises(EvdataError, match=message):
        read_yolo(text_file(tmp_path / "0.txt", [row]).parent, TARGET)


def test_coco_of_resized_images_is_refused_and_crowds_are_counted(tmp_path):
    document = samples.coco_document()
    document["annotations"][0]["iscrowd"] = 1
    path = json_file(tmp_path / "a.json", document)
    assert read_coco(path, TARGET).counts["crowd_regions_left_out"] == 1
    with pytest.raises(EvdataError, match="images of 160x120"):
        read_coco(path, TARGET._replace(size=(320, 240)))


def test_wide_track_ids_stay_apart_and_pickles_are_not_loaded(tmp_path):
    array = np.load(path := samples.dsec(tmp_path))
    array["track_id"] = [2**32 + 1, 1, 2**32 + 1]
    np.save(path, array)
    assert read_prophesee(path).boxes["track_id"].tolist() == [1, 0, 1]
    np.save(path, np.array([{}]))
    with pytest.raises(EvdataError, match="not a whole"):
        read_prophesee(path)


def test_another_package_adds_a_format(tmp_path, monkeypatch):
    module = (
        "FORMAT = __import__('evdata.formats.format').formats.format.Format('Mine', b'mine', '')"
    )
    text_file(tmp_path / "mine.py", [module])
    text_file(tmp_path / "mine-1.dist-info/METADATA", ["Name: mine"])
    entry = ["[evdata.label_formats]", "mine = mine:FORMAT"]
    text_file(tmp_path / "mine-1.dist-info/entry_points.txt", entry)
    monkeypatch.syspath_prepend(tmp_path)
    assert registry.recognise(text_file(tmp_path / "a.txt", ["mine"])).name == "Mine"


@pytest.mark.parametrize(
    ("region", "message"),
    [
        ({"type": "polygonlabels", "value": {"points": [[1, 2]]}}, "no rectangles"),
        (track([(1, True, *BOX)]) | {"type": "VideoBox"}, "of the type 'VideoBox'"),
    ],
)
def test_shapes_that_are_not_read_do_not_make_a_video_empty(region, message, tmp_path):
    with pytest.raises(EvdataError, match=message):
        read_label_studio(json_file(tmp_path / "a.json", [task([region], video="a.mp4")]), TARGET)


def test_a_rectangles_class_may_come_as_a_region_of_its_own():
    place = samples.percent(*BOX)
    result = [
        {"id": "r", "type": "rectangle", "value": place},
        {"id": "r", "type": "labels", "value": place | {"labels": ["bird"]}},
    ]
    found = region_boxes(result, SIZE)
    assert (found.classes, len(found.boxes), any(found.counts.values())) == (("bird",), 1, False)


def test_fred_skips_a_title_but_not_a_bad_first_row(tmp_path):
    row = "0.5:\t1\t2\t3\t4\t7\tDJI Mini 2"
    boxes = read_fred(text_file(tmp_path / "a.txt", ["Flight 3, 12:30", row])).boxes
    assert boxes[["t", "track_id"]].tolist() == [(500_000, 7)]
    with pytest.raises(EvdataError, match="line 1"):
        read_fred(text_file(tmp_path / "a.txt", ["n/a: 1, 2, 3, 4", row]))
