"""Hugging Face detectors, with fixed classes or an open vocabulary, by hub name or folder."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
import transformers

from evdata.core.boxes import from_corners
from evdata.core.errors import FormatError, NotFoundError, one_line
from evdata.core.samples import Rows
from evdata.label.classes import prompts
from evdata.label.detectors import GPU_BATCH, VOTING_SHARE, Detector, View
from evdata.label.stages import LabelDetect
from evdata.label.video.background import Background
from evdata.represent.brightness import colour

_TEXT_MODEL = "google/owlv2-base-patch16-ensemble"
_ENLARGE_UP_TO_PX, _MAX_ENLARGEMENT = 480, 2


def open_hf(background: Background, options: LabelDetect) -> Detector:
    name = str(options.detector.file or options.detector.name or _TEXT_MODEL)
    processor, model = _load(name, _modified(options))
    threshold = VOTING_SHARE * options.min_score
    if takes_text := hasattr(processor, "tokenizer"):
        if not (classes := prompts(options.classes)):
            raise FormatError(f"{name} finds what it is told to; give --classes, such as drone")
    else:
        known = model.config.id2label
        classes = [known.get(number, str(number)) for number in range(max(known) + 1)]

    @torch.inference_mode()
    def find(views: Sequence[View]) -> list[Rows]:
        images = [colour(view.pixels) for view in views]
        found = (
            _by_text(processor, model, images, classes, threshold)
            if takes_text
            else _by_class(processor, model, images, threshold)
        )
        columns = ([each[k].cpu().numpy() for k in ("boxes", "scores", "labels")] for each in found)
        return [from_corners(edges, t=0, score=s, class_id=ids) for edges, s, ids in columns]

    return Detector(classes, find, GPU_BATCH if model.device.type == "cuda" else 1)


def _modified(options: LabelDetect) -> int:
    folder = options.detector.file
    return max((file.stat().st_mtime_ns for file in folder.glob("*")), default=0) if folder else 0


@lru_cache(1)
def _load(name: str, modified: int) -> tuple[Any, Any]:
    """Kept for the next recording, unless the model's folder has changed."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    loaders = transformers.AutoImageProcessor, transformers.AutoModelForObjectDetection
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        if type(config) in transformers.MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING:
            loaders = transformers.AutoProcessor, transformers.AutoModelForZeroShotObjectDetection
        processor, model = (each.from_pretrained(name, trust_remote_code=False) for each in loaders)
    except (OSError, ValueError) as error:
        raise NotFoundError(
            f"cannot load {name!r} as an object detector; check the name and the network "
            f"({one_line(error)[:200]})"
        ) from None
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return processor, model.to(device, memory_format=torch.channels_last).eval()


def _by_class(processor: Any, model: Any, images: list[Any], threshold: float) -> Any:
    inputs = processor(images=images, **_image_settings(processor, images[0]))
    return processor.post_process_object_detection(
        model(**inputs.to(model.device)),
        threshold=threshold,
        target_sizes=[image.shape[:2] for image in images],
    )


def _by_text(
    processor: Any, model: Any, images: list[Any], texts: list[str], threshold: float
) -> Any:
    # Grounding DINO joins its prompts with full stops.
    texts = [text.replace(".", " ") for text in texts]
    settings = _image_settings(processor.image_processor, images[0])
    inputs = processor(images=images, text=[texts] * len(images), truncation=True, **settings)
    outputs = model(**inputs.to(model.device))
    found = processor.post_process_grounded_object_detection(
        outputs, threshold=threshold, target_sizes=[image.shape[:2] for image in images]
    )
    if "grounding-dino" in model.config.model_type:
        # It scores tokens, not prompts, so a box goes to the prompt that holds its best token.
        is_stop = inputs["input_ids"][0] == processor.tokenizer.convert_tokens_to_ids(".")
        prompt_of_token = (is_stop.cumsum(0) - is_stop.long()).clamp(max=len(texts) - 1)
        logits, tokens = outputs.logits[..., : len(is_stop)].max(-1)
        return [
            {"boxes": each["boxes"], "scores": each["scores"], "labels": ids[is_kept]}
            for each, ids, is_kept in zip(
                found, prompt_of_token[tokens], logits.sigmoid() > threshold, strict=True
            )
        ]
    return found


def _image_settings(image_processor: Any, image: Any) -> dict[str, Any]:
    settings: dict[str, Any] = {"input_data_format": "channels_last", "return_tensors": "pt"}
    if usual := image_processor.size.get("shortest_edge"):
        # Enlarging a frame adds no detail, and takes up to three times as long.
        side = min(image.shape[:2])
        shortest = min(usual, max(side, min(_MAX_ENLARGEMENT * side, _ENLARGE_UP_TO_PX)))
        settings["size"] = dict(image_processor.size) | {"shortest_edge": shortest}
    return settings
