import io
import shutil

import pytest

from clsweep.check.synthetic import CLASSES
from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.report.formats.terminal import plain_console
from clsweep.sweep.driver import Driver, Options
from tests.kit import ONLINE

pytestmark = pytest.mark.slow


def test_scrambled_test_labels_change_nothing_that_a_search_proposes_prunes_or_picks(world, tmp_path):
    scrambled = shutil.copytree(world.folder / "images", tmp_path / "scrambled")
    for number, image in enumerate(sorted(scrambled.glob("test/*/*.png"))):
        image.rename(scrambled / "test" / f"class{number % CLASSES}" / f"moved{number}.png")
    search = {"space": {"train.lr": {"low": 1e-4, "high": 0.1, "log": True}}, "trials": 8, "batch": 4}
    search |= {"validation": 0.25, "finalists": 1, "final_seeds": 1}
    reports = []
    for source in (world.folder / "images", scrambled):
        settings = {"dataset.source": str(source), "train.updates": 1, "train.augment": "none"}
        file = world.experiment(tmp_path / "search.yaml", ONLINE, settings, seeds=[1, 2], search=search)
        plan = Plan(load_experiment(file, overrides=["resources.cpus_per_worker=1"]), world.store())
        reports.append(Driver(plan, Options(in_process=True), plain_console(file=io.StringIO())).run())
    honest, blind = reports

    assert blind.search_state.trials == honest.search_state.trials
    assert blind.search_state.finalists == honest.search_state.finalists
    assert {trial.state for trial in honest.search_state.trials} == {"complete", "pruned"}
    assert blind.tables[0].scores != honest.tables[0].scores
