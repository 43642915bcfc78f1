"""What every label format must do."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

import evdata
from evdata import EvdataError, stages
from evdata.core.lazy import load
from evdata.formats.labels.registry import FORMATS, recognise
from tests.formats.labels import label_samples as samples
from tests.formats.labels.label_samples import BOXES, CLASSES, TARGET


class Case(NamedTuple):
    format: str
    write: Callable
    classes: tuple
    instants: int
    keeps_tracks: bool = True


CASES = [
    Case("MOT", samples.mot, (), 25),
    Case("YOLO", samples.yolo, CLASSES, 3, False),
    Case("COCO", samples.coco, CLASSES, 3),
    Case("Label Studio", samples.label_studio_video, CLASSES, 25, False),
    Case("Label Studio", samples.label_studio_images, CLASSES, 3, False),
    Case("Prophesee", samples.prophesee, (), 2),
    Case("Prophesee", samples.prophesee_old, (), 2),
    Case("DSEC", samples.dsec, ("pedestrian", "rider"), 2),
    Case("FRED", samples.fred, ("drone",), 2),
]
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.write.__name__)
ODD_VALUES = b'-1|0|1e99|-1e99|NaN|1e400|null|[]|{}|""|true|0.5|99999999999999999999999'.split(b"|")


def read(path):
    return load(recognise(path).reader)(path, TARGET)


def test_every_format_has_a_case():
    assert {case.format for case in CASES} == {each.name for each in FORMATS}


@every_case
def test_it_is_recognised_and_names_its_classes(case, tmp_path):
    path = case.write(tmp_path)
    assert (recognise(path).name, read(path).classes[:2]) == (case.format, case.classes)


@every_case
def test_it_imports_to_the_same_boxes(case, pair, tmp_path):
    stages.label_import(pair, "take", case.write(tmp_path), on="rgb", names="a,b")
    labels = evdata.open(pair)["take"].labels["rgb"]
    frame, *place, class_id, track = np.array(BOXES).T
    assert labels.boxes["t"].tolist() == (40_000 * frame).tolist()
    np.testing.assert_allclose([labels.boxes[side] for side in "xywh"], place, atol=1e-4)
    assert (labels.boxes["class_id"] == class_id * (case.format != "FRED")).all()
    assert not case.keeps_tracks or (labels.boxes["track_id"] == track).all()
    assert (labels.classes, len(labels.times)) == (("a", "b"), case.instants)
    assert labels.covers(40_000) == (case.instants > 2), "frame 1 is empty, or else unlabelled"


@every_case
def test_windows_text_reads_the_same(case, tmp_path):
    path = case.write(tmp_path)
    clean = read(path)
    for file in path.iterdir() if path.is_dir() else [path] * (path.suffix != ".npy"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert (read(path).boxes.tolist(), read(path).classes) == (clean.boxes.tolist(), clean.classes)


def damaged(data, random):
    at, how = int(random.integers(len(data))), random.integers(5)
    if how == 0:
        return data[:at]
    if how == 1:
        return data[:at] + random.bytes(1) + data[at + 1 :]
    if how == 2:
        return data[:at] + data[int(random.integers(len(data))) :]
    values = list(re.finditer(rb'"[^"]*"|[\d.]+', data))
    value = values[random.integers(len(values))]
    return (
        data[: value.start()] + ODD_VALUES[random.integers(len(ODD_VALUES))] + data[value.end() :]
    )


@every_case
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_damage_gives_sound_boxes_or_one_line(case, tmp_path, rounds=300):
    path, random = case.write(tmp_path), np.random.default_rng(0)
    file = path / "frame_000000.txt" if path.is_dir() else path
    whole, refusals = file.read_bytes(), []
    for _ in range(rounds):
        file.write_bytes(damaged(whole, random))
        try:
            found = read(path)
        except EvdataError as error:
            refusals.append(str(error))
        else:
            labels = found.labels("rgb", ["any"] * 10_000)
            assert np.isfinite(labels.boxes["score"]).all()
    assert 0 < len(refusals) < rounds
    assert all(str(tmp_path) in line and "\n" not in line for line in refusals)
