"""Tests of the reports in headless Chromium, opened from local files."""

import base64
import shutil
from pathlib import Path

import pytest

from keeploop.reporting import blocks
from keeploop.reporting.html import render_page

pytestmark = pytest.mark.slow

CHROMIUM_ARGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
DESKTOP_VIEWPORT = {"width": 1280, "height": 720}
PHONE_VIEWPORT = {"width": 360, "height": 740}
EXPAND_DETAILS_SCRIPT = "document.querySelectorAll('details').forEach(element => element.open = true)"
MIN_CONTRAST_SCRIPT = """() => {
  const computeLuminance = color => color.match(/[\\d.]+/g).slice(0, 3).map(channel => channel / 255)
    .map(channel => channel <= 0.04045 ? channel / 12.92 : ((channel + 0.055) / 1.055) ** 2.4)
    .reduce((sum, channel, index) => sum + channel * [0.2126, 0.7152, 0.0722][index], 0.05);
  const getBackground = element => {
    const color = getComputedStyle(element).backgroundColor;
    return color === 'rgba(0, 0, 0, 0)' ? getBackground(element.parentElement) : color;
  };
  return Math.min(...[...document.querySelectorAll('main *')].map(element => {
    const style = getComputedStyle(element);
    const foreground = element.tagName === 'text' ? style.fill : style.color;
    const ratio = computeLuminance(foreground) / computeLuminance(getBackground(element));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium_path = shutil.which("chromium")
    assert chromium_path, "These tests need chromium on PATH: see .ci/setup/reports.sh"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path, args=CHROMIUM_ARGS)


@pytest.fixture
def open_page(browser, finished_campaign):
    """A function that opens a file. Teardown asserts that the page made no other request and logged nothing."""
    unexpected_events = []

    def open_file(path=finished_campaign.result["html"], **page_options):
        page, url = browser.new_page(**page_options), Path(path).as_uri()

        def record_request(request):
            if request.url != url:
                unexpected_events.append(request.url)

        page.on("request", record_request)
        page.on("console", lambda message: unexpected_events.append(message.text))
        page.goto(url)
        return page

    yield open_file
    for context in browser.contexts:
        context.close()
    assert not unexpected_events


@pytest.mark.parametrize("viewport", [DESKTOP_VIEWPORT, PHONE_VIEWPORT])
def test_report_shows_result_checks_and_commands_without_scrolling(open_page, viewport):
    page = open_page(viewport=viewport, java_script_enabled=False)

    commands = ("git merge", "ablation t", "campaign abort")
    for text in ("20.0% lower", "Guard", "Holdout", "Check before merging", *commands):
        box = page.get_by_text(text).first.bounding_box()
        assert box["y"] + box["height"] <= viewport["height"], text


@pytest.mark.parametrize(
    ("color_scheme", "expected_background"), [("light", "rgb(255, 255, 255)"), ("dark", "rgb(17, 20, 24)")]
)
def test_report_is_legible_in_phone_viewport(open_page, color_scheme, expected_background):
    page = open_page(viewport=PHONE_VIEWPORT, color_scheme=color_scheme)
    page.evaluate(EXPAND_DETAILS_SCRIPT)

    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == expected_background
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE_VIEWPORT["width"]
    assert page.evaluate(MIN_CONTRAST_SCRIPT) >= 4.5
    assert page.locator(".plot text").first.bounding_box()["height"] >= 12


def test_trial_expands_by_keyboard_without_scripts(open_page):
    page = open_page(java_script_enabled=False)
    assert not page.locator("#trial-1").is_visible()

    page.keyboard.press("Tab")
    page.keyboard.press("Enter")

    assert page.locator("#trial-1 .diff").is_visible()


def test_trial_expands_from_chart_marker_without_scripts(open_page):
    page = open_page(java_script_enabled=False)

    page.locator('a[href="#trial-2"] circle').click()

    assert "90 ms against 80 ms" in page.locator("#trial-2").inner_text()
    assert page.locator("#trial-2").is_visible()


def test_report_displays_markup_as_text(open_page, markup):
    page = open_page()
    page.evaluate(EXPAND_DETAILS_SCRIPT)

    assert page.title() == "t: 20.0% lower"
    assert page.locator("script, img, b, i").count() == 0
    assert page.locator("main").inner_text().count(markup) == 4  # the description, both diffs and the note


def test_svg_labels_are_within_image_bounds(open_page, finished_campaign):
    page = open_page(finished_campaign.result["chart"])

    image_height = page.locator("svg").first.bounding_box()["height"]
    boxes = [label.bounding_box() for label in page.locator("text").all()]
    assert len(boxes) > 10
    assert all(0 <= box["x"] <= 800 - box["width"] and box["y"] + box["height"] <= image_height for box in boxes)


def test_every_block_type_fits_phone_viewport(open_page, tmp_path, markup):
    text = markup + " unbroken" + "n" * 80
    pixel = blocks.Image("a.gif", base64.b64decode("R0lGODlhAQABAAAAACwAAAAAAQABAAACAkQBADs="), "image/gif")
    all_blocks = [
        text,
        blocks.Strong(text),
        blocks.Bullets([text]),
        blocks.Facts({text: text}),
        blocks.Table([text], [[text]]),
        blocks.Code(text),
        blocks.LineChart(text, {text: [(0, 1), (1, 2)]}, reference_lines={"Threshold": 2}),
        blocks.EstimateChart(text, [blocks.Estimate(text, 2, [1, 3]), blocks.Estimate("failed", None, note=text)]),
        blocks.ImageRow(text, {"Before": pixel, "After": pixel}),
        blocks.Tree([blocks.TreeNode(text, "Validated", text, True, [blocks.TreeNode(text)])]),
    ]
    page_path = tmp_path / "page.html"
    page_path.write_text(render_page(text, text, [blocks.Section(text, all_blocks)]), encoding="utf-8")

    page = open_page(page_path, viewport=PHONE_VIEWPORT)

    assert page.evaluate("document.documentElement.scrollWidth") == PHONE_VIEWPORT["width"]
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [1, 1]
    assert page.locator("script").count() == 0
