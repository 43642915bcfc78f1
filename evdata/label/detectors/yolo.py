"""Any ultralytics checkpoint that detects boxes in RGB."""

from pathlib import Path

import numpy as np

from evdata.core.boxes import from_corners
from evdata.core.samples import Image, Rows
from evdata.formats.yolo_weights import read_yolo
from evdata.label.detectors import Detector
from evdata.label.stages import LabelDetect
from evdata.represent.brightness import colour
from evdata.store.frame_stream import FrameStream


def open_yolo(frames: FrameStream, options: LabelDetect) -> Detector:
    model = read_yolo(options.detector.file or Path(options.detector.name))

    def find(number: int, image: Image) -> Rows:
        bgr = np.ascontiguousarray(colour(image)[..., ::-1])
        found = (
            model.predict(bgr, conf=options.min_score, verbose=False, save=False)[0]
            .boxes.cpu()
            .numpy()
        )
        return from_corners(found.xyxy, t=0, score=found.conf, class_id=found.cls)

    return Detector([model.names[number] for number in sorted(model.names)], find)
