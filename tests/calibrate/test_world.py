import numpy as np
import pytest
import yaml

import evdata
from evdata import EvdataError, stages
from tests.calibrate.scenes import (
    MATRIX,
    SIZE,
    drawing,
    ingest_photos,
    photo,
    pose_error,
    target_file,
    views,
)
from tests.calibrate.test_rigs import camchain, pose

RIGHT_FROM_LEFT = pose((0, 0.05, 0), (-0.05, 0, 0))
CORNERS = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]) * [1.37, 0.7625, 0]


def import_rig(dataset, right_from_left=RIGHT_FROM_LEFT):
    path = camchain(dataset.parent / "c.yaml", right_from_left, size=SIZE)
    chain = yaml.safe_load(path.read_text().partition("\n")[2])
    lens = {"intrinsics": MATRIX[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()}
    path.write_text(yaml.safe_dump({name: entry | lens for name, entry in chain.items()}))
    return stages.rig_import(dataset, path, ["cam0=left", "cam1=right"])


def corners(camera_from_world, order):
    inside = (CORNERS[order] @ camera_from_world[:3, :3].T + camera_from_world[:3, 3]) @ MATRIX.T
    return ",".join(map(str, (inside[:, :2] / inside[:, 2:]).ravel()))


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 2, 1, 0]])
def test_a_table_s_corners_put_z_up_either_way_round(dataset, order):
    import_rig(dataset)
    left = views(1, distance=4)[0]
    stages.rig_world(dataset, corners={"right": corners(RIGHT_FROM_LEFT @ left, order)})
    found = evdata.open(dataset).rig("default").world_from("left")
    np.testing.assert_allclose(found, np.linalg.inv(left), atol=1e-4)
    assert import_rig(dataset).status == "unchanged"
    assert (
        "world frame must be set again"
        in import_rig(dataset, pose(translation=(0.1, 0, 0))).summary
    )


def test_corners_that_start_on_a_short_side_are_refused(dataset):
    import_rig(dataset)
    with pytest.raises(EvdataError, match="check their order"):
        stages.rig_world(dataset, corners={"left": corners(views(1, distance=4)[0], [1, 2, 3, 0])})


def test_a_lying_board(dataset, tmp_path):
    left, sheet = views(1)[0], drawing("aprilgrid")
    ingest_photos(dataset, left=[photo(sheet, left)], right=[photo(sheet, RIGHT_FROM_LEFT @ left)])
    import_rig(dataset)
    stages.rig_world(dataset, "take", target=target_file(tmp_path, "aprilgrid"))
    degrees, millimetres = pose_error(
        evdata.open(dataset)["take"].rig.world_from("left"), np.linalg.inv(left)
    )
    assert degrees < 0.1 and millimetres < 0.5
