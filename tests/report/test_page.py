import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright

from clsweep.report.figures.canvas import COLUMN_INCHES, TYPE_SIZE
from clsweep.report.formats.page_tables import SCREENS, layouts
from clsweep.report.grid import TextCell, TextTable
from clsweep.report.output import render
from clsweep.report.text import table_grids
from tests.report.sweeps import HOSTILE


@pytest.fixture(scope="module")
def visit(awkward, tmp_path_factory):
    """The page in a browser with no network, and all that the page asked for, complained of or popped up."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    path = tmp_path_factory.mktemp("page") / "report.html"
    path.write_text(render(awkward, "html"), encoding="utf-8")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
        # The page's own policy is lifted, so that it cannot hide a request or a script.
        page, events = browser.new_page(offline=True, bypass_csp=True), []
        page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri())
        yield page, events
        browser.close()


def test_the_page_asks_for_nothing_and_runs_nothing(visit):
    page, events = visit
    assert events == [page.url]
    assert page.locator("script").count() == 0


def test_names_are_text(visit):
    page, _ = visit
    assert page.locator("tbody th:visible").all_inner_texts()[: len(HOSTILE)] == HOSTILE
    assert page.locator("h2").first.inner_text() == HOSTILE[0]


def test_the_best_is_bold_and_gaps_are_marked(visit):
    page, _ = visit
    assert page.locator("td strong:visible").all_inner_texts() == ["55.33 ± 6.51"]
    assert page.locator("td.gaps:visible").all_inner_texts() == ["99.00 (n = 1; 1 failed, 1 pending)", "3 pending"]
    assert page.locator(".progress").inner_text() == "Runs: 19 done, 1 failed, 4 pending."
    assert f"broken · seed 2: diverged: {HOSTILE[0]}" in page.locator("#failures li").inner_text()


def test_the_figures_are_in_the_page_with_their_captions(visit):
    page, _ = visit
    shown = page.evaluate("[...document.images].filter(image => image.naturalWidth > 500).map(image => image.alt)")
    titles = ["Accuracy along the stream", "Accuracy task by task", "Accuracy by class", "The stream"]
    assert shown == titles
    assert "broken (1 failed, 1 pending)" in page.locator(".pictures figcaption").first.inner_text()


@pytest.mark.parametrize("width", [320, 390, 768, 1280])
def test_nothing_is_cut_short_or_too_small_on_any_screen(visit, awkward, width):
    page, _ = visit
    [grid] = table_grids(awkward, awkward.tables[0])
    page.set_viewport_size({"width": width, "height": 800})
    try:
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert not page.locator(".layouts > div, th, td").evaluate_all(
            "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.innerText)"
        )
        cells = page.locator(".layouts").first.locator("tbody td:visible").all_inner_texts()
        assert sorted(" ".join(text.split()) for text in cells) == sorted(c.text for row in grid.rows for c in row[1:])
        narrowest = min(page.evaluate("[...document.images].map(image => image.width)"))
        assert narrowest / COLUMN_INCHES * TYPE_SIZE / 72 >= 10  # pixels of type
    finally:
        page.set_viewport_size({"width": 1280, "height": 720})


@given(st.lists(st.text("0123456789±. ", max_size=40), min_size=1, max_size=30))
@settings(max_examples=30, derandomize=True, deadline=None)
def test_every_screen_has_one_layout_with_every_column(cells):
    headings = [f"h{at}" for at in range(len(cells))]
    found = layouts(TextTable("", ["", *headings], [list(map(TextCell, ["row", *cells]))]))
    assert sorted(screen for layout in found for screen in layout.screens) == list(range(len(SCREENS)))
    assert all([each for part in layout.parts for each in part.headings[1:]] == headings for layout in found)
