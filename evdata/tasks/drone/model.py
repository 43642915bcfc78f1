"""An ultralytics detection network on event counts, and its checkpoint."""

import copy
from pathlib import Path
from typing import Any, Self

import torch
import torchvision

from evdata.core.boxes import Origin, area, clip, from_corners
from evdata.core.errors import NotFoundError
from evdata.core.samples import Rows
from evdata.formats.run_folder import Card
from evdata.formats.yolo_weights import read_yolo, ultralytics
from evdata.tasks.checkpoint import Checkpoint
from evdata.tasks.drone.frames import CHANNELS, Counts
from evdata.tasks.training import Batch, best_device

_NMS_IOU = 0.5
_MAX_CANDIDATES, _MAX_DETECTIONS = 3000, 100
_FIRST_LAYER = "model.0.conv.weight"


class Network(torch.nn.Module):
    def __init__(self, architecture: str | dict[str, Any], classes: int) -> None:
        super().__init__()
        config = (
            f"{architecture}.yaml" if isinstance(architecture, str) else copy.deepcopy(architecture)
        )
        try:
            self.yolo = ultralytics("nn.tasks").DetectionModel(
                config, CHANNELS, classes, verbose=False
            )
        except FileNotFoundError:
            raise NotFoundError(
                f"ultralytics has no model {architecture!r}; try yolov5n, yolov8n or yolo11n"
            ) from None
        self.yolo.args = ultralytics("cfg").get_cfg()
        self.to(best_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]

    @classmethod
    def adapted(cls, path: Path, classes: list[str]) -> tuple[Self, Card | None, list[str]]:
        """Start from our own or an ultralytics checkpoint, with notes on what had to change."""
        if stored := Checkpoint.read(path):
            card, config, state = stored
            card.require_task("drone", path)
            names = card.classes
        else:
            source = read_yolo(path).model
            card, config, state, names = (
                None,
                source.yaml,
                source.float().state_dict(),
                list(source.names.values()),
            )
        network, notes = cls(config, len(classes)), []
        if (channels := state[_FIRST_LAYER].shape[1]) != CHANNELS:
            # Each polarity gets the filters' response to brightness, whatever its colour.
            state[_FIRST_LAYER] = (state[_FIRST_LAYER].sum(1, keepdim=True) / CHANNELS).repeat(
                1, CHANNELS, 1, 1
            )
            notes.append(f"the first layer was adapted from {channels} to {CHANNELS} channels")
        if names != classes:
            state = {key: value for key, value in state.items() if not network._scores_classes(key)}
            notes.append(f"the class scores start afresh, for {', '.join(classes)}")
        own = network.yolo.state_dict()
        fitting = {
            key: value
            for key, value in state.items()
            if key in own and own[key].shape == value.shape
        }
        network.yolo.load_state_dict(fitting, strict=False)
        return (
            network,
            card,
            [f"{len(fitting)} of {len(own)} tensors come from {path.name}", *notes],
        )

    @classmethod
    def load(cls, path: Path) -> tuple[Self, Card]:
        card, config, state = Checkpoint.load(path, "drone")
        network = cls(config, len(card.classes))
        network.yolo.load_state_dict(state)
        network.yolo.eval().fuse(verbose=False)
        return network, card

    def checkpoint(self, card: Card) -> Checkpoint:
        config = {key: value for key, value in self.yolo.yaml.items() if key != "yaml_file"}
        return Checkpoint(card, config, self.yolo.state_dict())

    def loss(self, batch: Batch) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        counts, (corner, sides) = batch["events"], batch["boxes"].split(2, dim=1)
        size = sides.new_tensor(counts.shape[:-3:-1])
        targets = {
            "batch_idx": batch["box_sample"],
            "cls": batch["box_class"][:, None].float(),
            "bboxes": torch.cat([(corner + sides / 2) / size, sides / size], dim=1),
        }
        total, terms = self.yolo({**targets, "img": self._input(counts)})
        return total.sum() / len(counts), terms

    @torch.inference_mode()
    def detect(self, counts: Counts, t: int, min_score: float) -> Rows:
        self.eval()
        (_, height, width), stride = counts.shape, int(self.yolo.stride.max())
        padded = torch.nn.functional.pad(
            torch.from_numpy(counts), (0, -width % stride, 0, -height % stride)
        )
        output = self.yolo(self._input(padded[None].to(best_device())))[0][0].T.float().cpu()
        scores, classes = output[:, 4:].max(dim=1)
        best = scores.argsort(descending=True)[:_MAX_CANDIDATES]
        best = best[scores[best] >= min_score]
        edges = torchvision.ops.box_convert(output[best, :4], "cxcywh", "xyxy")
        kept = torchvision.ops.batched_nms(edges, scores[best], classes[best], _NMS_IOU)[
            :_MAX_DETECTIONS
        ]
        inside, best = clip(edges[kept].numpy(), (width, height)), best[kept]
        boxes = from_corners(
            inside,
            t=t,
            score=scores[best].numpy(),
            class_id=classes[best].numpy(),
            origin=Origin.DETECTED,
        )
        return boxes[area(inside) > 0]

    def _input(self, counts: torch.Tensor) -> torch.Tensor:
        # Most counts are 1 to 3, which ultralytics' division by 255 would erase.
        return counts.float().log1p().contiguous(memory_format=torch.channels_last)

    def _scores_classes(self, key: str) -> bool:
        head = f"model.{len(self.yolo.model) - 1}."
        return key.startswith(head) and "cv3" in key and key.split(".")[-2] == "2"
