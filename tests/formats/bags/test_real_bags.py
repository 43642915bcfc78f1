import json

import numpy as np
import pytest

import evdata
from evdata import stages
from tests.formats.bags.support import read_all
from tests.support import real

FILES = [
    "triggers_evt3.bag",
    "room_evt3.db3",
    "rollover_libcaer.db3",
    "synthetic_mono.db3",
    "apriltags_libcaer_cmp.mcap",
]


@pytest.mark.parametrize("name", FILES)
def test_read_and_stored_events_equal_the_independent_truth(name, dataset):
    path, truth = real(f"events/{name}"), json.loads(real("events/truth.json").read_text())[name]
    events = evdata.read_events(path)
    stages.ingest(dataset, "take", path)
    recording = evdata.open(dataset)["take"]
    assert recording["events"].window(*recording["events"].span) == events
    assert recording.record.streams["events"].source.notes == []
    sums = [sum(column.tolist()) for column in events.columns]
    assert sums == [truth[key] for key in ("sum_t", "sum_x", "sum_y", "n_pos")]
    assert (len(events), list(events.size)) == (truth["n"], truth["size"])
    assert len(recording.get("triggers", ())) == truth.get("triggers", 0)


def test_a_realsense_bag_gives_its_frames_and_the_rig_that_librealsense_reads(dataset):
    rs = pytest.importorskip("pyrealsense2", exc_type=ImportError)
    path = real("depth/realsense.bag")
    stages.ingest(dataset, "take", path)
    recording = evdata.open(dataset)["take"]
    assert {name: len(recording[name]) for name in recording} == {"depth": 6, "rgb": 5}
    assert recording["depth"].scale == 0.001
    assert recording["depth"].times[0] == 1_747_141_385_125_357
    sensors = rs.context().load_device(str(path)).query_sensors()
    depth, colour = (s.get_stream_profiles()[0].as_video_stream_profile() for s in sensors)
    point = [0.2, -0.1, 0.9]
    moved = rs.rs2_transform_point_to_point(depth.get_extrinsics_to(colour), point)
    assert (recording.rig.transform("depth", "rgb") @ [*point, 1])[:3] == pytest.approx(moved, 1e-5)
    for name, profile in (("depth", depth), ("rgb", colour)):
        pixel = rs.rs2_project_point_to_pixel(profile.intrinsics, point)
        assert recording.rig[name].project(point) == pytest.approx(pixel, abs=1e-3)


def record_software_device(rs, path, compress, colour_format, frames):
    """Depth, colour and an accelerometer, on a hardware clock that wraps after two frames."""
    device, profiles = rs.software_device(), []
    sensors = [device.add_sensor(name) for name in ("Stereo Module", "RGB Camera", "Motion Module")]
    for uid, (kind, layout) in enumerate([("depth", "z16"), ("color", colour_format)]):
        lens, stream = rs.intrinsics(), rs.video_stream()
        lens.width, lens.height, lens.fx, lens.fy, lens.ppx, lens.ppy = 64, 48, 60, 61, 31.5, 23.25
        lens.model, lens.coeffs = rs.distortion.inverse_brown_conrady, [-0.05, 0.06, 1e-3, 0, 0]
        stream.type, stream.fmt = getattr(rs.stream, kind), getattr(rs.format, layout)
        stream.width, stream.height, stream.fps, stream.uid, stream.index = 64, 48, 30, uid, 0
        stream.bpp, stream.intrinsics = 2 + uid, lens
        profiles.append(sensors[uid].add_video_stream(stream))
    motion = rs.motion_stream()
    motion.type, motion.fmt, motion.uid, motion.fps = (
        rs.stream.accel,
        rs.format.motion_xyz32f,
        2,
        30,
    )
    profiles.append(sensors[2].add_motion_stream(motion))
    sensors[0].add_read_only_option(rs.option.depth_units, 0.00025)
    step = rs.extrinsics()
    step.rotation, step.translation = [0, 1, 0, -1, 0, 0, 0, 0, 1], [0.015, 0.002, 0.003]
    profiles[0].register_extrinsics_to(profiles[1], step)
    recorder = rs.recorder(str(path), device, compress)
    recorded = recorder.query_sensors()
    for sensor, profile in zip(recorded, profiles, strict=True):
        sensor.open(profile)
        sensor.start(lambda frame: None)
    for number, pair in enumerate(frames):
        samples = [rs.software_video_frame(), rs.software_video_frame(), rs.software_motion_frame()]
        for sample in samples:
            sample.timestamp = (2**32 - 50_000 + 33_000 * number) % 2**32 / 1000
            sample.domain, sample.frame_number = rs.timestamp_domain.hardware_clock, number
        for uid, pixels in enumerate(pair):
            sample = samples[uid]
            sample.pixels, sample.bpp, sample.stride = pixels, 2 + uid, 64 * (2 + uid)
            sample.profile, sample.depth_units = profiles[uid].as_video_stream_profile(), 0.00025
            sensors[uid].on_video_frame(sample)
        vector = rs.vector()
        vector.x, vector.y, vector.z = 1, 2, number
        samples[2].data, samples[2].profile = vector, profiles[2].as_motion_stream_profile()
        sensors[2].on_motion_frame(samples[2])
    recorder.pause()  # returns once the frames so far are written
    for sensor in recorded:
        sensor.stop()
        sensor.close()
    return lens, step


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("colour_format", ["rgb8", "bgr8"])
def test_what_the_realsense_recorder_writes_today(tmp_path, compress, colour_format):
    rs = pytest.importorskip("pyrealsense2", exc_type=ImportError)
    random, path = np.random.default_rng(0), tmp_path / "take.db3"
    frames = [
        (random.integers(0, 9000, (48, 64), "u2"), random.integers(0, 255, (48, 64, 3), "u1"))
        for _ in range(4)
    ]
    lens, step = record_software_device(rs, path, compress, colour_format, frames)
    source, streams = read_all(path)
    assert (source.cut_short, source.skipped, source.notes) == (None, {}, [])
    assert source.streams["depth"].depth_scale == 0.00025
    assert len({info.clock for info in source.streams.values()}) == 1
    times = [2**32 - 50_000 + 33_000 * number for number in range(4)]
    for name in ("depth", "rgb"):
        assert [frame.t for frame in streams[name]] == times
    for (depth, colour), found, rgb in zip(frames, streams["depth"], streams["rgb"], strict=True):
        assert np.array_equal(found.pixels, depth)
        assert np.array_equal(rgb.pixels, colour if colour_format == "rgb8" else colour[..., ::-1])
    assert streams["imu"]["t"].tolist() == times
    assert streams["imu"]["acceleration"][3].tolist() == [1, 2, 3]
    assert np.isnan(streams["imu"]["angular_velocity"]).all()
    point = [0.3, -0.2, 0.9]
    moved = rs.rs2_transform_point_to_point(step, point)
    assert (source.rig.transform("depth", "rgb") @ [*point, 1])[:3] == pytest.approx(moved)
    pixel = rs.rs2_project_point_to_pixel(lens, point)
    assert source.rig["rgb"].project(point) == pytest.approx(pixel, abs=1e-3)
