import numpy as np
import pytest
import torch

from evdata.core.camera import Camera
from evdata.tasks.avoid.architecture import FAR_M, PRESETS
from evdata.tasks.avoid.clips import CLIP_STEPS, batches, move
from evdata.tasks.avoid.heads import ColumnHead
from evdata.tasks.avoid.images import half_width, small_depth, small_mask
from evdata.tasks.avoid.network import Network, export
from evdata.tasks.avoid.objective import Objective, depth_loss
from evdata.tasks.avoid.pilot import Pilot
from evdata.tasks.avoid.stages import SHIPPED
from evdata.tasks.avoid.tracks import Tracks
from evdata.tasks.avoid.vit import VitHead
from evdata.tasks.checkpoint import Checkpoint
from evdata.tasks.runtime import OnnxModel

SMALL = PRESETS["small"]


def millions(module):
    return round(sum(each.numel() for each in module.parameters()) / 1e6, 1)


@pytest.fixture
def tracks(tmp_path):
    """Two tracks, in which a step's mask, depth and steering all tell its number."""
    with (tmp_path / "tracks").open("w+b") as file:
        tracks = Tracks(SMALL, file)
        for numbers in (range(1, 41), range(101, 108)):
            tracks.add((np.full((128, 160), n), n / 200, n / 200, 0) for n in numbers)
        yield tracks


def test_the_paper_preset_has_the_papers_sizes():
    network = Network(PRESETS["paper"])
    assert [millions(part) for part in (network.perception, network.head, VitHead())] == [
        9.9,
        0.9,
        3.6,
    ]
    with torch.no_grad():
        depth, *_ = network(torch.zeros(1, 260, 346), torch.zeros(1, sum(network.state_sizes) + 1))
    assert depth.shape[:0:-1] == PRESETS["paper"].depth_size


@pytest.mark.parametrize(("head", "view"), [("columns", 0.6), ("conv", 1), ("vit", 1)])
def test_onnx_a_window_at_a_time_equals_torch_on_the_sequence(head, view):
    torch.manual_seed(0)
    network = Network(SMALL.model_copy(update={"head": head, "half_width": view})).eval()
    plain = network.architecture.model_dump(mode="json")
    card = Checkpoint.load(SHIPPED, "avoid").card.model_copy(update={"settings": plain})
    pilot = Pilot(OnnxModel(export(Checkpoint(card, plain, network.state_dict()))))
    masks, answers, drifts = np.random.default_rng(0).random((4, 260, 346)) < 0.3, [], []
    for mask in masks:
        drifts.append([pilot.state[0, -1]])
        answers.append(pilot.on_mask(mask.view(np.uint8)))
    memory, plans = (torch.zeros(1, size) for size in network.state_sizes)
    with torch.no_grad():
        given = torch.tensor(np.array([answer.mask for answer in answers]))[:, None]
        depth, memory = network.perception(given / 255, memory)
        output, _ = network.head(network.as_in_flight(depth), torch.tensor(drifts), plans)
    np.testing.assert_allclose([a.depth for a in answers], FAR_M * depth[:, 0], atol=1e-3)
    np.testing.assert_allclose(
        [a.steer for a in answers], network.head.steer(output)[:, 0], atol=1e-4
    )
    np.testing.assert_allclose(pilot.state[:, : memory.shape[1]], memory, atol=1e-4)


def test_two_good_gaps_give_one_of_them_and_not_the_trunk_between():
    head = ColumnHead((40, 32))
    scores = torch.where((head.slopes.abs() - 0.4).abs() < 0.05, 9.0, 0.0) + 0.1 * head.slopes
    assert head.steer(scores) == pytest.approx(0.4 / np.hypot(1, 0.4), abs=0.01)


def test_a_narrow_view_reaches_the_head_at_its_true_bearings():
    network = Network(SMALL.model_copy(update={"half_width": 0.5}))
    slopes = network.head.slopes
    seen = network.as_in_flight((0.5 * slopes).expand(1, 1, 32, 40))
    np.testing.assert_allclose(seen[0, 0, 16], slopes.clamp(-0.4875, 0.4875), atol=1e-5)
    hd = Camera(model="radtan", size=(1280, 720), focal=(960, 960), centre=(640, 360))
    assert half_width(hd) == 0.5


