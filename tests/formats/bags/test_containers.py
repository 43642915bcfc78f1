"""Compression, split recordings, and what killed recorders and bad disks leave."""

import os
import shutil
import sqlite3
import struct
from contextlib import closing

import cv2
import numpy as np
import pytest
import zstandard
from mcap.writer import IndexType

import evdata
from evdata import stages
from tests.formats.bags.support import EPOCH_US, SUFFIXES, Recorder, noise, read_all
from tests.support import random_events

EVENTS = random_events(0, 6000, start=EPOCH_US)
KINDS = [
    *((".bag", compression) for compression in ("none", "lz4", "bz2")),
    *((".mcap", compression) for compression in ("none", "lz4", "zstd")),
    (".db3", "none"),
]
FUZZ_ROUNDS = int(os.environ.get("EVDATA_FUZZ_ROUNDS", 60))


def recorded(path, events=EVENTS, step=97):
    bag = Recorder(path)
    bag.event_arrays("/dvs/events", events, step=step)
    return bag


def assert_intact_start(path, at_least):
    source, streams = read_all(path)
    assert source.cut_short
    assert len(streams["events"]) >= at_least * len(EVENTS)
    assert streams["events"] == EVENTS[: len(streams["events"])]


@pytest.mark.parametrize(("suffix", "compression"), KINDS)
def test_whole_and_cut_files(tmp_path, suffix, compression):
    path = recorded(tmp_path / f"a{suffix}", step=400).save(compression)
    source, streams = read_all(path)
    assert streams["events"] == EVENTS and source.cut_short is None
    whole = path.read_bytes()
    for share in np.linspace(0.5, 0.999, 40):
        path.write_bytes(whole[: int(share * len(whole))])
        assert_intact_start(path, share - 0.35)


@pytest.mark.parametrize("compression", ["none", "lz4"])
def test_a_killed_ros1_recorder_leaves_no_index_and_an_open_chunk(tmp_path, dataset, compression):
    path = recorded(tmp_path / "a.bag").save(compression, chunk_bytes=1 << 20)
    data = bytearray(path.read_bytes()[:-6000])
    struct.pack_into("<Q", data, data.index(b"index_pos=") + 10, 0)
    struct.pack_into("<II", data, data.index(b"size=") + 5, 0, 0)
    path.write_bytes(data)
    assert_intact_start(path, 0.6)
    stages.ingest(dataset, "take", path)
    assert evdata.open(dataset)["take"].record.streams["events"].source.cut_short


def test_a_killed_ros2_recorder_leaves_its_messages_in_a_log(tmp_path):
    folder = tmp_path / "take"
    folder.mkdir()
    with closing(sqlite3.connect(tmp_path / "live.db3")) as database:
        database.execute("PRAGMA journal_mode = WAL")
        recorded(tmp_path / "live.db3").fill(database)
        database.commit()
        for tail in ("", "-wal"):
            shutil.copy(tmp_path / f"live.db3{tail}", folder / f"take_0.db3{tail}")
    assert_intact_start(folder, 1)


@pytest.mark.parametrize(
    "options",
    [
        {"use_chunking": False},
        {"use_statistics": False},
        {"index_types": IndexType.CHUNK},
        {"repeat_channels": False, "repeat_schemas": False},
    ],
    ids=str,
)
def test_every_part_of_an_mcap_summary_is_optional(tmp_path, options):
    source, streams = read_all(recorded(tmp_path / "a.mcap").save(**options))
    assert streams["events"] == EVENTS and source.cut_short is None


