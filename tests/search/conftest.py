from collections import Counter
from unittest.mock import MagicMock

import pytest

from clsweep.engine.member import Member
from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from tests.search.kit import BASE, SEARCH


@pytest.fixture(autouse=True)
def no_mlflow(monkeypatch):
    monkeypatch.setattr("clsweep.sweep.driver.open_tracker", lambda *_: MagicMock(close=lambda *_: None))
    monkeypatch.setattr("clsweep.sweep.driver.write_attachments", lambda *_: None)


@pytest.fixture
def updates(monkeypatch):
    made, step = Counter(), Member.step
    monkeypatch.setattr(
        Member, "step", lambda m, g, u, *rest: made.update([(m.run.key, u.key)]) or step(m, g, u, *rest)
    )
    return made


@pytest.fixture
def planned(world, tmp_path):
    def plan(base=BASE, store=None, seeds=(1,), tables=None, overrides=(), **search):
        outline = {"tables": tables} if tables else {"search": SEARCH | search}
        file = world.experiment(tmp_path / "search.yaml", base, seeds=list(seeds), **outline)
        return Plan(load_experiment(file, None, overrides), store or world.store())

    return plan


@pytest.fixture
def trouble(monkeypatch):
    """Takes a function of a member that gives the error, if any, which that member meets in its next update."""
    step, error_of = Member.step, [lambda _: None]

    def troubled(member, *rest):
        if error := error_of[-1](member):
            raise error
        step(member, *rest)

    monkeypatch.setattr(Member, "step", troubled)
    return error_of.append
