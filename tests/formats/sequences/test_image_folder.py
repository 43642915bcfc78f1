import json

import numpy as np
import pytest
from PIL import Image

from evdata import EvdataError
from evdata.formats.hints import Hints
from evdata.formats.reading import open_source
from evdata.formats.registry import fingerprints
from tests.formats.sequences.layouts import ingested, notes, picture, save, text
from tests.support import random_events, raw_file, real

TIMES = [1_000_000, 1_033_333, 1_066_667, 1_100_000]
NAMES = [f"frame{n}.png" for n in (8, 9, 10, 11)]
EPOCH = 1_700_000_000_000_000


def folder_of(folder, names=NAMES):
    for seed, name in enumerate(names):
        save(folder / name, picture(seed))
    return folder


def read(folder, **hints):
    source = open_source(folder, Hints(**hints))
    frames = [frame for _, frame in source.packets]
    return source, [frame.t for frame in frames], [frame.pixels for frame in frames]


def test_a_folder_with_no_times_is_stored_in_natural_order_and_says_so(tmp_path, dataset):
    folder = folder_of(tmp_path / "photos", ["IMG_2.png", "img_10.PNG", "IMG_100.bmp"])
    (folder / "._IMG_2.png").write_bytes(b"resource fork")
    take = ingested(dataset, folder)
    assert np.array_equal(list(take["rgb"]), [picture(seed) for seed in range(3)])
    assert notes(take).startswith("frame times are made up")


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("times.txt", [f"{t / 1e6:.6f}" for t in TIMES]),
        ("times.txt", [f"{t / 1e6:.6f}".replace(".", ",") for t in TIMES]),
        ("Timestamps.TXT", [f"{t / 1e3:.18e}" for t in TIMES]),
        ("timestamps.txt", ["Take 3", "", *TIMES, ""]),
        ("timestamps.csv", [f"{n},{t}" for n, t in enumerate(TIMES)]),
        ("times.txt", [f"{n:05} {t * 1000} 12.5" for n, t in enumerate(TIMES)]),
        (
            "frames.csv",
            ["exposure_us;Time (ms)", *(f"{t};{t / 1e3}".replace(".", ",") for t in TIMES)],
        ),
        ("../cam.csv", ["#timestamp [ns],filename", *map("{}000,{}".format, TIMES, NAMES)]),
        ("../cam.txt", [f"{t / 1e6} cam\\{n}" for t, n in zip(TIMES, NAMES, strict=True)][::-1]),
        ("../cam_times.csv", ["file,t", *map('"{}",{}'.format, NAMES, TIMES)]),
        ("times.csv", ['"n","time"', *(f'"{n}","{t}"' for n, t in enumerate(TIMES))]),
        ("../timestamps.txt", ["# timecode format v2", *(t / 1e3 for t in TIMES)]),
    ],
)
def test_times_files_as_people_write_them(tmp_path, name, lines):
    text(folder_of(tmp_path / "cam") / name, lines)
    _, times, pixels = read(tmp_path / "cam")
    assert times == TIMES
    assert np.array_equal(pixels, [picture(seed) for seed in range(4)])


def test_dates_beside_the_only_subfolder(tmp_path):
    folder_of(tmp_path / "data")
    text(tmp_path / "timestamps.txt", [f"2023-11-14 22:13:{20 + t / 1e6:.9f}" for t in TIMES])
    assert read(tmp_path)[1] == [EPOCH + t for t in TIMES]


@pytest.mark.parametrize(
    ("name", "start"),
    [
        (lambda t: f"{t * 1000}.png", EPOCH),
        (lambda t: f"{t / 1e6:.6f}.png", EPOCH),
        (lambda t: f"{t / 1e6:g}00.png" if t % 10**5 == 0 else f"{t / 1e6}.png", 0),
        (lambda t: f"cam0_{(t - 10**6 + 1) // 33333}_{t}.png", 0),
    ],
)
def test_times_in_the_names(tmp_path, name, start):
    times = [start + t for t in TIMES]
    names = [name(t).replace("100.png", "1.0.png") if t == 10**6 else name(t) for t in times]
    assert read(folder_of(tmp_path / "cam", names))[1] == times


@pytest.mark.parametrize(
    "names",
    [
        ["0.png", "30.png", "60.png"],
        ["PXL_20240105_120000123.png", "PXL_20240105_120005200.png", "PXL_20240105_120009001.png"],
        ["20240105120000.png", "20240105120003.png"],
        ["only.png"],
    ],
)
def test_frame_numbers_and_dates_are_not_taken_for_times(tmp_path, names):
    assert read(folder_of(tmp_path / "cam", names))[0].notes[0].startswith("frame times are made")


def test_the_user_can_say_that_names_are_times_or_give_a_rate(tmp_path):
    folder = folder_of(tmp_path / "cam", ["0.png", "30.png", "70.png"])
    assert read(folder, time_unit="ms")[1] == [0, 30_000, 70_000]
    source, times, _ = read(folder, fps=29.97)
    assert (times, source.notes) == ([0, 33_367, 66_733], [])


