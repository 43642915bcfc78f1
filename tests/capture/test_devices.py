"""One conformance test for every kind of device, then what is particular to each."""

import shutil
import socket
import threading
from contextlib import ExitStack

import numpy as np
import pytest

import evdata
from evdata import stages
from evdata.capture.devices.biases import read_biases
from evdata.core.errors import EvdataError
from tests.capture import drivers
from tests.capture.rigs import bad_intervals
from tests.support import random_events, raw_file, square_frames, video_file

needs_gstreamer = pytest.mark.skipif(
    not shutil.which("gst-launch-1.0"),
    reason="needs gstreamer1.0-tools, gstreamer1.0-plugins-base and gstreamer1.0-plugins-good",
)
TEST_SOURCE = (
    "gst:videotestsrc is-live=true pattern=red ! video/x-raw,width=66,height=50,framerate=30/1"
)
SMALL = {"camera.size": "64x48", "camera.depth_size": "64x48"}


@pytest.fixture
def device(request, monkeypatch, tmp_path):
    """The words that name an attached device of some kind."""
    kind, settings = request.param, {}
    with ExitStack() as stack:
        if kind == "realsense":
            stack.enter_context(drivers.software_realsense(monkeypatch))
            settings = SMALL
        elif kind == "network":
            kind = stack.enter_context(drivers.network_camera())
        elif kind == "gst":
            kind = TEST_SOURCE
        elif kind == "replay":
            kind = f"replay:{video_file(tmp_path / 'a.mp4', square_frames([(9, 9)] * 50))}"
        else:
            drivers.attach_event_cameras(monkeypatch)
        yield {"streams": f"camera={kind}", "set": settings}


KINDS = ["evk4", "davis346", "dvxplorer", "realsense", "network", "replay"]


@pytest.mark.parametrize(
    "device", [*KINDS, pytest.param("gst", marks=needs_gstreamer)], indirect=True
)
def test_every_device_gives_a_whole_take(dataset, device):
    result = stages.record(dataset, "take", seconds=1, **device)
    recording = evdata.open(dataset)[result["recording"]]
    (described,) = recording.record.take.devices.values()
    assert described.model and described.settings
    assert set(recording) == set(described.streams)
    for name, stream in recording.record.streams.items():
        assert stream.host_offset_us is not None
        assert 0 < np.diff(recording[name].span) < 10_000_000
        if stream.kind in ("frames", "depth"):
            assert recording[name][-1].shape[1::-1] == stream.size
            assert (np.diff(recording[name].times) > 0).all()
    assert not bad_intervals(dataset, "dropped")
    stages.verify(dataset)
    assert not any(b"hunter2" in path.read_bytes() for path in dataset.rglob("*.json"))


@pytest.mark.parametrize("kind", KINDS[:3])
def test_event_cameras_keep_their_events_and_mark_an_overflow(dataset, monkeypatch, kind):
    cameras = drivers.attach_event_cameras(monkeypatch, unplugged=True)
    with pytest.raises(EvdataError, match=r"is gone \(Usb"):
        stages.record(dataset, "take", f"{kind}:42")
    recording = evdata.open(dataset)["take"]
    kept = [drivers.events_of(n) for n in range(drivers.PACKETS) if n != drivers.OVERFLOW_AT]
    events = recording["events"]
    assert events.rows(0, len(events)) == evdata.Events.concatenate(kept, events.size)
    assert recording["triggers"].times.tolist() == [block.t[-1] for block in kept]
    (lost,) = (bad for bad in bad_intervals(dataset, "skipped") if bad.stream == "events")
    assert (lost.t0 - 1, lost.t1) == (kept[5].t[-1], kept[6].t[0])
    assert recording.record.take.devices["events"].serial == "42"
    assert not cameras[0].is_open
    if kind != "evk4":
        assert np.allclose(recording["imu"][0]["angular_velocity"], [0.1, 0.2, 0.3])
    if kind == "davis346":
        assert recording["rgb"].times[0] == kept[0].t[-1] - 600
        assert (recording["rgb"][0] == 255).all()
        assert recording.share_pixels("events", "rgb")


def test_a_clamped_bias_is_stored_as_the_camera_got_it(dataset, monkeypatch, tmp_path):
    cameras = drivers.attach_event_cameras(monkeypatch)
    (tmp_path / "a.bias").write_text("500 % bias_diff_on\n7 % bias_fo\n9 % bias_hpf\n")
    (tmp_path / "rig.yaml").write_text("events: {device: evk4, bias_file: a.bias}")
    devices = tmp_path / "rig.yaml"
    stages.record(dataset, "take", devices=devices, set="events.biases.hpf=30", seconds=0.1)
    stored = evdata.open(dataset)["take"].record.take.devices["events"].settings["biases"]
    assert stored == vars(cameras[0].configuration.biases)
    assert (stored["diff_on"], stored["fo"], stored["hpf"]) == (drivers.BIAS_LIMIT, 7, 30)


