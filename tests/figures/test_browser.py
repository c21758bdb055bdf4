"""The report in headless Chromium."""

import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on the PATH")
COLOURED = """canvas => {
    const pen = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    pen.drawImage(canvas, 0, 0);
    const { data } = pen.getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((red, at) => at % 4 === 0 && red - data[at + 2] > 30).length;
}"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])


@pytest.fixture
def visit(browser, analysed):
    """Opens a report, and afterwards checks that it was silent and asked for nothing."""
    page, noise, requests = browser.new_page(viewport={"width": 1366, "height": 768}), [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda found: noise.append(found))
    page.on("request", lambda request: requests.append(request.url))

    def open_report(name):
        page.goto(address := analysed(name).group_files["report"].as_uri())
        requests.remove(address)
        if analysed(name).model.n_components_:
            expect(page.locator("[name=place]")).to_contain_text("value")
        return page

    yield open_report
    page.close()
    assert noise == [] and [url for url in requests if not url.startswith("data:")] == []


def readout(page):
    text = page.locator("[name=place]").inner_text()
    return [float(number) for number in re.findall(r"(?:= |value )(-?[\d.]+)", text)]


@pytest.mark.parametrize("name", ["scalp", "dense"])
def test_the_page_is_whole_on_wide_and_narrow_windows(visit, name):
    page = visit(name)
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    box = page.locator(".answers").bounding_box()
    assert box["y"] + box["height"] < 768
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_hostile_names_stay_text(visit, hostile):
    page = visit("parcels")
    for part in ("#table", "#components", "[name=place]"):
        expect(page.locator(part)).to_contain_text(hostile)
    expect(page.locator("#command")).to_contain_text("a <b>$study")
    assert page.locator("[onerror], #command b").count() == 0
    policy = page.locator("[http-equiv=Content-Security-Policy]").get_attribute("content")
    assert policy.startswith("default-src 'none'; img-src data:;")


def test_tables_sort_by_value_both_ways(visit, analysed):
    page, subjects = visit("parcels"), analysed("parcels").tables["subjects"]
    table = page.locator("#data table")
    # The subject who shares nothing has no offset, and is last either way.
    for heading, column in [("Held-out ISC", "isc_heldout"), ("Late by (s)", "offset_seconds")]:
        for rising in (True, False):
            table.get_by_role("button", name=heading).press("Enter")
            expected = subjects.sort_values(column, ascending=rising).subject.tolist()
            assert table.locator("td:first-child").all_inner_texts() == expected


@pytest.mark.parametrize("name", ["ras", "las"])
def test_the_viewer_reports_the_maps_own_values(visit, analysed, name):
    page, found = visit(name), analysed(name)
    maps, positions = found.model.group_maps_, found.views.spaces[0].layout.positions

    def check(component):
        *point, value = readout(page)
        nearest = np.abs(positions - point).max(1).argmin()
        assert value == pytest.approx(maps[component, nearest], rel=0.05, abs=0.01)
        return np.array(point)

    page.locator("#mvica_01").get_by_text("Open in the viewer").click()
    np.testing.assert_allclose(check(1), positions[np.abs(maps[1]).argmax()], atol=0.1)
    page.locator("[name=component]").select_option("0")
    axial = page.get_by_label("Axial slice", exact=True)
    axial.click(position={"x": 40, "y": 150})
    start = check(0)
    for key in ("ArrowRight", "ArrowUp", "ArrowUp"):
        axial.press(key)
    assert start[0] < -40 and check(0) - start == pytest.approx([12, 24, 0], abs=0.11)
    everything = axial.evaluate(COLOURED)
    page.locator("[name=threshold]").fill("100")
    assert axial.evaluate(COLOURED) < everything / 2
