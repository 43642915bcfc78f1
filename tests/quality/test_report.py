import base64
import re

import cv2
import numpy as np
import pytest

import evdata
from evdata import EvdataError, stages


def test_the_page_is_self_contained_and_draws_the_boxes(pair, tmp_path):
    stages.label_detect(pair)
    stages.report(pair, out=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert all(
        link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page)
    )
    assert "not synced" in page
    first = base64.b64decode(re.search(r"data:image/jpeg;base64,([^\"]*)", page)[1])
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


def test_info_agrees_on_a_file_and_on_its_stored_stream(pair, tmp_path):
    events = evdata.read_events(tmp_path / "take.raw")
    expected = {"size": (160, 120), "count": 3000, "t_first": events.t[0], "t_last": events.t[-1]}
    for facts in (stages.info(tmp_path / "take.raw"), stages.info(pair)["recordings"]["take"]):
        assert facts["streams"]["events"].items() >= expected.items()
