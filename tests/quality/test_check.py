"""Each kind of defect is planted at a known place, in a recording that is clean without it."""

import json
import shlex

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import evdata
from evdata import EvdataError, Events, stages
from evdata.core.camera import Camera
from evdata.core.rig import Rig
from evdata.formats.calibration.kalibr import write_camchain
from evdata.recipe.result import StageError
from evdata.store.change import Change
from evdata.store.takes.records import BadInterval, Take
from tests.support import command, random_events, raw_file, real, square_frames, video_file

SIZE = 160, 120
START = 7_000_000


def scattered(count, t0_s=0.0, t1_s=2.0, seed=0, region=SIZE):
    random = np.random.default_rng(seed)
    t = START + random.integers(t0_s * 1e6, t1_s * 1e6, count)
    return np.stack([t, *(random.integers(0, limit, count) for limit in (*region, 2))])


def stored(dataset, *pieces, name="take"):
    columns = np.hstack(pieces)
    events = Events(*columns[:, np.argsort(columns[0], kind="stable")], SIZE)
    stages.ingest(dataset, name, [raw_file(dataset.parent / f"{name}.raw", events)])


def findings(dataset, *recording, **options):
    try:
        result = stages.check(dataset, *recording, **options)
    except StageError as error:
        result = error.result
    return [finding for each in result["recordings"].values() for finding in each["findings"]]


def only(kind, dataset, *recording):
    (finding,) = findings(dataset, *recording)
    assert finding["kind"] == kind
    return finding


def span(finding):
    return pytest.approx((finding["start_s"], finding["end_s"]), abs=0.021)


def apply_fix(finding):
    run = command(*shlex.split(finding["fix"], comments=True)[1:])
    assert run.returncode == 0, run.stderr


@pytest.fixture
def flight(flights):
    true_offset = evdata.open(flights)["flight-41"].record.true_clocks["rgb"].offset_us
    stages.sync(flights, "flight-41", offset_us=true_offset)
    return flights, "flight-41"


def test_clean_recordings_raise_nothing(flights):
    stages.sync(flights)
    stages.label_transfer(flights, source="truth.rgb")
    stages.split(flights)
    assert stages.check(flights).summary.endswith("2 ok")


@pytest.mark.parametrize(
    ("file", "kinds"),
    [
        ("events/box_dvs128.aedat", []),
        ("events/driving_evt3.raw", []),
        ("events/object.es", []),
        ("events/room_evt3.raw", []),
        ("events/sparklers_evt2.raw", []),
        ("paired/cradle_davis346.aedat4", []),
        ("paired/monitor_davis240", []),
        ("depth/realsense.bag", []),
        ("events/rollover_libcaer.db3", ["hot-pixels"]),
        ("events/room_davis346.aedat4", ["flicker"]),
    ],
)
def test_real_recordings(dataset, file, kinds):
    stages.ingest(dataset, "take", [real(file)])
    assert [finding["kind"] for finding in findings(dataset)] == kinds


def test_a_gap_is_found_and_its_fix_cuts_it_out(dataset):
    stored(dataset, scattered(30_000, 0, 1.5), scattered(6000, 1.7, 2, seed=1))
    finding = only("gap", dataset)
    assert span(finding) == (1.5, 1.7)
    apply_fix(finding)
    assert findings(dataset) == []
    assert len(evdata.open(dataset)["take"]["events"]) >= 29_999


def test_a_quiet_stretch_and_a_smooth_peak_are_no_fault(dataset):
    peak = scattered(600_000, seed=1)
    peak[0] = START + np.random.default_rng(0).normal(1e6, 1.5e5, peak.shape[1])
    stored(dataset, scattered(200), peak)
    assert findings(dataset) == []


def test_dropped_frames_are_found_but_a_change_of_rate_is_not(dataset, tmp_path):
    times = np.r_[np.arange(20) * 40, 800 + np.delete(np.arange(20), [8, 9]) * 100]
    video = video_file(tmp_path / "a.mp4", square_frames([(n, 9) for n in range(38)]), times)
    stages.ingest(dataset, "take", [video])
    finding = only("drop", dataset)
    assert span(finding) == (1.5, 1.8)
    assert "about 2 frames" in finding["message"]


def test_a_file_that_was_cut_short(dataset, tmp_path):
    file = raw_file(tmp_path / "a.raw", random_events(0))
    file.write_bytes(file.read_bytes()[:-1])
    stages.ingest(dataset, "take", [file])
    assert only("partial", dataset)["end_s"] == pytest.approx(0.1, abs=0.001)