def test_depth_loss_favours_what_is_near_and_ignores_what_is_unknown():
    predicted = torch.tensor([0.2, 1.0, 0.5], requires_grad=True)
    loss = depth_loss(predicted, torch.tensor([0.1, 0.9, np.nan]))
    loss.backward()
    assert loss.item() == pytest.approx((0.01 / 0.2 + 0.01 / 1.0) / 2)
    assert predicted.grad.tolist() == pytest.approx([0.5, 0.1, 0])


@pytest.mark.parametrize(
    ("learn", "reaches"),
    [
        ("joint", {"depth_loss": ["perception"], "steering_loss": ["perception", "head"]}),
        ("independent", {"depth_loss": ["perception"], "steering_loss": ["head"]}),
        ("no-depth", {"steering_loss": ["perception", "head"]}),
        ("perception", {"depth_loss": ["perception"]}),
    ],
)
def test_each_way_of_learning_sends_its_gradients_where_it_says(tracks, learn, reaches):
    network = Network(SMALL)
    _, terms = Objective(network, learn)(next(batches(tracks, 2, np.random.default_rng(0))))
    found = {}
    for name, term in terms.items():
        network.zero_grad()
        term.backward(retain_graph=True)
        parts = network.named_children()
        found[name] = [n for n, part in parts if any(p.grad is not None for p in part.parameters())]
    assert found == reaches


def test_a_lane_goes_on_where_it_was_and_never_crosses_tracks(tracks):
    stream, latest, seen = batches(tracks, 2, np.random.default_rng(0)), {}, set()
    for batch in (next(stream) for _ in range(200)):
        numbers = (200 * batch["steer"]).round().int()
        for lane, clip in enumerate(numbers.T.tolist()):
            key, sign = (int(batch["group"]), lane), np.sign(clip[0])
            assert len(clip) == CLIP_STEPS
            assert set(np.diff(clip)) <= {0, sign}
            assert batch["is_new"][lane] or clip[0] == latest[key] + sign
            assert round(200 * batch["depth"][0, lane, 16, 20].item()) == abs(clip[0])
            latest[key] = clip[-1]
            seen.update(clip)
    assert {1, -1, 40, 101, 107, -107} <= seen


def test_a_flip_turns_the_steering_and_a_roll_moves_mask_and_depth_alike(tracks):
    step = tracks.steps[:1].copy()[0]
    step["mask"], step["depth"], step["steer"], step["drift"] = 0, 1, 0.5, 0.2
    step["mask"][:, 32:64], step["depth"][:, 8:16] = 255, 0.25
    move(step, 20, is_flipped=True)
    assert (step["steer"], step["drift"]) == pytest.approx((-0.5, -0.2))
    assert np.isnan(step["depth"][0, 0])
    assert step["depth"][16, 28] == 0.25
    assert np.mean((step["mask"][2::4, 2::4] > 0) == (step["depth"] == 0.25)) > 0.97
    top, bottom = (np.flatnonzero(step["mask"][row]).mean() for row in (32, 96))
    assert abs(top - bottom) / 160 * 346 / 130 == pytest.approx(np.tan(np.radians(20)), abs=0.02)


@pytest.mark.parametrize("size", [(128, 128), (240, 180), (640, 480), (1280, 720)])
def test_any_sensor_gives_its_middle_and_holes_do_not_pull_depth(size):
    depth = np.full(size[::-1], 3, np.float32)
    depth[::3, ::2], depth[:, : size[0] // 2] = np.nan, np.nan
    small = small_depth(depth, (40, 32))
    assert np.isnan(small[:, :20]).all()
    np.testing.assert_allclose(small[:, 20:], 3 / FAR_M, rtol=1e-5)
    assert (small_mask(np.ones(size[::-1], np.uint8), (160, 128)) == 255).all()
