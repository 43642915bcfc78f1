"""An ultralytics detection network on event frames."""

import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from evdata.core.errors import FormatError, one_line
from evdata.formats.run_folder import Card
from evdata.formats.yolo_weights import ultralytics
from evdata.tasks.checkpoint import Checkpoint
from evdata.tasks.drone import architecture
from evdata.tasks.drone.frames import Scaling
from evdata.tasks.drone.loss import Terms, detection_loss
from evdata.tasks.training import Batch, best_device, mixed_precision


class Network(torch.nn.Module):
    """From (n, channels, h, w) frames to (n, 4 + classes, candidates): centre, sides and scores."""

    def __init__(
        self, config: architecture.Config, classes: int, channels: int = 2, scaling: Scaling = "log"
    ) -> None:
        super().__init__()
        self._scaling, build = scaling, ultralytics("nn.tasks").DetectionModel
        try:
            self.yolo = build(copy.deepcopy(config), channels, classes, verbose=False)
        except (TypeError, RuntimeError, KeyError) as error:
            raise FormatError(
                f"this network needs more than a frame ({one_line(error)[:100]}); "
                "give a YOLO for boxes, masks or poses"
            ) from None
        self.yolo.args = ultralytics("cfg").get_cfg()
        self.head.dynamic = self.head.export = True
        self.stride = int(self.yolo.stride.max())
        self.to(best_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> Self:
        """Ready to detect."""
        card, config, state = checkpoint
        network = cls(config, len(card.classes), config["channels"], config.get("scaling", "log"))
        network.yolo.load_state_dict(state)
        network.yolo.eval().fuse(verbose=False)
        if network.head.reg_max > 1:
            network.head.dfl = _MeanOfBins(network.head.reg_max)
        return network

    @property
    def head(self) -> Any:
        return self.yolo.model[-1]

    @property
    def reach(self) -> float:
        return architecture.reach(self.stride, self.head.reg_max)

    def checkpoint(self, card: Card) -> Checkpoint:
        return Checkpoint(card, self.yolo.yaml | {"scaling": self._scaling}, self.yolo.state_dict())

    def forward(self, frames: torch.Tensor) -> Any:
        values = frames.float()
        if self._scaling != "none":
            values = values.log1p() if self._scaling == "log" else values / 255
        return self.yolo(values)

    @torch.inference_mode()
    def infer(self, frames: NDArray[np.float32]) -> NDArray[np.float32]:
        """As a `Detector` calls it."""
        if self.training:
            self.eval()
        return self(torch.from_numpy(frames).to(best_device())).cpu().numpy()

    def loss(self, batch: Batch, own_scores: bool = True) -> tuple[torch.Tensor, Terms]:
        with mixed_precision():
            raw = self(batch["events"].contiguous(memory_format=torch.channels_last))
        return detection_loss(self._criterion, raw, batch, own_scores)

    @cached_property
    def _criterion(self) -> Any:
        return self.yolo.init_criterion()


class _MeanOfBins(torch.nn.Module):
    """ultralytics' DFL layer without Softmax, which takes onnxruntime as long as all the rest."""

    def __init__(self, bins: int) -> None:
        super().__init__()
        self._bins = bins

    def forward(self, logits: torch.Tensor) -> torch.Tensor:
        by_edge = logits.reshape(logits.shape[0], 4, self._bins, -1)
        weights = (by_edge - by_edge.amax(2, keepdim=True)).exp()
        distances = torch.arange(self._bins, dtype=weights.dtype, device=weights.device)
        return (weights * distances[:, None]).sum(2) / weights.sum(2)
