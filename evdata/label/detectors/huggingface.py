"""Hugging Face object detection models, by hub name or from a folder."""

import torch
import transformers

from evdata.core.boxes import from_corners
from evdata.core.errors import NotFoundError, one_line
from evdata.core.samples import Image, Rows
from evdata.label.detectors import Detector
from evdata.label.stages import LabelDetect
from evdata.represent.brightness import colour
from evdata.store.frame_stream import FrameStream

_SMALLEST_INPUT_PX = 480


def open_hf(frames: FrameStream, options: LabelDetect) -> Detector:
    name = str(options.detector.file or options.detector.name)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        model = transformers.AutoModelForObjectDetection.from_pretrained(
            name, trust_remote_code=False
        )
    except (OSError, ValueError) as error:
        raise NotFoundError(
            f"cannot load {name!r} as an object detector; check the name and the network "
            f"({one_line(error)[:200]})"
        ) from None
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = model.to(device, memory_format=torch.channels_last).eval()
    if usual := processor.size.get("shortest_edge"):
        # Enlarging a frame adds no detail, and takes up to three times as long.
        processor.size["shortest_edge"] = min(usual, max(min(frames.size), _SMALLEST_INPUT_PX))

    @torch.inference_mode()
    def find(number: int, image: Image) -> Rows:
        inputs = processor(
            images=colour(image), input_data_format="channels_last", return_tensors="pt"
        )
        found = processor.post_process_object_detection(
            model(**inputs.to(model.device)),
            threshold=options.min_score,
            target_sizes=[image.shape[:2]],
        )[0]
        edges, scores, classes = (found[key].cpu().numpy() for key in ("boxes", "scores", "labels"))
        return from_corners(edges, t=0, score=scores, class_id=classes)

    names = model.config.id2label
    return Detector([names.get(number, str(number)) for number in range(max(names) + 1)], find)
