"""The links that `clsweep ui` prints, each in a browser that has never seen MLflow. The demos run on the tiny ViT."""

import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from clsweep.tracking.location import connect
from tests.servers import free_port, wait_for
from tests.sweep.commands import Command
from tests.tracking.kit import QUICK, drive, runs_in

pytestmark = [
    pytest.mark.servers,
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium"),
]
DEMOS = Path(__file__).parents[2] / "experiments"
TABLE, SEARCH, TRIALS = "mvp_ablation (demo)", "mvp_search (demo)", 12
ON_LOOPBACK = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1"]


@pytest.fixture(scope="module")
def demos(world):
    store, tiny = world.store(), [f"{key}={value}" for key, value in (world.base | QUICK).items()]
    drive(DEMOS / "mvp_ablation.yaml", store, *tiny, "seeds=[1, 2]", profile="demo")
    drive(DEMOS / "mvp_search.yaml", store, *tiny, f"search.trials={TRIALS}", "search.final_seeds=1", profile="demo")
    return store


@pytest.fixture(scope="module")
def links(demos):
    with Command("ui", "--store", demos, "--port", free_port()) as ui:
        wait_for(lambda: ui.output.count("summary ") == 2 or ui.process.poll() is not None, "the links")
        sweeps = [block.partition(": ") for block in ui.output.split("\n\n")[1:]]
        yield {name: dict(re.findall(r"(\w+) +(http\S+)", rest)) for name, _, rest in sweeps}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=ON_LOOPBACK)
        expect.set_options(timeout=60_000)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """With a profile of its own, in a laptop's window."""
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.set_default_timeout(60_000)
    yield page
    page.close()


def cells(page, column):
    return page.locator(f'.ag-cell[col-id="{column}"]')


def test_a_tables_link_shows_its_runs_with_their_place_and_scores_and_leads_to_each(demos, links, page):
    runs = {run.info.run_name: run for run in runs_in(connect(demos, None), TABLE).values()}
    page.goto(links[TABLE]["runs"])
    names = cells(page, "attributes.`Run Name`").get_by_role("link")
    expect(names).to_have_count(len(runs))
    assert set(names.all_inner_texts()) == runs.keys()
    run = runs[name := "Baseline · buffer=500 · seed 2"]
    row = page.locator(f'.ag-center-cols-container .ag-row[row-id="{run.info.run_id}"]')
    shown = {"tags.`row`": "Baseline", "tags.`column`": "buffer=500", "tags.`seed`": "2"}
    for column, text in (shown | {f"metrics.`{key}`": run.data.metrics[key] for key in ("a_auc", "a_last")}).items():
        expect(cells(row, column)).to_contain_text(str(text)[:2])
        expect(cells(row, column)).to_be_in_viewport(ratio=0.9)
    assert not names.evaluate_all(
        "all => all.some(e => [e, ...e.children].some(e => e.scrollWidth > e.clientWidth + 1 && e.clientWidth))"
    )

    page.get_by_role("link", name=name).click()
    expect(page.get_by_text(f"clsweep show {run.data.tags['clsweep.id']}")).to_be_visible()
    expect(page.get_by_text(f"images ({run.data.tags['data_fingerprint']})")).to_be_visible()


def test_a_sweeps_own_run_shows_its_table_and_its_winner(links, page):
    page.goto(links[SEARCH]["summary"])
    expect(page.get_by_text(re.compile("The winner on the validation split|The defaults s"))).to_be_in_viewport()
    page.get_by_text("Show more").click()
    expect(page.get_by_role("cell", name="defaults").first).to_be_visible()
    assert "<!--" not in page.locator("body").inner_text()


def test_a_searchs_link_lists_each_trial_once_and_its_plots_draw_them_all(links, page):
    page.goto(links[SEARCH]["trials"])
    expect(states := cells(page, "tags.`state`")).to_have_count(TRIALS)
    assert states.all_inner_texts().count("winner") == 1
    assert {"winner", "stopped early"} <= set(states.all_inner_texts()) <= {"winner", "stopped early", "complete"}
    for column in ("metrics.`val_a_auc`", "metrics.`progress`", "params.`train.lr`"):
        expect(cells(page, column)).to_have_text([re.compile(r"\d")] * TRIALS)
        expect(cells(page, column).first).to_be_in_viewport(ratio=0.9)

    page.goto("about:blank")
    page.goto(links[SEARCH]["plots"])
    expect(page.locator(".parcoords .dimension").first).to_be_visible()
    assert "val_a_auc" in page.locator(".parcoords").first.text_content()
    assert "being shown" not in page.locator("body").inner_text()
    page.get_by_text("Each searched value").evaluate("heading => heading.scrollIntoView()")
    expect(page.locator(".js-plotly-plot").first.locator(".scatterlayer .point")).to_have_count(TRIALS)
