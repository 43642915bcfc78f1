import struct

import cv2
import numpy as np
import pytest

import evdata
from evdata import stages
from tests.formats.bags.support import EPOCH_US, SUFFIXES, Recorder, noise, read_all

RGB, GREY, DEPTH = noise(0, (6, 8, 3)), noise(1, (6, 8)), noise(2, (6, 8), "u2")
ALPHA = np.full((6, 8, 1), 255, "u1")


def png(pixels):
    return cv2.imencode(".png", pixels)[1].tobytes()


def only_frame(bag, **hints):
    source, streams = read_all(bag.save(), **hints)
    ((name, (frame,)),) = streams.items()
    return name, frame.pixels, source


@pytest.mark.parametrize("padding", [0, 5])
@pytest.mark.parametrize(
    ("encoding", "pixels", "name", "expected"),
    [
        ("rgb8", RGB, "rgb", RGB),
        ("bgr8", RGB[..., ::-1], "rgb", RGB),
        ("rgba8", np.dstack([RGB, ALPHA]), "rgb", RGB),
        ("bgra8", np.dstack([RGB[..., ::-1], ALPHA]), "rgb", RGB),
        ("rgb16", RGB.astype("u2") * 257, "rgb", RGB),
        ("mono8", GREY, "rgb", GREY),
        ("mono16", GREY.astype("u2") * 257, "rgb", GREY),
        ("16UC1", DEPTH, "depth", DEPTH),
        ("16UC1", DEPTH.astype(">u2"), "depth", DEPTH),
    ],
)
def test_raw_encodings(tmp_path, encoding, pixels, name, expected, padding):
    bag = Recorder(tmp_path / "a.db3")
    bag.image("/cam/image_raw", EPOCH_US, pixels, encoding, padding)
    found_name, found, _ = only_frame(bag)
    assert (found_name, found.dtype) == (name, expected.dtype)
    assert np.array_equal(found, expected)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_patterns_give_the_true_colour(tmp_path, pattern):
    bag, colour = Recorder(tmp_path / "a.bag"), {"r": 200, "g": 100, "b": 20}
    mosaic = np.tile(np.array([colour[c] for c in pattern], "u1").reshape(2, 2), (3, 4))
    bag.image("/raw/image", EPOCH_US, mosaic, f"bayer_{pattern}8")
    stated = f"bayer_{pattern}8; png compressed "
    bag.compressed("/packed/image/compressed", EPOCH_US, stated, png(mosaic))
    streams = read_all(bag.save())[1]
    for name in ("raw.rgb", "packed.rgb"):
        assert (streams[name][0].pixels == [200, 100, 20]).all()


@pytest.mark.parametrize(
    ("encoding", "red"), [("yuv422", [90, 81, 240, 81]), ("yuv422_yuy2", [81, 90, 81, 240])]
)
def test_yuv(tmp_path, encoding, red):
    bag = Recorder(tmp_path / "a.bag")
    bag.image("/cam/image", EPOCH_US, np.tile(np.uint8(red), 24).reshape(6, 8, 2), encoding)
    assert only_frame(bag)[1][0, 0].tolist() == pytest.approx([255, 0, 0], abs=2)


@pytest.mark.parametrize(
    ("stated", "data", "expected"),
    [
        ("png", png(RGB[..., ::-1]), RGB),
        ("rgb8; png compressed bgr8", png(RGB[..., ::-1]), RGB),
        ("rgb8; png compressed rgb8", png(RGB), RGB),
        ("mono8; png compressed ", png(GREY), GREY),
        ("16UC1; compressedDepth png", bytes(12) + png(DEPTH), DEPTH),
    ],
    ids=range(5),
)
def test_compressed_images(tmp_path, stated, data, expected):
    bag = Recorder(tmp_path / "a.mcap")
    bag.compressed("/cam/image/compressed", EPOCH_US, stated, data)
    assert np.array_equal(only_frame(bag)[1], expected)


