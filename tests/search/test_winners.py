"""Winners are written to a file, and other tables start from them."""

import pytest

from clsweep.errors import InputError
from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.report.model import Report
from clsweep.report.output import render
from clsweep.search.winner import winner_path
from tests.kit import ONLINE
from tests.search.kit import BASE, drive
from tests.search.test_tuned_rows import IN_TASKS, LR, ORDERS, RATIOS, SMALL, simulated

PAIR = {"rows": {"Probe": {}, "L2P": {"learner.name": "l2p"}}, "tune": SMALL}
SIZES = {"dataset.train_per_class": [10, 12]}
TUNED = {
    "one scenario": PAIR,
    "columns": PAIR | {"columns": SIZES},
    "across": PAIR | {"tune": SMALL | {"across": RATIOS}},
    "across names": PAIR | {"tune": SMALL | {"across": {"Online": {}, "Tasks": IN_TASKS}}},
    "own scenarios": {
        "rows": {
            "MVP": {"learner.name": "mvp", "tune": {"across": RATIOS}},
            "DAP": {"learner.name": "dap", **IN_TASKS, "tune": {"across": ORDERS}},
        },
        "tune": SMALL,
    },
}


def final_keys(*states):
    return {run.key for state in states for runs in state.final_runs(state.finalists[0]) for run in runs}


def runs_of(report, name):
    [table] = [each for each in report.tables if each.name == name]
    return [[run for runs in row for run in runs] for row in table.runs]


def keys(runs):
    return {run.key for run in runs}


@pytest.mark.parametrize("kind", TUNED)
def test_the_file_of_winners_and_a_table_that_starts_from_one_have_its_very_runs(planned, tmp_path, kind):
    label = list(TUNED[kind]["rows"])[-1]
    report = simulated(plan := planned(ONLINE, tables={"t": TUNED[kind], "again": {"from": label}}))
    assert all(state.finalists[0].number for state in report.search_states)
    own = [state for state in report.search_states if state.search.labels["row"] == label]
    assert keys(runs_of(report, "again")[0]) == final_keys(*own)

    (tmp_path / "winners.yaml").write_text(render(report, "winner"))
    assert keys(Plan(load_experiment(tmp_path / "winners.yaml"), plan.store).table_runs) == final_keys(
        *report.search_states
    )
    table = next(each for each in load_experiment(tmp_path / "winners.yaml").tables if each.rows[-1].label == label)
    (tmp_path / "next.yaml").write_text(
        f"tables: {{next: {{from: {{file: winners.yaml, table: '{table.name}', row: {label}}}}}}}"
    )
    after = Plan(load_experiment(tmp_path / "next.yaml"), plan.store)
    assert (keys(after.table_runs), after.experiment.notes) == (final_keys(own[0]), [])


def test_rows_and_columns_find_the_winners_of_their_own_names(planned):
    tables = {
        "t": TUNED["columns"],
        "all": {"from": "t"},
        "picked": {
            "from": "t",
            "rows": {"l2p": {}, "Other": {"from": "Probe"}},
            "columns": {"dataset.train_per_class": [12]},
        },
    }
    report = simulated(planned(ONLINE, tables=tables))
    states = report.search_states
    assert list(map(keys, runs_of(report, "all"))) == [final_keys(*states[:2]), final_keys(*states[2:])]
    assert list(map(keys, runs_of(report, "picked"))) == [final_keys(states[3]), final_keys(states[1])]
    assert "starts from a winner" not in render(report.only("all"), "md")


def test_a_file_replaces_the_setting_of_a_winner_but_not_what_was_tuned(planned, tmp_path):
    report = simulated(plan := planned())
    (tmp_path / "winner.yaml").write_text(render(report, "winner"))
    text = "scenario: {tasks: 2}\ntrain: {lr: 7}\nseeds: [5]\ntables: {t: {from: winner.yaml, set: {train.updates: 2}}}"
    (tmp_path / "next.yaml").write_text(text)
    after = Plan(load_experiment(tmp_path / "next.yaml"), plan.store)
    [run], [[best]] = after.table_runs, report.search_state.final_runs(report.search_state.finalists[0])
    changed = {key: value for key, value in run.settings().items() if best.settings()[key] != value}
    assert (changed, run.seed) == ({"scenario.tasks": 2, "train.updates": 2}, 5)
    assert ["gives train.lr another value" in note for note in after.experiment.notes] == [True]


@pytest.mark.slow
def test_one_command_tunes_and_then_ablates_and_a_new_winner_is_followed(planned, updates):
    def tables(trials):
        rows = {"Whole": {}, "Cosine": {"learner.head": "cosine"}}
        return {
            "t": {"rows": {"Probe": {"tune": SMALL | {"space": {"train.lr": [1e-4, 0.03]}, "trials": trials}}}},
            "a": {"from": "t", "rows": rows},
        }

    plan = planned(tables=tables(1))
    assert "Table 'a' starts from a winner" in render(Report(plan), "md")
    rates = []
    for each in (plan, planned(store=plan.store, tables=tables(2))):
        report = drive(each)
        [state], [[whole], [cosine]] = report.search_states, runs_of(report, "a")
        assert report.is_complete and {report.status(whole), report.status(cosine)} == {"done"}
        assert ({whole.key}, cosine.learner.head, cosine.train.lr) == (final_keys(state), "cosine", whole.train.lr)
        assert plan.store.read_bytes(winner_path([state])).decode() == render(report, "winner")
        rates.append(whole.train.lr)
    assert rates[0] == BASE["train.lr"] < rates[1]
    assert set(updates.values()) == {1}


def test_a_row_that_contradicts_the_winner_costs_only_its_table(planned):
    tune = SMALL | {"space": {"learner.top_k": [1, 4], **LR}, "sampler": "random", "trials": 6}
    tables = {"t": {"rows": {"MVP": {"tune": tune}}}, "a": {"from": "MVP", "set": {"learner.pool_size": 2}}}
    report = simulated(planned(ONLINE, tables=tables), lambda run: run.learner.top_k)
    assert (report.is_complete, [table.name for table in report.tables]) == (False, ["t"])
    assert "Table 'a' cannot start from its winner" in render(report, "md")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"from": "MVP"}, r"no winner with the row MVP. `from` can be \{table: t, row: Probe\} or"),
        ({"from": "t", "rows": {"Ours": {}}}, "'Ours' needs one winner to start from"),
        ({"from": {"rows": "Probe"}}, "Did you mean 'row'"),
        ({"from": ["Probe"]}, "from must be text"),
        ({"from": "Probe", "tune": {}}, "cannot start from a search of the same file"),
        ({"from": "absent.yaml"}, "absent.yaml: No such file"),
        ({"from": "search.yaml"}, "holds no winners. `clsweep report"),
    ],
)
def test_a_wrong_start_is_refused_before_any_training(planned, table, message):
    with pytest.raises(InputError, match=message):
        planned(tables={"t": PAIR, "a": table})
