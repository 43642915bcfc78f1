"""Writes a policy as an ONNX file of its own."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from numpy.typing import NDArray

from evdata.store.change import Outcome
from evdata.store.dataset import open as open_dataset
from evdata.tasks.avoid.network import export
from evdata.tasks.avoid.pilot import Pilot
from evdata.tasks.avoid.stages import SHIPPED, DeployAvoid
from evdata.tasks.avoid.takes import Takes
from evdata.tasks.checkpoint import Checkpoint
from evdata.tasks.onnx_export import deployed, to_int8
from evdata.tasks.runtime import OnnxModel

_TAKES, _WINDOWS, _EVERY = 16, 90, 6


def deploy(options: DeployAvoid) -> Outcome:
    model = export(Checkpoint.load(options.weights or SHIPPED, "avoid"))
    if options.int8:
        takes = Takes(open_dataset(options.int8), "train").require_some()
        model = to_int8(model, _examples(OnnxModel(model), takes))
    return deployed(model, options.out)


def _examples(policy: OnnxModel, takes: Takes) -> Iterator[dict[str, NDArray[Any]]]:
    """With the states that the network really reaches."""
    for take in takes.all[:_TAKES]:
        pilot = Pilot(policy)
        for number, moment in enumerate(islice(take.moments(), _WINDOWS)):
            state, mask = pilot.state, pilot.on_mask(moment.mask).mask
            if number % _EVERY == 0:
                yield {"mask": mask[None], "state": state}
