import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from evdata import make_boxes
from evdata.tasks.drone.metrics import MeanAveragePrecision


def as_coco(frames):
    return [
        {
            "image_id": image,
            "category_id": int(b["class_id"]),
            "bbox": [float(b[k]) for k in "xywh"],
            "score": float(b["score"]),
            "area": float(b["w"]) * float(b["h"]),
            "iscrowd": 0,
        }
        for image, boxes in enumerate(frames)
        for b in boxes
    ]


@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_pycocotools(seed):
    random, metric = np.random.default_rng(seed), MeanAveragePrecision()
    truths, detections, counted = [], [], []
    for _ in range(40):
        n = random.integers(0, 5)
        x, y, w, h = random.uniform(15, 40, (4, n)) * random.choice([1, 3.5])
        truth = make_boxes(t=0, x=x, y=y, w=w, h=h, class_id=random.integers(0, 2, n))
        found = np.repeat(truth, random.integers(0, 3, n))
        for side in "xywh":
            found[side] += random.normal(0, 2.5, len(found))
        found["score"], counts = random.random(len(found)), random.random(n) > 0.2
        metric.add(found, truth, counts)
        truths, detections, counted = [*truths, truth], [*detections, found], [*counted, *counts]

    coco = COCO()
    # COCO ignores a true box whose area is out of range, which is what "does not count" means.
    notes = [
        note | {"id": i + 1, "area": note["area"] if counted[i] else -1}
        for i, note in enumerate(as_coco(truths))
    ]
    coco.dataset = {
        "info": {},
        "images": [{"id": i} for i in range(40)],
        "categories": [{"id": 0}, {"id": 1}],
        "annotations": notes,
    }
    coco.createIndex()
    judge = COCOeval(coco, coco.loadRes(as_coco(detections)), "bbox")
    judge.evaluate()
    judge.accumulate()
    for number, size in enumerate(["all", "small", "medium", "large"]):
        precision, ours = judge.eval["precision"][..., number, -1], metric.result(size)
        assert ours["map50"] == pytest.approx(precision[0].mean(), abs=1e-4)
        assert ours["map50_95"] == pytest.approx(precision.mean(), abs=1e-4)
    by_class = judge.eval["precision"][0, :, :, 0, -1].mean(0)
    assert [metric.result(class_id=n)["map50"] for n in (0, 1)] == pytest.approx(by_class, abs=1e-4)


def test_a_centre_hit_needs_no_overlap_and_counts_once():
    metric, truth = MeanAveragePrecision(), make_boxes(t=0, x=[0, 100], y=0, w=40, h=40)
    # A hit, a second box on the same object, a box centred just outside, and a hit.
    found = make_boxes(t=0, x=[10, 20, 139, 137], y=10, w=4, h=4, score=[0.9, 0.8, 0.7, 0.6])
    metric.add(found, truth, np.ones(2, bool))
    expected = {"map50": 0, "map50_95": 0, "centre_ap": (51 * 1 + 50 * 2 / 4) / 101}
    assert metric.result() == pytest.approx(expected, abs=1e-4)
