"""The labelling page, in headless Chromium."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import TimeoutError as BrowserTimeoutError
from playwright.sync_api import sync_playwright

from evdata import stages
from evdata.core.boxes import corners
from tests.review.scene import left_edge, take

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
WAIT_MS, STEP_MS, SETTLE_MS = 120_000, 15_000, 700

# Whether the square starts at that pixel of the recording in both pictures on the screen.
SQUARES_AT = """(expected) => {
  const found = [...document.querySelectorAll(".lsf-video-canvas canvas")].map((canvas) => {
    const row = canvas.getContext("2d").getImageData(0, canvas.height / 2, canvas.width, 1).data;
    const columns = [...Array(canvas.width).keys()].filter((x) => row[4 * x + 3] == 255);
    const grey = (x) => row[4 * x + 1];
    const edge = columns.find((x) => Math.abs(grey(x) - grey(columns[3])) > 90);
    return ((edge - columns[0]) / columns.length) * 160.5;
  });
  return found.length == 2 && found.every((x) => Math.abs(x - expected) < 1);
}"""
BOX_ON_SCREEN = """() => {
  const stage = Konva.stages.find((each) => each.container().isConnected);
  const box = stage?.find("Rect").find((each) => each.id() && each.isVisible());
  if (!box) return null;
  const place = box.getClientRect({skipStroke: true});
  const origin = stage.container().getBoundingClientRect();
  return [origin.x + place.x, origin.y + place.y, place.width, place.height];
}"""


def step_to(page, queue, last_frame, tries_left=5):
    """Label Studio's player now and then misses a step, and then the page is loaded again."""
    page.wait_for_function(SQUARES_AT, arg=left_edge(0))
    page.get_by_label("Settings", exact=True).click()
    page.get_by_role("tab", name="Video").first.click()
    page.get_by_label("Video hop size").first.fill("1")
    page.get_by_label("Close", exact=True).click()
    try:
        for frame in range(1, last_frame + 1):
            page.wait_for_timeout(SETTLE_MS)
            page.get_by_label("Step forward").first.click()
            page.wait_for_function(SQUARES_AT, arg=left_edge(frame), timeout=STEP_MS)
    except BrowserTimeoutError:
        if not tries_left:
            raise
        page.goto(queue)
        step_to(page, queue, last_frame, tries_left - 1)


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
def test_a_box_is_moved_submitted_and_pulled(served, owner, labelled):
    sent = take(labelled).labels["events"].boxes
    link = stages.review_push(labelled, tolerance_px=0)["links"]["anyone"]
    account = json.loads(Path(json.loads(served.stdout)["credentials"]).read_text())
    calls_out = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1600, "height": 900})
        page.set_default_timeout(WAIT_MS)
        page.route(
            lambda url: not url.startswith(owner.url),
            lambda route: (calls_out.append(route.request.url), route.abort()),
        )
        page.goto(link)
        page.fill("#email", account["email"])
        page.fill("#password", account["password"])
        page.click("button[type=submit]")

        step_to(page, link, 3)
        x, y, w, h = page.wait_for_function(BOX_ON_SCREEN).json_value()
        page.mouse.click(x + w / 2, y + h / 2)
        page.mouse.down()
        page.mouse.move(x + w / 2, y + h * 2.5, steps=4)
        page.mouse.up()
        with page.expect_response(lambda r: r.request.method == "POST" and "/annotations" in r.url):
            page.get_by_label("Submit current annotation").click()

    assert calls_out == []
    assert stages.review_pull(labelled)["accepted"] == 1
    boxes = take(labelled).labels["reviewed"].boxes
    assert np.array_equal(boxes[["t", "track_id"]], sent[["t", "track_id"]])
    moves = corners(boxes) - corners(sent)
    assert moves[3] == pytest.approx(np.array([0, 2, 0, 2]) * sent["h"][3], abs=0.5)
    assert np.abs(np.delete(moves, 3, axis=0)).max() < 0.01