def test_a_dropped_frame_leaves_a_gap(tmp_path):
    numbers = [n for n in range(12) if n != 5]
    folder = folder_of(tmp_path / "cam", [f"{n + 1:03}.png" for n in numbers])
    assert read(folder, fps=10)[1] == [100_000 * n for n in numbers]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (TIMES[:3], "3 times for 4 images"),
        ([0, 1000, 2000, 3000], "--time-unit"),
        ([*TIMES[:2], "#N/A", TIMES[3]], "line 3"),
        ([TIMES[n] for n in (0, 1, 1, 3)], "times must rise"),
        ([f"{t},{t + 500}.5" for t in TIMES], "which of its 2 columns"),
        (["0.1 a.png", "0.2 b.png"], "none is among the images"),
        (["n,time,file", "0,n/a,frame8.png", "1,0.1,frame9.png", "2,0.2,frame10.png"], "line 2"),
        (["n;time_ms", *(f"{n};1 {n}00,5" for n in range(4))], "holds text"),
        ([], "has no times"),
    ],
)
def test_times_that_are_wrong_or_ambiguous_are_refused(tmp_path, lines, message):
    text(folder_of(tmp_path / "cam") / "times.txt", lines)
    with pytest.raises(EvdataError, match=message):
        read(tmp_path / "cam")


def test_a_namesake_that_holds_no_times_does_not_stop_the_photos(tmp_path):
    text(tmp_path / "left.txt", NAMES)
    source, times, _ = read(folder_of(tmp_path / "left"))
    assert len(times) == 4
    assert source.notes[0].startswith("frame times are made up")
    assert next(iter(source.skipped)).startswith("left.txt as times")


def test_two_times_files_that_differ_are_refused(tmp_path):
    text(folder_of(tmp_path) / "host_times.txt", TIMES)
    text(tmp_path / "sensor_times.txt", [t + 5 for t in TIMES])
    with pytest.raises(EvdataError, match="could both hold"):
        read(tmp_path)


def test_a_times_file_beside_the_folder_is_part_of_its_identity(tmp_path):
    folder = folder_of(tmp_path / "cam")
    text(tmp_path / "cam.txt", TIMES)
    before = fingerprints(folder)
    text(tmp_path / "cam.txt", [t + 1 for t in TIMES])
    assert fingerprints(folder) != before


@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, -1), (8, 1)])
def test_exif_rotation_is_applied(tmp_path, orientation, turns):
    stored, exif = np.kron(picture(0, (4, 2), 1), np.ones((16, 16), np.uint8)), Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(stored).save(tmp_path / "1.jpg", exif=exif, quality=98)
    assert np.allclose(read(tmp_path)[2][0], np.rot90(stored, turns), atol=3)


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_a_cut_last_image_is_partial_and_a_cut_earlier_one_is_refused(tmp_path, suffix):
    paths = [save(tmp_path / f"{n}.{suffix}", picture(n, (128, 128))) for n in range(3)]
    paths[2].write_bytes(paths[2].read_bytes()[:3000])
    source, times, _ = read(tmp_path)
    assert len(times) == 2
    assert f"2.{suffix}" in source.cut_short
    paths[1].write_bytes(b"")
    with pytest.raises(EvdataError, match=f"1.{suffix} does not decode"):
        read(tmp_path)


def test_images_of_another_size_and_previews_beside_recordings_are_refused(tmp_path):
    save(folder_of(tmp_path) / "frame12.png", picture(0, (8, 8)))
    with pytest.raises(EvdataError, match=r"frame12\.png is 8x8"):
        read(tmp_path)
    raw_file(tmp_path / "take.raw", random_events(0))
    with pytest.raises(EvdataError, match="no known layout"):
        read(tmp_path)


def wall(folder, scale):
    units = np.full((6, 8), round(1 / scale), np.uint16)
    units[2:4, 3:5] = 0
    for n in range(2):
        save(folder / f"{n}.png", units)
    return folder


@pytest.mark.parametrize("scale", [0.001, 0.00025, 0.0001])
@pytest.mark.parametrize("stated_by", ["option", "json", "units per metre"])
def test_a_wall_at_one_metre_with_holes(tmp_path, dataset, scale, stated_by):
    folder = wall(tmp_path / "take/depth", scale)
    if stated_by == "json":
        (folder.parent / "intrinsics.json").write_text(json.dumps({"fx": 9, "depth_scale": scale}))
    elif stated_by == "units per metre":
        text(folder / "scale.txt", [round(1 / scale)])
    take = ingested(dataset, folder, fps=10, depth_scale=scale if stated_by == "option" else None)
    expected = np.ones((6, 8))
    expected[2:4, 3:5] = np.nan
    np.testing.assert_allclose(take["depth"][1], expected, rtol=1e-6)


@pytest.mark.parametrize(
    "stated", [[], ["depth_scale: 1.0"], ["depth_scale: 0.001", "DepthMapFactor: 5000"]]
)
def test_a_depth_scale_is_never_guessed(tmp_path, stated):
    text(wall(tmp_path / "depth", 0.001) / "camera.yaml", stated)
    with pytest.raises(EvdataError, match="--depth-scale"):
        read(tmp_path / "depth")


def test_a_cameras_padded_16_bits_are_frames_unless_a_depth_scale_is_given(tmp_path):
    save(tmp_path / "cam0/0.png", picture(0, channels=1).astype(np.uint16) << 8 | 0x30)
    source, _, pixels = read(tmp_path / "cam0")
    assert np.array_equal(pixels, [picture(0, channels=1)])
    assert "top 8 bits" in source.notes[-1]
    assert list(read(tmp_path / "cam0", depth_scale=0.001)[0].streams) == ["depth"]


def test_real_calibration_photos():
    source, times, _ = read(real("calibration/aprilgrid_d435i"))
    assert (len(times), times[0]) == (30, 1606153907495167)
    assert source.streams["rgb"].size == (640, 480)
