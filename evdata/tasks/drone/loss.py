"""ultralytics' detection loss, with boxes that do not count, and scores that mean a hit."""

from typing import Any

import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from evdata.formats.yolo_weights import ultralytics
from evdata.tasks.training import Batch

Terms = dict[str, torch.Tensor]

_CERTAINLY_NOT = -30.0
"""A score's logit that gives neither loss nor gradient."""
_HIT_IOU, _HIT_SHARPNESS = 0.5, 12


def detection_loss(
    criterion: Any, raw: dict[str, Any], batch: Batch, own_scores: bool
) -> tuple[torch.Tensor, Terms]:
    """Of a network's `raw` output for a batch of `Crops`.

    ultralytics shares one object's score among the cells that see it, by the sixth power of their
    overlap. Loosely drawn labels then leave a plain drone at 0.35, no higher than clutter. With
    `own_scores`, each cell learns instead whether its own box is a hit.
    """
    counts, size = batch["box_counts"], batch["events"].shape[:-3:-1]
    edges, samples, classes = (batch[f"box_{key}"][counts] for key in ("edges", "sample", "class"))
    # The criterion takes only shapes and a type from the features.
    grids = [level[:, :1].float() for level in raw["feats"]]
    cells, strides = ultralytics("utils.tal").make_anchors(grids, criterion.stride)
    distances, scores = raw["boxes"].float(), raw["scores"].float()
    is_free = _within(cells * strides, batch, ~counts) & ~_within(cells * strides, batch, counts)
    scores = scores.masked_fill(is_free[:, None], _CERTAINLY_NOT)

    start, end = (edges / edges.new_tensor(size * 2)).split(2, dim=1)
    middles_and_sides = torch.cat([(start + end) / 2, end - start], dim=1)
    (is_assigned, numbers, *_), losses, terms = criterion.get_assigned_targets_and_loss(
        {"boxes": distances, "scores": scores, "feats": grids},
        {"batch_idx": samples, "cls": classes[:, None].float(), "bboxes": middles_and_sides},
    )
    if not own_scores:
        return losses.sum(), terms

    sample, cell = is_assigned.nonzero(as_tuple=True)
    box = torch.searchsorted(samples, sample.contiguous()) + numbers[sample, cell].long()
    predicted = criterion.bbox_decode(cells[cell], distances.detach()[sample, :, cell][None])[0]
    wanted = torch.zeros_like(scores)
    wanted[sample, classes[box], cell] = _merit(predicted * strides[cell], edges[box])
    scoring = binary_cross_entropy_with_logits(scores, wanted, reduction="sum") / max(len(box), 1)
    return losses[0] + scoring + losses[2], terms | {"cls_loss": scoring.detach()}


def _merit(predicted: torch.Tensor, true: torch.Tensor) -> torch.Tensor:
    """Near 0 for a miss. Among hits it still rises, so that the best box outranks the others."""
    overlap = ultralytics("utils.metrics").bbox_iou(predicted, true, xywh=False)[:, 0]
    return torch.sigmoid(_HIT_SHARPNESS * (overlap - _HIT_IOU)) * (1 + overlap) / 2


def _within(points: torch.Tensor, batch: Batch, chosen: torch.Tensor) -> torch.Tensor:
    """(samples, points): whether a point lies in one of a sample's chosen boxes."""
    edges, sums = batch["box_edges"][chosen], points.new_zeros(len(batch["events"]), len(points))
    inside = ((points > edges[:, None, :2]) & (points < edges[:, None, 2:])).all(-1)
    return sums.index_add(0, batch["box_sample"][chosen], inside.float()) > 0