def test_what_the_recorder_noted_is_told_once(dataset):
    stored(dataset, scattered(30_000, 0, 1.5), scattered(6000, 1.7, 2, seed=1))
    causes = [("skipped", 1.5, 1.7), ("burst", 0.2, 0.3), ("late", 0.5, 0.9), ("stall", 8, 9)]
    intervals = [
        BadInterval(
            stream="events", cause=cause, t0=START + int(t0 * 1e6), t1=START + int(t1 * 1e6)
        )
        for cause, t0, t1 in causes
    ]
    take = Take(
        state="interrupted", reason="full disk", started="", devices={}, bad_intervals=intervals
    )
    evdata.open(dataset).commit(Change({"take": {"take": take}}), "record")
    assert {each["kind"]: span(each) for each in findings(dataset)} == {
        "partial": (2, 2),
        "drop": (1.5, 1.7),
        "saturation": (0.2, 0.3),
    }


def test_a_burst_saturates(dataset):
    stored(dataset, scattered(40_000), scattered(80_000, 0.5, 0.7, seed=1))
    assert span(only("saturation", dataset)) == (0.5, 0.7)


def test_a_rate_that_rises_into_a_ceiling_saturates(dataset):
    wanted = 6000 * np.exp(-0.5 * ((np.arange(200) - 99.5) / 15) ** 2) + 100
    counts = np.minimum(wanted, 3000).astype(int)
    stored(dataset, *(scattered(c, n / 100, (n + 1) / 100, n) for n, c in enumerate(counts)))
    capped = np.flatnonzero(wanted >= 3000)
    assert span(only("saturation", dataset)) == (capped[0] / 100, (capped[-1] + 1) / 100)


def test_a_hot_pixel_is_named(dataset):
    hot = scattered(10_000, seed=1)
    hot[1:] = [[31], [77], [1]]
    stored(dataset, scattered(400_000), hot)
    assert "x=31 y=77, fires at 5,00" in only("hot-pixels", dataset)["message"]


def test_flicker_is_found_while_the_lamp_is_on(dataset):
    half_cycles, x, y = np.indices((120, 8, 8)).reshape(3, -1)
    lamp = np.stack([START + 1_000_000 + 5000 * half_cycles + 70 * x, x, y, half_cycles % 2])
    stored(dataset, scattered(40_000), lamp)
    assert span(only("flicker", dataset)) == (1, 1.6)
    assert stages.check(dataset, allow="flicker").summary == "take: ok (1 allowed)"


def test_a_missing_sync_is_found_and_its_fix_syncs(flights):
    apply_fix(only("sync", flights, "flight-41"))
    assert findings(flights, "flight-41") == []


@pytest.mark.parametrize(("wrong_us", "words"), [(200_000, "-200 ms"), (9_000_000, "outside")])
def test_a_wrong_offset_is_found(flight, wrong_us, words):
    true_offset = evdata.open(flight[0])["flight-41"].clock("rgb").offset_us
    assert findings(*flight) == []
    stages.sync(*flight, offset_us=true_offset + wrong_us)
    assert words in only("sync", *flight)["message"]


def test_an_uncertain_offset_is_found(flight):
    dataset = evdata.open(flight[0])
    clock = dataset["flight-41"].clock("rgb").model_copy(update={"uncertainty_us": 12_000})
    dataset.commit(Change({"flight-41": {"clocks/rgb": clock}}), "weaken")
    assert "uncertain by 12.0 ms" in only("sync", *flight)["message"]


def bump(dataset, degrees):
    rig = evdata.open(dataset)["flight-41"].rig
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_euler("x", degrees, degrees=True).as_matrix()
    poses = rig.camera_from_rig | {"rgb": (turn @ rig.camera_from_rig["rgb"]).tolist()}
    write_camchain(dataset.parent / "c.yaml", rig.model_copy(update={"camera_from_rig": poses}))
    stages.rig_import(dataset, dataset.parent / "c.yaml")
    return rig["events"].focal[1] * np.radians(abs(degrees))


@pytest.mark.parametrize("degrees", [2, -4])
def test_a_camera_that_was_bumped_no_longer_fits(flight, degrees):
    shift_px = bump(flight[0], degrees)
    words = only("calibration", *flight)["message"].split()
    assert float(words[words.index("px") - 1]) == pytest.approx(shift_px, abs=3)


