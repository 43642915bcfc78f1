import base64
import re
import shutil

import cv2
import numpy as np
import pytest

import evdata
from evdata import EvdataError, stages
from evdata.formats.run_folder import Card
from tests.support import real


def test_the_page_is_self_contained_and_draws_the_boxes(pair, tmp_path):
    stages.label_detect(pair)
    stages.report(pair, out=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert all(
        link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page)
    )
    assert "not synced" in page
    first = base64.b64decode(re.search(r'base64,([^"]*)" alt="rgb with', page)[1])
    blue, green, _ = cv2.split(
        cv2.imdecode(np.frombuffer(first, np.uint8), cv2.IMREAD_COLOR).astype(np.int16)
    )
    y, x = np.nonzero(green - blue > 35)
    # Frame 4 of 25, magnified three times.
    np.testing.assert_allclose([x.min(), y.min(), x.max(), y.max()], [78, 150, 126, 198], atol=3)


def test_users_text_stays_text(pair, tmp_path):
    stages.ingest(pair, "take", tmp_path / "take.raw", meta={"note": "<script>alert(1)</script>"})
    stages.report(pair, out=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page


def test_only_a_report_is_ever_overwritten(pair, tmp_path):
    assert [stages.report(pair, out=tmp_path / "r.html").status for _ in range(2)] == [
        "done",
        "unchanged",
    ]
    stages.tag(pair)
    assert stages.report(pair, out=tmp_path / "r.html").status == "done"
    with pytest.raises(EvdataError, match="would be lost"):
        stages.report(pair, out=tmp_path / "take.raw")


def test_a_browser_shows_every_section_without_a_request(flights, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    recording = evdata.open(flights)["flight-41"]
    stages.sync(flights, "flight-41", offset_us=recording.record.true_clocks["rgb"].offset_us)
    boxes = recording.labels["truth.events"].boxes
    boxes["doubt"][45] = 0.9
    evdata.open(flights)["flight-41"].write_labels("events", boxes, ["drone"])
    stages.report(flights, out=tmp_path / "r.html")
    assert str(tmp_path) not in (tmp_path / "r.html").read_text()
    with playwright.sync_playwright() as driver:
        page, requests = driver.chromium.launch(executable_path=chromium).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.set_viewport_size({"width": 420, "height": 800})
        page.goto((tmp_path / "r.html").as_uri())
        shown = dict(page.evaluate("[...document.images].map(i => [i.alt, i.naturalWidth])"))
        text = page.inner_text("body")
        assert page.evaluate("document.documentElement.scrollWidth") <= 420
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert all(shown.values())
    assert {"Timeline of flight-42", "Events over rgb", "A doubtful drone"} <= shown.keys()
    assert "doubt 0.90" in text
    assert "evdata sync DATASET flight-42 --stream rgb" in text


def test_depth_is_shown(dataset, tmp_path):
    stages.ingest(dataset, "take", [real("depth/realsense.bag")])
    stages.report(dataset, out=tmp_path / "r.html")
    assert 'alt="depth with its boxes"' in (tmp_path / "r.html").read_text()


def test_recordings_that_were_not_read_are_not_called_ok(pair, tmp_path):
    stages.sync(pair, offset_us=5_000_000)
    stages.report(pair, out=tmp_path / "r.html", details=0)
    assert ">not read<" in (tmp_path / "r.html").read_text()


def test_a_run_shows_only_what_it_has(pair, tmp_path):
    card = Card(
        task="ball",
        classes=["ball"],
        representation="rings",
        window_us=1000,
        dataset_version=1,
        dataset_tags=[],
        dataset_digest="",
        train_recordings=[],
        train_content=[],
        options={},
        fingerprint="",
        history=[{"step": 1, "loss": 1}],
    )
    (run := tmp_path / "run").mkdir()
    for name, text in (("run.json", card.model_dump_json()), ("model.pt", ""), ("flight.png", "a")):
        (run / name).write_text(text)
    stages.report(pair, out=tmp_path / "report.html", run=run)
    page = (tmp_path / "report.html").read_text()
    assert "It learnt ball." in page
    assert "data:image/png;base64,YQ==" in page
