"""`deploy ball`."""

from evdata.core.errors import NotReadyError
from evdata.store.change import Outcome
from evdata.store.dataset import open as open_dataset
from evdata.tasks.ball.see.learning import examples_in
from evdata.tasks.ball.see.network import export
from evdata.tasks.ball.see.stages import DeployBall
from evdata.tasks.ball.see.truth import labelled_in
from evdata.tasks.checkpoint import Checkpoint
from evdata.tasks.onnx_export import deployed, to_int8


def deploy(options: DeployBall) -> Outcome:
    model = export(Checkpoint.load(options.weights, "ball"))
    if options.int8:
        recordings = open_dataset(options.int8).values()
        labelled = [each for r in recordings for each in labelled_in(r, "events", "train")]
        if not (examples := examples_in(labelled)):
            raise NotReadyError(
                f"{options.int8} has no labelled flight in its train split; run `evdata label ball`"
                " and `evdata split`"
            )
        inputs = {name: examples[name].float().numpy() for name in ("pattern", "measures")}
        model = to_int8(model, [inputs], op_types_to_quantize=["Gemm"])
    return deployed(model, options.out)
