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
            "area": 100,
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
        x, y, w, h = random.uniform(15, 40, (4, n))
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
        note | {"id": i + 1, "area": 100 if counted[i] else -1}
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
    judge.summarize()
    assert metric.result() == pytest.approx(
        {"map50": judge.stats[1], "map50_95": judge.stats[0]}, abs=1e-4
    )
