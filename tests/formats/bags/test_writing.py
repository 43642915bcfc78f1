from collections import defaultdict

import eventcv
import numpy as np
import pytest
from importRosbag.importRosbag import importRosbag
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from rosbags.rosbag1 import Reader
from scipy.spatial.transform import Rotation

import evdata
from evdata.core.camera import Camera
from evdata.core.rig import Rig
from evdata.core.samples import COMMAND, IMU, POSE, TRIGGER, Frame
from evdata.formats.bags.writing import write_mcap, write_ros1
from evdata.formats.hints import Hints
from evdata.formats.reading import open_source
from evdata.formats.source import Source, StreamInfo
from tests.formats.bags.support import EPOCH_US, noise, read_all
from tests.support import random_events, square_frames, video_file

WRITERS = {".bag": write_ros1, ".mcap": write_mcap}
RGB, DEPTH = noise(0, (6, 8, 3)), noise(1, (6, 8), "u2")
RGB_FROM_EVENTS = np.eye(4)
RGB_FROM_EVENTS[:3] = np.c_[Rotation.from_rotvec([0.1, 0.2, 0.3]).as_matrix(), [0.05, 0, 0.01]]


def content(start):
    return {
        "events": random_events(0, 3000, start=start),
        "rgb": Frame(start, RGB),
        "depth": Frame(start + 5, DEPTH),
        "imu": np.array([(start + 1, (1, 2, 3), (4, 5, 6))], IMU),
        "triggers": np.array([(start + 2, 3, 1), (start + 9_000_000, 3, 0)], TRIGGER),
        "poses": np.array([(start + 3, (1, 2, 3), (0, 0.6, 0, 0.8))], POSE),
        "commands": np.array([(start + 4, (4, 5, 6), (7, 8, 9))], COMMAND),
    }


def written(path, start=EPOCH_US, depth_scale=0.001):
    streams = {name: StreamInfo(name) for name in ("imu", "triggers", "poses", "commands")}
    streams["events"], streams["rgb"] = (
        StreamInfo("events", (320, 240)),
        StreamInfo("frames", (8, 6)),
    )
    streams["depth"] = StreamInfo("depth", (8, 6), "depth", depth_scale=depth_scale)
    lens = {"focal": (9, 10), "centre": (4, 3), "coefficients": (0.1, 0.2, 0, 0)}
    rig = Rig(
        cameras={
            "events": Camera(model="equidistant", size=(320, 240), **lens),
            "rgb": Camera(model="radtan", size=(8, 6), **lens),
        },
        camera_from_rig={"events": np.eye(4).tolist(), "rgb": RGB_FROM_EVENTS.tolist()},
    )
    WRITERS[path.suffix](
        path, Source("test", "test", streams, iter(content(start).items()), rig=rig)
    )
    return path


def test_other_readers_read_the_ros1_bag(tmp_path):
    path, events = written(tmp_path / "a.bag"), content(EPOCH_US)["events"]
    theirs = eventcv.load(str(path), topic="/evdata/events").numpy()
    assert np.array_equal(theirs, np.c_[events.x, events.y, events.t, events.p])
    types = ["sensor_msgs/Image", "sensor_msgs/Imu", "sensor_msgs/CameraInfo"]
    types += ["geometry_msgs/PoseStamped", "geometry_msgs/TwistStamped"]
    topics = importRosbag(str(path), log="ERROR", disable_bar=True, importTypes=types)
    assert np.array_equal(topics["/evdata/rgb/image_raw"]["frames"][0], RGB)
    assert topics["/evdata/imu"]["acc"].tolist() == [[1, 2, 3]]
    assert topics["/evdata/poses"]["point"].tolist() == [[1, 2, 3]]
    assert topics["/evdata/commands"]["linV"].tolist() == [[4, 5, 6]]
    assert topics["/evdata/camera_info"]["K"].ravel().tolist() == [9, 0, 4, 0, 10, 3, 0, 0, 1]
    with Reader(path) as reader:
        digests = {connection.msgtype: connection.digest for connection in reader.connections}
    # ROS 1 refuses a type whose MD5 is not that of its own definition.
    assert digests["dvs_msgs/msg/EventArray"] == "5e8beee5a6c107e504c2e78903c224b8"


def test_another_reader_reads_the_mcap(tmp_path):
    topics, events = defaultdict(list), content(EPOCH_US)["events"]
    with written(tmp_path / "a.mcap", depth_scale=0.00025).open("rb") as file:
        reader = make_reader(file, validate_crcs=True, decoder_factories=[DecoderFactory()])
        for _, channel, _, message in reader.iter_decoded_messages():
            topics[channel.topic.removeprefix("/evdata/")].append(message)
    rows = [
        (packet.time_base + dt) // 1000
        for packet in topics["events"]
        for dt in np.frombuffer(packet.events, "<u4")[::2].tolist()
    ]
    assert rows == events.t.tolist()
    words = np.frombuffer(b"".join(p.events for p in topics["events"]), "<u2").reshape(-1, 4)
    assert np.array_equal(words[:, 2:], np.c_[events.x, events.y | events.p.astype("u2") << 15])
    assert topics["rgb/image_raw"][0].data == RGB.tobytes()
    metres = np.frombuffer(topics["depth/image_raw"][0].data, "<f4")
    assert metres == pytest.approx(DEPTH.ravel() * 0.00025)
    assert topics["imu"][0].angular_velocity.x == 4 and topics["imu"][0].linear_acceleration.z == 3
    assert topics["poses"][0].pose.orientation.w == 0.8
    assert topics["commands"][0].twist.angular.y == 8
    assert list(topics["rgb/camera_info"][0].d) == [0.1, 0.2, 0, 0, 0]
    link = topics["/tf_static"][0].transforms[1]
    assert link.child_frame_id == "rgb"
    assert link.transform.translation.x == pytest.approx(np.linalg.inv(RGB_FROM_EVENTS)[0, 3])


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize(
    ("start", "read_start"), [(EPOCH_US,) * 2, (0, 0), (-1_500_000, 1_500_000)]
)
def test_everything_reads_back_on_one_clock(tmp_path, suffix, start, read_start):
    source, streams = read_all(written(tmp_path / f"a{suffix}", start))
    expected = content(read_start)
    assert streams.pop("events") == expected.pop("events")
    for name in ("rgb", "depth"):
        (found,), frame = streams.pop(name), expected.pop(name)
        assert found.t == frame.t and np.array_equal(found.pixels, frame.pixels)
    assert {n: rows.tobytes() for n, rows in streams.items()} == {
        n: rows.tobytes() for n, rows in expected.items()
    }
    assert len({info.clock for info in source.streams.values()}) == 1
    assert source.rig.transform("events", "rgb") == pytest.approx(RGB_FROM_EVENTS)
    assert (source.notes, source.skipped, source.cut_short) == ([], {}, None)


def test_video_is_written_as_images(tmp_path):
    video = video_file(tmp_path / "a.mp4", square_frames([(10, 10), (20, 10), (30, 10)]))
    write_mcap(tmp_path / "a.mcap", open_source(video, Hints()))
    frames = read_all(tmp_path / "a.mcap")[1]["rgb"]
    assert [frame.t for frame in frames] == [0, 40_000, 80_000]
    assert frames[2].pixels[15, 35, 0] < 60 < frames[0].pixels[15, 35, 0]


def test_times_that_ros_cannot_hold_are_refused(tmp_path):
    with pytest.raises(evdata.EvdataError, match="2038"):
        written(tmp_path / "a.bag", 2 * EPOCH_US)
