"""Any ultralytics checkpoint that detects boxes in RGB."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from evdata.core.boxes import from_corners
from evdata.core.samples import Rows
from evdata.formats.yolo_weights import read_yolo
from evdata.label.detectors import GPU_BATCH, VOTING_SHARE, Detector, View
from evdata.label.stages import LabelDetect
from evdata.label.video.background import Background
from evdata.represent.brightness import colour


def open_yolo(background: Background, options: LabelDetect) -> Detector:
    model = read_yolo(options.detector.file or Path(options.detector.name))

    def find(views: Sequence[View]) -> list[Rows]:
        bgr = [np.ascontiguousarray(colour(view.pixels)[..., ::-1]) for view in views]
        results = model.predict(
            bgr, conf=VOTING_SHARE * options.min_score, verbose=False, save=False
        )
        found = (result.boxes.cpu().numpy() for result in results)
        return [from_corners(each.xyxy, t=0, score=each.conf, class_id=each.cls) for each in found]

    names = [model.names[number] for number in sorted(model.names)]
    return Detector(names, find, GPU_BATCH if torch.cuda.is_available() else 1)
