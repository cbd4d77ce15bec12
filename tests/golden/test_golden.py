import pytest

from clsweep.learners.prompts.settings import SinglePromptSettings
from clsweep.learners.registry import builtin_names
from tests.golden.record import FOLDER, cases, has_moved, identity, measure, recorded, updated

RECORD = "run `python -m tests.golden.record {}`"


def test_every_learner_has_golden_numbers_for_each_of_its_cases():
    assert sorted(path.stem for path in FOLDER.iterdir()) == builtin_names()
    for learner in builtin_names():
        assert list(recorded(learner)) == list(cases(learner)), RECORD.format(learner)


@pytest.mark.parametrize(("learner", "case"), [(each, case) for each in builtin_names() for case in cases(each)])
def test_a_learner_gives_the_numbers_of_its_revision(world, learner, case):
    run, golden = world.run(cases(learner)[case]), recorded(learner)[case]
    assert identity(run)["revisions"] == golden["revisions"], f"a revision was raised, so {RECORD.format(learner)}"
    assert identity(run)["id"] == golden["id"], "users' stored runs would no longer be found"
    measured = measure(world, run)
    assert not has_moved(measured, golden), f"{measured} is not {golden}. If that is meant, raise {learner}'s revision"


def test_moved_numbers_are_recorded_only_under_a_new_revision(world, monkeypatch):
    golden = recorded("singleprompt")
    monkeypatch.setattr("clsweep.learners.parts._COSINE_TEMPERATURE", 0.101)
    with pytest.raises(SystemExit, match="Raise its revision"):
        updated(world, "singleprompt", golden)
    monkeypatch.setattr(SinglePromptSettings, "revision", SinglePromptSettings.revision + 1)
    fresh = updated(world, "singleprompt", golden)["online"]
    assert fresh["losses"] != golden["online"]["losses"]
    assert fresh["id"] != golden["online"]["id"]
