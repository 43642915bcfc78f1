"""A square of events on a known path, and a real ONNX detector that is simple enough to trust."""

import numpy as np
import torch

import evdata
from evdata.formats.run_folder import Card
from evdata.tasks.drone.frames import Framing
from evdata.tasks.onnx_export import to_onnx

SIZE, SIDE, TOP, START_US = (160, 120), 16, 50, 5_000_000


def left_at(t):
    return 10 + 120 * (np.asarray(t) - START_US) / 1e6


def square_events(seconds=1.0, hidden=(0, 0)):
    """It gives no events between the two `hidden` seconds."""
    random = np.random.default_rng(0)
    elapsed = np.arange(0, seconds, 1 / 40_000)
    t = START_US + np.rint(1e6 * elapsed[(elapsed < hidden[0]) | (elapsed >= hidden[1])])
    x, y = np.floor(random.random((2, len(t))) * SIDE + [left_at(t), np.full(len(t), TOP)])
    return evdata.Events(t, x, y, random.integers(0, 2, len(t)), SIZE)


class _CentreOfMass(torch.nn.Module):
    def forward(self, frames):
        counts = frames.sum(1)
        total = counts.sum((1, 2)) + 1e-6
        x, y = (
            (line * (torch.ones_like(line).cumsum(1) - 0.5)).sum(1) / total
            for line in (counts.sum(1), counts.sum(2))
        )
        side = torch.ones_like(x) * SIDE
        return torch.stack([x, y, side, side, 0.9 * (total > 100)], 1)[..., None]


def write_model(path, **framing):
    card = Card(
        task="drone",
        label_set="events",
        classes=["square"],
        **Framing(margin=32, **framing).card_fields(),
        **dict.fromkeys(["dataset_tags", "train_recordings", "train_content"], ()),
        dataset_version=1,
        dataset_digest="",
        options={},
        fingerprint="",
    )
    example, axes = {"frames": torch.zeros(1, 2, 32, 32)}, {"frames": {0: "n", 2: "h", 3: "w"}}
    path.write_bytes(to_onnx(_CentreOfMass(), card, example, ["found"], axes))
    return path
