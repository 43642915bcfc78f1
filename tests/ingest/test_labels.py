import numpy as np
import pytest

import evdata
from evdata import EvdataError, stages
from tests.formats.labels import label_samples as samples
from tests.support import random_events, raw_file, real

CLEAN = "1,7,11.5,21,30,40,1,2,1\n3,7,13.5,21,30,40,0.5,2,1\n"


def imported(pair, text, **options):
    path = pair.parent / "gt.txt"
    path.write_bytes(text.encode())
    stages.label_import(pair, "take", path, **{"on": "rgb", "names": "drone,bird"} | options)
    return evdata.open(pair)["take"].labels[options.get("on", "rgb")]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", " ").replace("\n", "\r\n\r\n"),
        "Flight 3\n" + CLEAN.replace(",", ";").replace(".", ","),
        "Class,Frame,ID,X,Y,W,H,Conf\n2,3,7,13.5,21,30,40,0.5\n2,1,7,11.5,21,30,40,1",
        CLEAN + "2,8,1,1,5,5,0,1,1\n",
    ],
)
def test_frames_pixels_and_classes_count_from_one(pair, text):
    labels = imported(pair, text)
    assert labels.boxes[["t", "x", "y", "w", "h", "class_id", "track_id", "score"]].tolist() == [
        (0, 10.5, 20, 30, 40, 1, 7, 1),
        (80_000, 12.5, 20, 30, 40, 1, 7, 0.5),
    ]
    assert (labels.classes, len(labels.times)) == (("drone", "bird"), 25)


def test_the_ten_column_layout_has_no_class(pair):
    assert imported(pair, "1,-1,1,1,5,5,-1,4.5,2,0\n").boxes[["class_id", "score"]].tolist() == [
        (0, 1)
    ]


def test_an_empty_file_means_an_empty_take_only_when_asked(pair):
    with pytest.raises(EvdataError, match="is empty"):
        imported(pair, "")
    labels = imported(pair, "", allow_empty=True)
    assert (len(labels.boxes), len(labels.times)) == (0, 25)


def test_boxes_on_events_take_the_synced_frames_times(pair):
    with pytest.raises(EvdataError, match="not synced"):
        imported(pair, CLEAN, on="events")
    stages.sync(pair, offset_us=5_000_000)
    assert imported(pair, CLEAN, on="events").boxes["t"].tolist() == [5_000_000, 5_080_000]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1,1,1,5,5\n", "below 1"),
        ("26,1,1,1,5,5\n", "past the stream's 25"),
        ("1,1,1,1,-5,5\n", "size below zero"),
        ("1,1,1,1,5,5,1,3,1\n", "has class 3"),
        ("1,1,900,1,5,5\n", "outside the 160x120"),
        ("0 0.5 0.5 0.1 0.1\n", "line 1"),
        ("no boxes here\n", "not a MOT file"),
    ],
)
def test_files_that_do_not_fit_are_refused(pair, text, message):
    with pytest.raises(EvdataError, match=message):
        imported(pair, text)
    assert evdata.open(pair).version == 1


def test_timed_boxes_need_neither_frames_nor_a_sync(pair, tmp_path):
    stages.ingest(pair, "alone", raw_file(tmp_path / "a.raw", random_events(0, start=5_000_000)))
    path = samples.text_file(tmp_path / "c.txt", ["5.001001: 1, 2, 11, 12"])
    for name in ("take", "alone"):
        stages.label_import(pair, name, path, on="events")
        assert evdata.open(pair)[name].labels["events"].boxes["t"].tolist() == [5_001_001]
    with pytest.raises(EvdataError, match="counts frames, and alone has none"):
        stages.label_import(pair, "alone", samples.mot(tmp_path), on="events")


def test_times_from_another_zero_are_refused_with_the_offset_to_give(pair, tmp_path):
    path, start = samples.prophesee(tmp_path), evdata.open(pair)["take"]["events"].span[0]
    with pytest.raises(EvdataError, match=f"--offset-us {start}"):
        stages.label_import(pair, "take", path, on="events")
    stages.label_import(pair, "take", path, on="events", offset_us=start)
    assert evdata.open(pair)["take"].labels["events"].times.tolist() == [start, start + 80_000]


def test_timed_boxes_land_exactly_on_a_synced_cameras_frames(pair):
    stages.sync(pair, offset_us=5_000_000)
    text = "".join(f"{n * 0.02 + 0.001:.3f}: {n}, 0, 50, 50\n" for n in range(5))
    boxes = imported(pair, text).boxes
    assert boxes[["t", "x"]].tolist() == [(5_000_000, 0), (5_040_000, 2), (5_080_000, 4)]


def test_frames_between_labelled_ones_are_empty_only_when_asked(pair, tmp_path):
    for frame in (0, 10, 20):
        samples.text_file(tmp_path / f"yolo/{frame}.txt", ["0 .5 .5 .1 .1"])
    for all_frames, instants in ((False, 3), (True, 25)):
        stages.label_import(pair, "take", tmp_path / "yolo", on="rgb", all_frames=all_frames)
        labels = evdata.open(pair)["take"].labels["rgb"]
        assert (len(labels.times), labels.covers(200_000)) == (instants, all_frames)


def test_names_reorder_or_rename_but_never_swap(pair, tmp_path):
    def classes(names):
        stages.label_import(pair, "take", samples.coco(tmp_path), on="rgb", names=names)
        labels = evdata.open(pair)["take"].labels["rgb"]
        return [labels.classes[number] for number in labels.boxes["class_id"]]

    assert classes("bird,drone") == ["drone", "bird", "drone"]
    assert classes("uav,bird") == ["uav", "bird", "uav"]
    assert classes("thing,thing") == ["thing"] * 3
    with pytest.raises(EvdataError, match="'bird' to another"):
        classes("bird,uav")


def test_a_class_renamed_beside_the_file_takes_effect(pair, tmp_path):
    path = samples.prophesee(tmp_path)
    for name, status in (("car", "done"), ("car", "unchanged"), ("bus", "done")):
        samples.json_file(tmp_path / "label_map_dictionary.json", {0: name, 1: "bird"})
        assert stages.label_import(pair, "take", path, on="rgb").status == status
        assert evdata.open(pair)["take"].labels["rgb"].classes == (name, "bird")


def test_a_real_mot_file_lands_on_its_videos_frames(dataset):
    stages.ingest(dataset, "a", real("drones/drone_001.mp4"))
    stages.label_import(dataset, "a", real("drones/drone_001.txt"), on="rgb")
    rows, recording = (
        np.loadtxt(real("drones/drone_001.txt"), delimiter=","),
        evdata.open(dataset)["a"],
    )
    boxes = recording.labels["rgb"].boxes
    assert (boxes["t"] == recording["rgb"].times[rows[:, 0].astype(int) - 1]).all()
    np.testing.assert_allclose(boxes[list("xywh")].tolist(), rows[:, 2:6] - (1, 1, 0, 0), atol=1e-3)