def test_stale_labels_are_found_and_their_fix_keeps_their_options(flight):
    stages.label_transfer(*flight, source="truth.rgb", tighten=False, name="mine")
    bump(flight[0], 0.01)
    apply_fix(only("stale-labels", *flight))
    assert findings(*flight) == []
    assert (
        not evdata.open(flight[0])["flight-41"].record.provenance["labels/mine"].options["tighten"]
    )


def test_boxes_with_no_events(dataset):
    stored(dataset, scattered(100_000, region=(60, 120)))
    t = START + 50_000 * np.arange(1, 40)
    boxes = evdata.make_boxes(
        t=t, x=np.where((t - START) // 500_000 == 2, 100, 10), y=5, w=40, h=40
    )
    evdata.open(dataset)["take"].write_labels("events", boxes)
    finding = only("empty-boxes", dataset)
    assert span(finding) == (1, 1.45)
    assert "in 10 boxes of" in finding["message"]


def test_rare_and_unlearnt_classes(dataset):
    for seed, (name, ids) in enumerate({"a": [0] * 38 + [1], "b": [0] * 20 + [2] * 19}.items()):
        stored(dataset, scattered(100_000, seed=seed), name=name)
        boxes = evdata.make_boxes(
            t=START + 50_000 * np.arange(1, 40), x=9, y=9, w=50, h=50, class_id=ids
        )
        evdata.open(dataset)[name].write_labels("events", boxes, ["drone", "kite", "bird"])
    stages.split(dataset, val="b")
    assert [finding["message"] for finding in findings(dataset)] == [
        "the class kite of events has 1 box, against 58 of drone",
        "the class bird of events is in val, but nowhere in train",
    ]


def test_a_duplicate_is_found_and_its_fix_removes_it(dataset):
    for name in "ab":
        stored(dataset, scattered(5000), name=name)
    apply_fix(only("duplicate", dataset))
    assert (list(evdata.open(dataset)), findings(dataset)) == (["a"], [])


def test_a_cut_of_a_training_recording_leaks_into_val(dataset):
    whole = scattered(200_000)
    whole = whole[:, np.argsort(whole[0])]
    stored(dataset, whole, name="whole")
    stored(dataset, whole[:, 50_000:150_000] - [[START], [0], [0], [0]], name="cut")
    stored(dataset, scattered(200_000, seed=1), name="other")
    stages.split(dataset, val="cut")
    found = findings(dataset)
    assert {(f["kind"], f["recording"]) for f in found} == {("leak", "cut"), ("leak", "whole")}
    assert found[0]["fix"].endswith(" cut")


def test_the_exit_status_and_an_unreadable_recording(dataset):
    for seed, name in enumerate("ab"):
        stored(dataset, scattered(5000, seed=seed), name=name)
    assert command("check", dataset).returncode == 0
    next((dataset / "recordings/a").rglob("address/c.*")).unlink()
    run = command("check", dataset, "--json")
    verdicts = [each["verdict"] for each in json.loads(run.stdout)["recordings"].values()]
    assert (run.returncode, verdicts, len(run.stderr.splitlines())) == (1, ["unreadable", "ok"], 1)
    with pytest.raises(EvdataError, match="did you mean 'flicker'"):
        stages.check(dataset, allow="flickr")


@pytest.mark.parametrize(("shift", "kinds"), [((-6, 0), []), ((0, 6), ["calibration"])])
def test_a_stereo_pair_may_differ_only_by_parallax(dataset, tmp_path, shift, kinds):
    t, x, _, p = scattered(200_000, region=(60, 1))
    shape = np.random.default_rng(1).integers(0, 16, (2, 60))[:, x]
    for name, (dx, dy) in {"left": (0, 0), "right": shift}.items():
        columns = np.stack([t, shape[0] + 30 + dx + (t - START) // 25_000, shape[1] + 40 + dy, p])
        events = Events(*columns[:, np.argsort(t, kind="stable")], SIZE)
        stages.ingest(dataset, "take", [f"{name}={raw_file(tmp_path / f'{name}.raw', events)}"])
    stages.sync(dataset, offset_us=0)
    camera, beside = Camera(model="radtan", size=SIZE, focal=(150, 150), centre=(80, 60)), np.eye(4)
    beside[0, 3] = -0.05
    poses = {"left": np.eye(4).tolist(), "right": beside.tolist()}
    rig = Rig(cameras={"left": camera, "right": camera}, camera_from_rig=poses)
    evdata.open(dataset).commit(Change(rigs={"default": rig}), "rig")
    assert [finding["kind"] for finding in findings(dataset)] == kinds
