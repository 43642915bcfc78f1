import pytest

import evdata
from evdata import EvdataError, stages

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
        ("1,1,1,1,-5,5\n", "size of zero"),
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
