"""A tuned row searches the keys that a user's learner adds."""

import pytest

from clsweep.report.model import Report
from clsweep.report.output import render
from clsweep.search.sampler import Sampler
from tests.search.kit import BASE

SOURCE = """
from typing import Literal

from clsweep.learners.baselines.linear_probe import LinearProbe
from clsweep.learners.baselines.settings import LinearProbeSettings
from clsweep.settings import setting


class Keys(LinearProbeSettings):
    weight: float = setting(1.0, "", ge=0, le=10)
    share: float = setting(0.5, "", gt=0, lt=1)
    penalty: float = setting(0.01, "", ge=0, le=1000)
    rate: float = setting(0.1, "", gt=0)
    layers: int = setting(2, "", gt=0, lt=5)
    power: int | float = setting(0.5, "", ge=0, le=1)
    cap: float | None = setting(None, "", ge=1, le=2)
    pooling: Literal["mean", "max"] = setting("mean", "")
    smooths: bool = False
    smoothing: float = setting(0.1, "", ge=0, le=0.5)
    cheats: bool = setting(False, "")
    costly: bool = setting(False, "")
    offset: float = setting(0.0, "")
    tag: str = setting("a", "")
    rank: int = setting(2, "", ge=1, le=64)
    T: float = setting(2.0, "", ge=1, le=4)

    def inert(self):
        return set() if self.smooths else {"smoothing"}

    @property
    def is_oracle(self):
        return self.cheats

    def default_space(self, task_aware):
        return super().default_space(task_aware) | {"learner.rank": [2, 4], "learner.costly": None}


class Ours(LinearProbe):
    settings: Keys
"""


@pytest.fixture
def tuned(planned, tmp_path):
    (tmp_path / "ours.py").write_text(SOURCE)

    def plan(row=(), **space):
        rows = {"Ours": {"learner.name": f"{tmp_path}/ours.py:Ours", **dict(row)}, "Probe": {}}
        return planned(BASE, tables={"t": {"rows": rows, "tune": {"sampler": "random", "space": space}}})

    return plan


def test_keys_with_bounds_or_choices_take_values_all_over_them(tuned):
    search = tuned().experiment.searches[0]
    trials = Sampler(search, []).propose([], [], 25)[1:]
    values = {key: [search.runs(t.params)[0].settings()[key] for t in trials] for key in search.keys[2:]}
    values = {key.removeprefix("learner."): own for key, own in values.items()}
    for key, low, high in [
        *[("weight", 2, 8), ("share", 0.2, 0.8), ("penalty", 0.01, 10), ("rate", 0.03, 0.3)],
        *[("power", 0.4, 0.6), ("smoothing", 0.1, 0.4), ("t", 2, 3)],
    ]:
        assert min(values[key]) < low < high < max(values[key]), key
    assert [set(values[key]) for key in ("layers", "pooling", "smooths", "rank")] == [
        {1, 2, 3, 4},
        {"mean", "max"},
        {False, True},
        {2, 4},
    ]
    assert None in values["cap"] and len(set(values["cap"])) > 3


def test_a_key_in_capitals_can_be_set_and_is_hashed_and_read_back_as_declared(tuned):
    [run] = tuned({"learner.T": 3}).experiment.searches[0].runs({})
    assert run.learner.T == run.learner.effective()["T"] == 3
    assert type(run.learner).from_stored({"name": "", "T": 4}).T == 4


@pytest.mark.parametrize("name", ["table", "md", "latex", "html", "json", "csv"])
def test_every_format_names_the_keys_that_were_not_searched(tuned, name):
    text = render(Report(tuned({"learner.share": 0.3}, **{"learner.weight": None})), name)
    keys = ", ".join(f"learner.{key}" for key in ("weight", "share", "cheats", "costly", "offset", "tag"))
    assert f"tuning did not search {keys}." in " ".join(text.split())
