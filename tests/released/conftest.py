import pytest

from clsweep.engine.cohort import Cohort


@pytest.fixture
def starts(monkeypatch):
    """Where each cohort that trains begins."""
    positions, train = [], Cohort.train
    monkeypatch.setattr(
        Cohort, "train", lambda cohort, start, until: positions.append(start) or train(cohort, start, until)
    )
    return positions


@pytest.fixture
def no_figures(monkeypatch):
    """They take seconds."""
    monkeypatch.setattr("clsweep.report.output._FIGURES_ATTACHED", 0)
