"""Every stage, in the order of the work."""

from evdata.calibrate import stages as calibrate
from evdata.capture import stages as capture
from evdata.core.stage import Stage
from evdata.export import stages as export
from evdata.ingest import label_stages as label_import
from evdata.ingest import stages as ingest
from evdata.label import stages as label
from evdata.publish import stages as publish
from evdata.quality import stages as quality
from evdata.review import stages as review
from evdata.simulate import stages as simulate
from evdata.simulate.ball import stages as simulate_ball
from evdata.simulate.forest import stages as forest
from evdata.store import stages as store
from evdata.sync import stages as sync
from evdata.tasks import stages as tasks
from evdata.tasks.avoid import stages as avoid
from evdata.tasks.ball import stages as ball
from evdata.tasks.ball.see import stages as ball_seeing
from evdata.tasks.drone import live_stages as drone_live
from evdata.tasks.drone import stages as drone

STAGES: dict[str, Stage] = {
    stage.name: stage
    for package in (
        capture,
        ingest,
        simulate,
        forest,
        simulate_ball,
        sync,
        calibrate,
        label,
        label_import,
        review,
        tasks,
        store,
        publish,
        export,
        drone,
        drone_live,
        avoid,
        ball,
        ball_seeing,
        quality,
    )
    for stage in package.STAGES
}