def test_a_stereo_pair_shares_a_clock_and_its_slave_opens_first(dataset, monkeypatch):
    cameras = drivers.attach_event_cameras(monkeypatch)
    stages.record(dataset, "take", devices="stereo-evk4", seconds=0.1)
    clocks = [camera.configuration.clock.name for camera in cameras]
    assert clocks == ["EXTERNAL", "INTERNAL_WITH_OUTPUT_ENABLED"]
    recording = evdata.open(dataset)["take"]
    assert recording.names("events") == ["left", "right"]
    assert recording.clock("right").is_synced
    assert not recording.share_pixels("left", "right")


def test_a_realsense_brings_its_calibration_and_unwraps_its_clock(dataset, monkeypatch):
    with drivers.software_realsense(monkeypatch):
        sizes = {"rgb.size": "64x48", "depth.depth_size": "64x48"}
        stages.record(dataset, "take", ["rgb=realsense", "depth=realsense"], set=sizes, seconds=1.5)
        with pytest.raises(EvdataError, match="no color mode '640x480@30'"):
            stages.record(dataset, "take", "realsense")
    recording = evdata.open(dataset)["take"]
    assert (recording["depth"][0] == 1).all()
    assert (recording["rgb"][0] == (200, 0, 0)).all()
    assert set(np.diff(recording["rgb"].times)) == {30_000}
    assert recording["rgb"].times[0] < 1 << 32 < recording["rgb"].times[-1]
    assert np.allclose(recording["imu"].rows["acceleration"], [0, -9.8, 0])
    assert np.allclose(recording.rig.transform("depth", "rgb") @ [1, 0, 0, 1], [0.015, 1, 0, 1])
    assert recording.rig["rgb"].focal == (60, 60)
    assert recording.record.take.devices["rgb"].settings["depth"]["emitter_enabled"] == 0


@needs_gstreamer
def test_gstreamer_keeps_capture_times_and_names_a_wrong_element(dataset):
    stages.record(dataset, "take", TEST_SOURCE.replace("is-live=true", "num-buffers=9"))
    frames = evdata.open(dataset)["take"]["rgb"]
    assert np.allclose(frames.times, np.arange(9) * 1e6 / 30, atol=1)
    assert np.allclose(frames[8], (255, 0, 0), atol=3)
    with pytest.raises(EvdataError, match='no element "videotestsource"'):
        stages.record(dataset, "take", "gst:videotestsource")


def test_a_network_camera_that_goes_away_leaves_its_frames(dataset):
    with drivers.network_camera(30) as url, pytest.raises(EvdataError, match="interrupted"):
        stages.record(dataset, "take", url)
    frames = evdata.open(dataset)["take"]["rgb"]
    assert np.allclose(frames[-1], (200, 0, 0), atol=4)
    assert np.median(np.diff(frames.times)) > 45_000, "FFmpeg's own guess is 40 ms"
    with pytest.raises(EvdataError, match="refused") as refusal:
        stages.record(dataset, "take", url)
    assert "hunter2" not in str(refusal.value)


def test_replay_stores_what_ingest_does_on_roughly_one_clock(dataset, tmp_path):
    events = random_events(0, 30_000, span_us=600_000, start=5_000_000)
    raw = raw_file(tmp_path / "a.raw", events, [(5_100_000, 0, 1), (5_700_000, 0, 0)])
    video = video_file(tmp_path / "a.mp4", square_frames([(4 * n, 9) for n in range(15)]))
    stages.ingest(dataset, "ingested", [raw, video])
    stages.record(dataset, "recorded", [f"events=replay:{raw}", f"rgb=replay:{video}"])
    ingested, recorded = evdata.open(dataset).values()
    for name in ("events", "triggers"):
        assert recorded.record.streams[name].content == ingested.record.streams[name].content
    assert np.array_equal(list(recorded["rgb"]), list(ingested["rgb"]))
    assert (recorded.clock("rgb").method, recorded["rgb"].times[0]) == ("host", events.t[0])
    assert not any(str(tmp_path).encode() in path.read_bytes() for path in dataset.rglob("*.json"))


def test_bias_files_as_people_save_them(tmp_path):
    path = tmp_path / "a.bias"
    path.write_bytes(b"\xef\xbb\xbf% tuned\r\n\r\n-20\t%BIAS_FO # low\r\n0x10 % bias_pr % v\r\n")
    assert read_biases(path) == {"fo": -20, "pr": 16}
    for text, cause in {"fo=3": "line 1", "1 % fo\n2 % fo": "two values", "": "no biases"}.items():
        path.write_text(text)
        with pytest.raises(EvdataError, match=cause):
            read_biases(path)


def test_a_network_stream_keeps_its_own_times(dataset, tmp_path):
    times_ms = np.arange(20) * 40 + np.arange(20) % 2 * 7
    video = video_file(tmp_path / "a.ts", square_frames([(9, 9)] * 20), times_ms)

    def serve():
        with server.accept()[0] as client:
            client.sendall(video.read_bytes())

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        with pytest.raises(EvdataError, match="ended its stream"):
            stages.record(dataset, "take", f"tcp://127.0.0.1:{server.getsockname()[1]}")
    times = evdata.open(dataset)["take"]["rgb"].times
    assert (times - times[0] == times_ms * 1000).all()