@pytest.mark.parametrize("scale", [0.001, 0.00025, 0.0001, "metres", "inverse"])
def test_a_wall_is_one_metre_away_and_holes_stay_unknown(tmp_path, dataset, scale):
    bag, is_wall, hints = Recorder(tmp_path / "a.bag"), np.eye(6, 8) == 0, {}
    if scale == "metres":
        metres = np.where(is_wall, 1, [np.nan, np.inf, -np.inf, 0, -1, 0, 0, 0]).astype("f4")
        bag.image("/cam/depth/image", EPOCH_US, metres, "32FC1")
    elif scale == "inverse":
        data = struct.pack("<iff", 0, 10100, -1009) + png((is_wall * 9091).astype("u2"))
        bag.compressed("/cam/depth/image/compressedDepth", EPOCH_US, "32FC1; compressedDepth", data)
    else:
        bag.image("/cam/depth/image", EPOCH_US, (is_wall * round(1 / scale)).astype("u2"), "mono16")
        hints = {} if scale == 0.001 else {"depth_scale": scale}
    stages.ingest(dataset, "take", bag.save(), **hints)
    depth = evdata.open(dataset)["take"]["depth"][0]
    assert depth[is_wall] == pytest.approx(1) and np.isnan(depth[~is_wall]).all()


def test_jpeg_is_read_unless_it_claims_a_vast_size(tmp_path):
    bag = Recorder(tmp_path / "a.bag")
    jpeg = bytearray(cv2.imencode(".jpg", np.full((6, 8, 3), (20, 100, 200), "u1"))[1])
    bag.compressed("/cam/image/compressed", EPOCH_US, "rgb8; jpeg compressed bgr8", bytes(jpeg))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 30_000, 30_000)
    bag.compressed("/cam/image/compressed", EPOCH_US + 1, "jpeg", bytes(jpeg))
    _, pixels, source = only_frame(bag)
    assert pixels[3, 3].tolist() == pytest.approx([200, 100, 20], abs=3) and source.cut_short


def test_far_depth_gets_a_scale_that_holds_it(tmp_path):
    bag = Recorder(tmp_path / "a.bag")
    bag.image("/lidar/depth", EPOCH_US, np.float32([[1.5, 120]]), "32FC1")
    _, units, source = only_frame(bag)
    assert units[0] * source.streams["depth"].depth_scale == pytest.approx([1.5, 120], abs=0.002)


def test_a_realsense_scale_that_changes_still_gives_one_metre(tmp_path):
    bag, root = Recorder(tmp_path / "a.bag"), "/device_0/sensor_0"
    bag.add("/file_version", 1, bag.new("std_msgs/UInt32", 4))
    for number, scale in enumerate([0.001, 0.00025, 0.0001]):
        bag.add(f"{root}/option/Depth_Units/value", number + 1, bag.new("std_msgs/Float32", scale))
        wall = np.uint16([[round(1 / scale), 0]])
        bag.image(f"{root}/Depth_0/image/data", EPOCH_US + number, wall, "mono16", arrival=9)
    source, streams = read_all(bag.save())
    assert source.streams["depth"].depth_scale == 0.0001
    assert [frame.pixels.tolist() for frame in streams["depth"]] == [[[10000, 0]]] * 3


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_30_colour_and_28_depth_frames_are_all_kept(tmp_path, dataset, suffix):
    bag, times = Recorder(tmp_path / f"a{suffix}"), EPOCH_US + 33_333 * np.arange(30)
    for number, t in enumerate(times):
        bag.image("/camera/color/image_raw", t, noise(number, (6, 8, 3)), "rgb8")
        bag.compressed("/camera/color/image_raw/compressed", t, "png", png(RGB))
        if number not in (7, 20):
            bag.image("/camera/depth/image_rect_raw", t + 90, DEPTH, "16UC1")
    stages.ingest(dataset, "take", bag.save())
    recording = evdata.open(dataset)["take"]
    assert recording["rgb"].times.tolist() == times.tolist()
    assert recording["depth"].times.tolist() == np.delete(times + 90, [7, 20]).tolist()
    assert np.array_equal(recording["rgb"][29], noise(29, (6, 8, 3)))
    assert not recording.share_pixels("rgb", "depth")


def test_what_cannot_be_decoded_is_told_and_the_rest_is_read(tmp_path):
    bag = Recorder(tmp_path / "a.bag")
    bag.compressed("/video/compressed", EPOCH_US, "h264", b"....")
    for number in range(6):
        data = b"broken" if number in (0, 4) else png(GREY)
        bag.compressed("/cam/image/compressed", EPOCH_US + number, "png", data)
    source, streams = read_all(bag.save())
    assert [frame.t - EPOCH_US for frame in streams["rgb"]] == [1, 2, 3, 5]
    assert source.skipped == {
        "/video/compressed": 1,
        "damaged messages on /cam/image/compressed": 2,
    }
    assert source.cut_short and "'h264'" in source.notes[0]