def test_an_mcap_chunk_that_fails_its_checksum_is_not_used(tmp_path):
    data = bytearray((path := recorded(tmp_path / "a.mcap").save()).read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    assert_intact_start(path, 0.3)


def test_messages_compressed_one_by_one(tmp_path):
    bag = recorded(tmp_path / "a.db3")
    bag.messages = [(*message[:3], zstandard.compress(message[3])) for message in bag.messages]
    assert evdata.read_events(bag.save()) == EVENTS


@pytest.mark.parametrize("suffix", [".db3", ".mcap"])
def test_a_folder_of_split_files(tmp_path, dataset, suffix):
    folder, names = tmp_path / "take", [f"take_{number}{suffix}" for number in range(12)]
    for number, name in enumerate(names):
        recorded(folder / name, EVENTS[500 * number : 500 * (number + 1)]).save()
    assert_intact_start(folder, 1)
    listed = "".join(f"\n    - take/{name}" for name in names)
    metadata = f"rosbag2_bagfile_information:\n  relative_file_paths:{listed}\n"
    (folder / "metadata.yaml").write_text(metadata)
    assert evdata.read_events(folder) == EVENTS
    stages.ingest(dataset, "take", folder)
    assert not evdata.open(dataset)["take"].record.streams["events"].source.cut_short
    (folder / names[6]).unlink()
    assert_intact_start(folder, 0.5)
    (folder / "metadata.yaml").write_text(metadata.replace(suffix, f"{suffix}.zstd"))
    with pytest.raises(evdata.EvdataError, match="zstd -d"):
        evdata.read_events(folder)


def test_another_sqlite_file_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db3")) as database:
        database.execute("CREATE TABLE people(name)")
    with pytest.raises(evdata.EvdataError, match="not a ROS 2 bag"):
        evdata.read_events(tmp_path / "a.db3")


def everything(path):
    bag, random = recorded(path, EVENTS[:60], 20), np.random.default_rng(0)
    k, png = np.array([[9, 0, 4], [0, 9, 3], [0, 0, 1]]), cv2.imencode(".png", noise(0, (6, 8)))[1]
    for number in range(3):
        t = EPOCH_US + 1000 * number
        for encoding in ("mono", "trigger", "libcaer", "libcaer_cmp", "evt3"):
            words = random.integers(0, 1 << 16, 16).astype("<u2")
            words &= 0x7007 if encoding == "libcaer_cmp" else np.tile(np.uint16([63, 0]), 8)
            if encoding == "evt3":
                words[:4] = 0x8001, 0x2005, 0xA001, 0x4FFF
            bag.packet(
                f"/{encoding}/events", t, encoding, words.tobytes(), 0, number, size=(9999,) * 2
            )
        bag.image("/a/image", t, noise(0, (6, 8)), "bayer_rggb8")
        bag.image("/b/depth", t, np.ones((2, 2), "f4"), "32FC1")
        bag.compressed("/b/image/compressed", t, "png", png.tobytes())
        bag.imu("/imu", t, (1, 2, 3), (4, 5, 6))
    for name in "ab":
        bag.camera_info(f"/{name}/camera_info", name, (8, 6), k, [0.1] * 5)
    link = bag.link(0, "a", "b", (0, 0, 1), (0, 0, 0, 1))
    bag.add("/tf_static", EPOCH_US, bag.new("tf2_msgs/TFMessage", [link]))
    return bag


def fuzz(path, rounds, seed=0):
    """Returns how many of the damaged copies were refused."""
    whole, random, refused = np.fromfile(path, np.uint8), np.random.default_rng(seed), 0
    used = np.flatnonzero(np.convolve(whole & 0xDF != 0, np.ones(9), "same"))
    for _ in range(rounds):
        data, spots = whole.copy(), random.choice(used, random.geometric(0.2))
        data[spots] = random.choice(
            [0, 1, 0x7F, 0x80, 0xFF, *random.integers(0, 256, 5)], len(spots)
        )
        data[: random.integers(len(data)) if random.random() < 0.2 else None].tofile(path)
        try:
            source, streams = read_all(path)
        except evdata.EvdataError as error:
            refused += 1
            assert path.name in str(error) and "\n" not in str(error)
            continue
        for name, found in streams.items():
            if source.streams[name].kind == "events":
                assert evdata.Events(*found.columns, found.size) == found.in_time_order()
    return refused


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_damage_gives_data_or_one_clear_line(tmp_path, suffix):
    options = {"enable_crcs": False} if suffix == ".mcap" else {}
    path = everything(tmp_path / f"a{suffix}").save(chunk_bytes=2000, **options)
    assert len(read_all(path)[1]) == 11
    assert fuzz(path, FUZZ_ROUNDS) < FUZZ_ROUNDS
