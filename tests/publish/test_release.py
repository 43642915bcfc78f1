import hashlib
import json
import re

import av
import numpy as np
import pytest
import yaml

import evdata
from benchmarks.versions import contents
from evdata import EvdataError, stages
from evdata.publish.card import PLAIN_ZARR
from evdata.store.change import Change
from evdata.store.parts import PartReader
from evdata.store.records import Provenance, Review, ReviewLog
from evdata.store.takes.records import DeviceRecord, Take
from tests.publish.servers import Files, serving
from tests.support import ROOT, random_events, raw_file, snapshot, square_frames


@pytest.fixture
def release(tmp_path):
    return tmp_path / "release"


def text_of(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name[:2] != "c.")
    return "\n".join(path.read_text() for path in files)


def test_a_release_holds_its_version_with_true_checksums(tagged, release):
    stages.publish(tagged, release)
    assert contents(f"{release}@v1") == contents(tagged)
    assert [each["message"] for each in stages.log(release)["versions"]] == ["release v1"]
    sums = dict(
        line.split("  ")[::-1] for line in (release / "SHA256SUMS").read_text().splitlines()
    )
    assert {release / name for name in sums} >= set(release.glob("recordings/**/c.*"))
    for name, sha256 in sums.items():
        assert hashlib.sha256((release / name).read_bytes()).hexdigest() == sha256
    before = snapshot(release)
    assert stages.publish(tagged, release).status == "unchanged"
    assert snapshot(release) == before


def test_the_documented_ten_lines_read_events_with_plain_zarr(tagged, release):
    stages.publish(tagged, release)
    assert len(PLAIN_ZARR.splitlines()) <= 10
    for page in (ROOT / "docs/publishing.md", release / "README.md"):
        assert PLAIN_ZARR in page.read_text()
    events = random_events(0, 3000, (160, 120), span_us=1_000_000, start=5_000_000)
    with serving(Files(release)) as site:
        for url in (str(release), site.url):
            exec(PLAIN_ZARR.replace("RELEASE", url), found := {})
            assert np.array_equal([found[name] for name in "txyp"], events.columns)


def test_mlcroissant_validates_the_metadata_and_reads_its_records(tagged, release):
    mlcroissant = pytest.importorskip("mlcroissant")
    stages.publish(tagged, release, license="CC-BY-4.0", creators="The lab")
    described = mlcroissant.Dataset(release / "croissant.json")
    assert not described.metadata.issues.errors
    rows = {(r["parts/kind"], r["parts/count"]) for r in described.records("parts")}
    assert rows == {(b"events", 3000), (b"frames", 25), (b"edits", 1)}


def test_the_card_comes_from_the_data_and_keeps_text_as_text(tagged, release):
    stages.publish(tagged, release, license="CC-BY-4.0", title="A: <b>|", creators="R&D")
    _, header, body = (release / "README.md").read_text().split("---\n", 2)
    assert (
        yaml.safe_load(header).items() >= {"license": "cc-by-4.0", "pretty_name": "A: <b>|"}.items()
    )
    for words in (r"# A: \<b\>\|", "| 160x120 | 3,000 |", "| 1 drone | 1 written |", r"{R\&D}"):
        assert words in body


def test_the_next_release_sends_only_new_parts_and_leaves_out_the_same(pair, tagged, release):
    stages.publish(tagged, release, without="rgb", license="MIT")
    first = contents(f"{release}@v1")
    stages.ingest(pair, "more", [raw_file(pair.parent / "more.raw", random_events(1))])
    stages.tag(pair, "v2")
    (part,) = evdata.open(pair)["more"].record.parts
    assert stages.publish(f"{pair}@v2", release)["files"] == len(part.files)
    assert contents(f"{release}@v1") == first
    take = evdata.open(f"{release}@v2")["take"]
    assert (list(take), list(take.labels)) == (["events"], ["events"])
    assert not list(release.glob("recordings/*/*rgb"))
    assert json.loads((release / "croissant.json").read_text())["license"] == "MIT"
    assert stages.publish(tagged, release).status == "unchanged"


def test_what_would_leak_or_overwrite_is_refused(pair, tagged, release, tmp_path):
    stages.publish(tagged, release)
    other, mine = tmp_path / "other", tmp_path / "mine"
    stages.ingest(other, "take", [raw_file(mine / "take.raw", random_events(1))])
    with pytest.raises(EvdataError, match="has no tag"):
        stages.publish(other, release)
    stages.tag(other, "v1")
    before = snapshot(tmp_path)
    for source, dest, options, words in [
        (tagged, tmp_path / "new", {"without": "rbg"}, "did you mean 'rgb'"),
        (tagged, tmp_path / "new", {"without": "events"}, "sets the clock"),
        (tagged, release, {"without": "frames"}, "already holds rgb"),
        (other, release, {}, "another v1"),
        (tagged, mine, {}, "not a release"),
        (tagged, pair, {}, "not a release"),
    ]:
        with pytest.raises(EvdataError, match=words):
            stages.publish(source, dest, **options)
    assert snapshot(tmp_path) == before


def test_a_damaged_source_releases_nothing(pair, tagged, release):
    next(pair.glob("recordings/take/events/*/step/c.*")).write_bytes(b"damaged")
    with pytest.raises(EvdataError, match="is damaged"):
        stages.publish(tagged, release)
    with pytest.raises(EvdataError, match="no dataset"):
        evdata.open(release)


