"""Names, clocks, small samples and the rig."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import evdata
from evdata import stages
from evdata.formats.bags.naming import prefixes
from tests.formats.bags.support import EPOCH_US, SUFFIXES, Recorder, read_all
from tests.support import random_events

GREY = np.zeros((24, 32), "u1")
K = np.array([[30, 0, 15.5], [0, 31, 11.5], [0, 0, 1]])


@pytest.fixture
def stereo(tmp_path):
    bag = Recorder(tmp_path / "a.bag")
    for seed, side in enumerate(("left", "right")):
        bag.event_arrays(
            f"/davis/{side}/events", random_events(seed, 200, (32, 24), start=EPOCH_US)
        )
        bag.image(f"/davis/{side}/image_raw", EPOCH_US, GREY, "mono8")
    bag.imu("/davis/left/imu", EPOCH_US, (0, 0, 9.8), (0, 0, 0))
    bag.add("/rosout", EPOCH_US, bag.new("std_msgs/String", "hello"))
    return bag


def test_only_kinds_with_several_topics_take_a_prefix(stereo, dataset):
    stages.ingest(dataset, "take", stereo.save())
    recording = evdata.open(dataset)["take"]
    assert set(recording) == {"left.events", "right.events", "left.rgb", "right.rgb", "imu"}
    assert recording.share_pixels("left.events", "left.rgb")
    assert not recording.share_pixels("left.events", "right.rgb")
    streams = recording.record.streams
    assert streams["imu"].device == streams["left.events"].device != streams["right.rgb"].device
    assert recording.clock("right.events").offset_us == 0
    assert streams["imu"].source.skipped == {"/rosout": 1}


def test_topics_can_be_chosen(stereo):
    source, streams = read_all(stereo.save(), topics=["davis/right/*"])
    assert set(streams) == {"events", "rgb"} and "/davis/left/imu" in source.skipped
    with pytest.raises(evdata.EvdataError, match="did you mean '/davis/left/events'"):
        read_all(stereo.path, topics=["/davis/left/evnts"])
    with pytest.raises(evdata.EvdataError, match="has no topic that evdata reads"):
        read_all(stereo.path, topics=["/rosout"])


@pytest.mark.parametrize(
    ("topics", "words"),
    [
        (["/camera/color/image_raw", "/camera/infra1/image_rect_raw"], ["color", "infra1"]),
        (["/dvs/image_raw", "/dvs/image_color"], ["image_raw", "image_color"]),
        (["/imu", "/dvs/imu"], ["imu", "dvs"]),
        (["/a b", "/a-b"], ["a-b-1", "a-b-2"]),
    ],
)
def test_prefixes(topics, words):
    assert prefixes(topics) == words


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_imu_poses_and_commands(tmp_path, suffix):
    bag, position, rotation = Recorder(tmp_path / f"a{suffix}"), (1, 2, 3), (0, 0.6, 0, 0.8)
    twist = bag.new("geometry_msgs/Twist", bag.vector((4, 5, 6)), bag.vector((7, 8, 9)))
    pose = bag.pose(position, rotation)
    unsure = bag.new("geometry_msgs/PoseWithCovariance", pose, np.ones(36))
    moving = bag.new("geometry_msgs/TwistWithCovariance", twist, np.ones(36))
    bag.imu("/imu", EPOCH_US, (1, 2, 3), (4, 5, 6), frame="odd")
    bag.stamped("/a", "geometry_msgs/PoseStamped", EPOCH_US, pose)
    bag.stamped("/b", "geometry_msgs/PoseWithCovarianceStamped", EPOCH_US, unsure)
    bag.stamped("/c", "nav_msgs/Odometry", EPOCH_US, "base", unsure, moving)
    bag.add("/d", EPOCH_US + 9, bag.link(EPOCH_US, "world", "drone", position, rotation))
    bag.add("/e", EPOCH_US, pose)
    bag.stamped("/f", "geometry_msgs/TwistStamped", EPOCH_US, twist)
    bag.add("/g", EPOCH_US, twist)
    source, streams = read_all(bag.save())
    found = {name: np.hstack(rows[0].item()).tolist() for name, rows in streams.items()}
    assert found == {
        "imu": [EPOCH_US, 1, 2, 3, 4, 5, 6],
        **{f"{topic}.poses": [EPOCH_US, *position, *rotation] for topic in "abcde"},
        **{f"{topic}.commands": [EPOCH_US, 4, 5, 6, 7, 8, 9] for topic in "fg"},
    }
    assert source.notes[0].endswith("header stamps: /e, /g")


def frame_times(tmp_path, stamps, start=EPOCH_US):
    """Frames that arrive 40 ms apart."""
    bag = Recorder(tmp_path / "a.bag")
    for number, stamp in enumerate(stamps):
        bag.image("/cam/image", stamp, GREY, "mono8", arrival=start + 40_000 * number)
    source, streams = read_all(bag.save())
    return [frame.t for frame in streams["rgb"]], source


@pytest.mark.parametrize("stamp", [0, EPOCH_US - 5])
def test_zero_or_stuck_stamps_give_way_to_arrival_and_that_is_said(tmp_path, dataset, stamp):
    times, _ = frame_times(tmp_path, [stamp] * 5)
    assert times == list(range(EPOCH_US, EPOCH_US + 200_000, 40_000))
    stages.ingest(dataset, "take", tmp_path / "a.bag")
    (note,) = evdata.open(dataset)["take"].record.streams["rgb"].source.notes
    assert "timed by arrival" in note and "/cam/image" in note


def test_one_zero_stamp_stays_on_the_clock_of_the_others(tmp_path):
    times, source = frame_times(tmp_path, [5_000_000, 0, 5_080_000])
    assert times == [5_000_000, 5_040_000, 5_080_000]
    assert source.streams["rgb"].host_offset_us == EPOCH_US - 5_000_000
    assert "zero stamp" in source.notes[0]


def test_a_32_bit_clock_unwraps(tmp_path):
    true = [2**32 - 70_000 + 40_000 * number for number in range(5)]
    assert frame_times(tmp_path, [t % 2**32 for t in true])[0] == true


def test_a_repeated_stamp_is_counted(tmp_path):
    times, source = frame_times(tmp_path, [EPOCH_US + t for t in (0, 10, 10, 20)])
    assert len(times) == 3 and list(source.skipped.values()) == [1]


def test_a_clock_reset_is_refused_by_name(tmp_path):
    with pytest.raises(evdata.EvdataError, match=r"/cam/image .* runs back by 60\.000 s"):
        frame_times(tmp_path, [EPOCH_US, EPOCH_US - 60_000_000])


def test_a_replayed_bag_keeps_its_first_dates(tmp_path):
    _, source = frame_times(tmp_path, [EPOCH_US], start=EPOCH_US + 10**12)
    assert source.streams["rgb"].host_offset_us == 0


def test_a_script_that_wrote_topic_after_topic_did_not_move_their_clocks(tmp_path):
    bag = Recorder(tmp_path / "a.bag")
    for minute, name in enumerate("ab", 100):
        bag.image(f"/{name}/image", EPOCH_US, GREY, "mono8", arrival=EPOCH_US + minute * 60_000_000)
    assert [info.host_offset_us for info in read_all(bag.save())[0].streams.values()] == [0, 0]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_static_transforms_place_the_cameras(tmp_path, suffix):
    bag, turns = Recorder(tmp_path / f"a{suffix}"), Rotation.random(3, 0)
    for name, model, d in (
        ("a", "plumb_bob", [0.1, 0, 0, 0, 0.2]),
        ("b", "equidistant", [0.1] * 4),
    ):
        bag.image(f"/{name}/image_raw", EPOCH_US, GREY, "mono8")
        bag.camera_info(f"/{name}/camera_info", f"/{name}", (32, 24), K, d, model)
    shifts = np.array([[0.1, 0, 0], [0, 0.2, 0], [0, 0, 0.3]])
    for number, pair in enumerate([("base", "a"), ("base", "arm"), ("arm", "b")]):
        link = bag.link(0, *pair, shifts[number], turns[number].as_quat())
        bag.add("/tf_static", EPOCH_US, bag.new("tf2_msgs/TFMessage", [link]))
    source, _ = read_all(bag.save())
    in_b = np.array([1.0, 2, 3])
    in_base = turns[1].apply(turns[2].apply(in_b) + shifts[2]) + shifts[1]
    in_a = turns[0].inv().apply(in_base - shifts[0])
    assert (source.rig.transform("b.rgb", "a.rgb") @ [*in_b, 1])[:3] == pytest.approx(in_a)
    assert np.array_equal(source.rig["a.rgb"].matrix, K)
    assert source.rig["a.rgb"].coefficients == (0.1, 0, 0, 0, 0.2)
    assert source.rig["b.rgb"].model == "equidistant" and not source.skipped


def test_a_rectified_pair_is_placed_by_its_projections(stereo):
    turn = Rotation.from_rotvec([0, 0.02, 0])
    stereo.camera_info("/davis/left/camera_info", "", (32, 24), K)
    p = np.c_[K, [-30 * 0.1, 0, 0]]
    stereo.camera_info("/davis/right/camera_info", "", (32, 24), K, r=turn.as_matrix(), p=p)
    right_from_left = read_all(stereo.save())[0].rig.transform("left.events", "right.rgb")
    assert (right_from_left @ [0, 0, 1, 1])[:3] == pytest.approx(turn.inv().apply([-0.1, 0, 1]))


def test_cameras_with_one_default_frame_id_get_no_poses(stereo):
    stereo.camera_info("/davis/left/camera_info", "camera", (32, 24), K)
    stereo.camera_info("/davis/right/camera_info", "camera", (32, 24), K + np.diag([1, 1, 0]))
    link = stereo.link(0, "base", "camera", (0, 0, 1), (0, 0, 0, 1))
    stereo.add("/tf_static", EPOCH_US, stereo.new("tf2_msgs/TFMessage", [link]))
    rig = read_all(stereo.save())[0].rig
    assert len(rig.cameras) == 4 and not rig.camera_from_rig


def test_camera_info_that_is_empty_or_for_another_size_is_not_used(stereo):
    stereo.camera_info("/davis/left/camera_info", "l", (32, 24), np.zeros((3, 3)))
    stereo.camera_info("/davis/right/camera_info", "r", (64, 48), K)
    source, _ = read_all(stereo.save())
    assert source.rig is None
    assert "no calibration" in source.notes[0] and "another image size" in source.notes[-1]
