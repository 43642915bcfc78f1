import json
import threading
import time
import urllib.error
import urllib.request
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

import evdata
from evdata import stages
from evdata.capture import doctor, setup, wanted
from evdata.capture.stages import DeviceOptions
from evdata.core import progress
from evdata.core.errors import EvdataError
from evdata.recipe.document import SHIPPED, load_steps
from tests.capture import drivers
from tests.support import command, random_events, raw_file


def test_the_command_stops_in_time_and_never_overwrites(dataset, tmp_path):
    raw = raw_file(tmp_path / "a.raw", random_events(0, 20_000, span_us=20_000_000))
    stages.record(dataset, "flight", f"replay:{raw}", seconds=0.1)
    done = command("record", dataset, "flight", f"events=replay:{raw}", "--seconds", 0.5, "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["recording"], result["seconds"]) == (0, "flight-02", 0.5)
    assert list(evdata.open(dataset)) == ["flight", "flight-02"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "give 1 to 32 devices"),
        ({"streams": "evk5"}, "did you mean 'evk4'"),
        ({"streams": "a.raw"}, "write replay:a.raw"),
        ({"streams": "replay:absent.raw"}, "no file"),
        ({"streams": "../a=sim"}, "is no device"),
        ({"streams": "uvc:/dev/absent"}, "/dev/absent gives no video"),
        ({"streams": "sim", "set": "sin.seed=1"}, "did you mean 'sim'"),
        ({"streams": "sim", "set": "sim.sead=1"}, "did you mean 'seed'"),
        ({"devices": "stereo"}, "did you mean 'stereo-evk4'"),
        ({"streams": "sim", "recording": "a/b"}, "cannot name a recording"),
        ({"streams": "rgb=sim", "recording": "events=evk4"}, "name before it"),
        ({"streams": "sim", "dataset": "memory://a"}, "not a local folder"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(dataset, options, cause):
    with pytest.raises(EvdataError, match=cause):
        stages.record(**{"dataset": dataset} | options)
    assert not dataset.exists()


@pytest.mark.parametrize("path", sorted(wanted.SHIPPED.iterdir()), ids=lambda path: path.stem)
def test_each_shipped_rig_has_valid_settings_and_a_recipe(path):
    (record, *_) = load_steps(f"record-{path.stem}", {})
    assert len([setup._plan(each, None) for each in wanted.wanted_devices(record.options)]) == 2


def test_a_recipe_goes_from_the_simulated_rig_to_a_labelled_tag(tmp_path):
    evdata.run(SHIPPED / "record-sim.yaml", out=tmp_path, seconds=2)
    recording = evdata.open(tmp_path / "dataset@v1")["take-01"]
    assert recording.clock("rgb").is_synced
    assert len(recording.labels["events"].boxes) > 30


def test_the_preview_draws_and_follows_the_bias_file(monkeypatch, tmp_path):
    cameras, lines = drivers.attach_event_cameras(monkeypatch), []
    (biases := tmp_path / "a.bias").write_text("1 % bias_fo")

    def preview():
        progress.listener.set(listener := progress.Listener())
        listener.say = lines.append
        stages.preview("events=evk4", set=f"events.bias_file={biases}", seconds=2)

    (thread := threading.Thread(target=preview)).start()
    while thread.is_alive() and not (lines and cameras[0].sent == drivers.PACKETS):
        time.sleep(0.02)
    biases.write_text("2 % bias_fo")
    url = lines[0].removeprefix("preview: ")
    with urllib.request.urlopen(f"{url}events") as reply:
        image = cv2.imdecode(np.frombuffer(reply.read(), np.uint8), cv2.IMREAD_GRAYSCALE)
    with pytest.raises(urllib.error.HTTPError, match="404"):
        urllib.request.urlopen(url.rsplit("/", 2)[0] + "/events")
    thread.join()
    assert image.shape == (720, 1280)
    assert image[:260, :346].max() > 100 > image[300:].max()
    assert cameras[0].configuration.biases.fo == 2


@pytest.fixture
def computer(tmp_path, monkeypatch):
    """With two EVK4s, one of them on USB 2, and a webcam."""
    nd = pytest.importorskip("neuromorphic_drivers")
    files = {
        "sys/bus/usb/devices/2-1": {
            "idVendor": "04b4",
            "idProduct": "00f5",
            "busnum": 2,
            "devnum": 5,
        },
        "sys/class/video4linux/video0": {"name": "C920", "index": 0},
        "sys/class/video4linux/video1": {"name": "C920", "index": 1},
        "dev": {"video0": ""},
        "dev/bus/usb/002": {"005": ""},
    }
    for folder, texts in files.items():
        (tmp_path / folder).mkdir(parents=True)
        for name, text in texts.items():
            (tmp_path / folder / name).write_text(f"{text}\n")
    ports = {"001": nd.Connection.USB_SUPER, "002": nd.Connection.USB_HIGH}
    listed = [
        nd.ListedDevice(nd.Name.PROPHESEE_EVK4, port, "", n, None) for n, port in ports.items()
    ]
    monkeypatch.setattr(nd, "list_devices", lambda: listed)
    monkeypatch.setattr(doctor, "SYSTEM", tmp_path)
    return tmp_path


def test_doctor_writes_a_devices_file_that_record_reads(computer):
    result = stages.doctor(write=computer / "rig.yaml")
    asked = wanted.wanted_devices(DeviceOptions(devices=computer / "rig.yaml"))
    named = [("events1", "evk4:001"), ("events2", "evk4:002"), ("rgb", "uvc:/dev/video0")]
    assert [each[:2] for each in asked] == named
    assert "use a USB 3 port" in result.summary
    with pytest.raises(EvdataError, match="exists"):
        stages.doctor(write=computer / "rig.yaml")


def test_doctor_names_what_is_missing_with_its_fix(computer, monkeypatch):
    (computer / "dev/bus/usb/002/005").unlink()
    monkeypatch.setattr(doctor, "shutil", SimpleNamespace(which=lambda _: None))
    summary = stages.doctor().summary
    assert "udev.py" in summary and "apt install gstreamer1.0-tools" in summary
    monkeypatch.setattr("importlib.util.find_spec", lambda _: None)
    assert "pip install 'evdata[capture]'" in stages.doctor().summary