def test_no_folder_secret_name_or_serial_number_gets_out(pair, release, tmp_path):
    answer = {"clip": "c", "span": (0, 9), "round": 0, "time": "1", "result": "0" * 32}
    options = {
        "detector": "yolo:/home/Private Person/best.pt",
        "weights": "private-runs/last.pt",
        "model": "hf:maker/model",
        "server": "https://private.example/?key=1",
        "token": "private-token",
        "device": "evk4:00051234",
    }
    made = Provenance(
        stage="label detect",
        options=options,
        inputs={},
        outputs=("labels/rgb",),
        summary=r"privately checked by tester-one, from C:\Users\private\a.txt",
        facts={"asked": ["private@example.org"]},
    )
    devices = {"events": DeviceRecord(model="EVK4", serial="00051234", settings={"diff_on": 73})}
    entries = {
        "reviews/events": ReviewLog(
            reviews=[Review(author="tester-one", state="accepted", **answer)]
        ),
        "provenance/labels/rgb": made.model_copy(update={"summary": made.summary[10:]}),
        "take": Take(state="interrupted", reason="evk4:00051234 left", started="", devices=devices),
        "meta/notes": f"{tmp_path}/notes.txt",
        "meta/speed": "3 m/s",
    }
    file = raw_file(tmp_path / "private.raw", random_events(1))
    stages.ingest(pair, "take", [f"right={file}"], meta={"pilot": "private"})
    stream = evdata.open(pair)["take"].record.streams["right"]
    entries["streams/right"] = stream.model_copy(update={"lens": "davis346_00051234"})
    evdata.open(pair).commit(Change({"take": entries}), "a private message")
    stages.tag(pair, "v1")
    stages.publish(pair, release, without="meta/pilot")
    assert not re.findall(f"(?i)private|tester-one|00051234|{tmp_path.name}", text_of(release))
    assert "| events diff_on | 73 |" in (release / "README.md").read_text()
    record = evdata.open(release)["take"].record
    assert record.meta == {"notes": "notes.txt", "speed": "3 m/s"}
    assert record.reviews["events"].reviews[0].author == "reviewer-1"
    kept = record.provenance["labels/rgb"].options
    assert (kept["detector"], kept["model"]) == ("yolo:best.pt", "hf:maker/model")


def test_video_loses_its_sound_and_tags_but_no_pixel(dataset, release, tmp_path):
    with av.open(str(path := tmp_path / "phone.mp4"), "w") as container:
        container.metadata["comment"] = "at the secret field"
        video, audio = container.add_stream("libx264", 25), container.add_stream("aac", 8000)
        video.width, video.height = 160, 120
        for pixels in square_frames([(4 * n, 50) for n in range(20)]):
            container.mux(video.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        sound = av.AudioFrame.from_ndarray(np.zeros((1, 6400), np.float32), "fltp", "mono")
        sound.sample_rate = 8000
        container.mux([*video.encode(), *audio.encode(sound), *audio.encode()])
    stages.ingest(dataset, "take", [path])
    stages.label_detect(dataset, detector="motion")
    stages.tag(dataset, "v1")
    stages.publish(dataset, release)
    old, new = (evdata.open(each)["take"] for each in (dataset, release))
    (part,) = new["rgb"].record.parts
    data = PartReader(new.dataset.history.storage, part)["video"].rows().tobytes()
    assert b"secret field" not in data and b"mp4a" not in data
    assert np.array_equal(list(new["rgb"]), list(old["rgb"]))
    assert np.array_equal(new["rgb"].times, old["rgb"].times)
    assert not new.labels.stale("rgb")
    assert len(list(release.glob("recordings/take/rgb/*"))) == 1
    assert stages.publish(dataset, release).status == "unchanged"


def test_labels_made_from_a_stream_that_is_left_out_are_not_stale(flights, release):
    offset = evdata.open(flights)["flight-41"].record.true_clocks["rgb"].offset_us
    stages.sync(flights, "flight-41", offset_us=offset)
    stages.label_transfer(flights, "flight-41", source="truth.rgb", tighten=False)
    stages.tag(flights, "v1")
    stages.publish(flights, release, without="rgb")
    old, new = (evdata.open(each)["flight-41"] for each in (flights, release))
    assert np.array_equal(new.labels["events"].boxes, old.labels["events"].boxes)
    assert not new.labels.stale("events")
    assert "label transfer" in (release / "README.md").read_text()


def test_a_release_trains_from_its_url_as_from_disk(flights, release, tmp_path):
    torch = pytest.importorskip("torch")
    stages.split(flights, val="flight-42")
    stages.tag(flights, "v1")
    stages.publish(flights, release, without="rgb")
    quick = {"labels": "truth.events", "steps": 2, "batch_size": 2, "crop": 64}
    stages.train_drone(f"{flights}@v1", out=tmp_path / "disk", **quick)
    with serving(Files(release)) as site:
        stages.train_drone(f"{site.url}@v1", out=tmp_path / "web", **quick)
    disk, web = (
        torch.load(tmp_path / run / "model.pt", weights_only=True) for run in ("disk", "web")
    )
    assert web["card"]["dataset_tags"] == ["v1"]
    torch.testing.assert_close(web["state"], disk["state"])
