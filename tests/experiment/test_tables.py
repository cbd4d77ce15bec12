import pytest

from clsweep.experiment.table_layout import Published
from clsweep.experiment.tables import dash_notes
from clsweep.planning.plan import Plan
from tests.experiment.views import labels, values

PUBLISHED = """
tables:
  t:
    rows: {Base: {learner.gsf: false}}
    grid: {learner.gamma: [0.5, 1.0]}
    columns: {train.buffer: [0, 500]}
    metrics: a_last
    published:
      base: [60.5±1.5, 70 +- 2]
      gamma=1: [null, 71.5%]
"""


def published(experiment):
    return [cell.published.get("a_last") for row in experiment.tables[0].cells for cell in row]


def test_named_rows_come_before_the_grids_product(load):
    text = "tables: {t: {grid: {learner.pool_size: [5, 20], learner.top_k: [1, 2]}, rows: {Base: , Other: {}}}}"
    (table,) = load(text).tables
    assert labels(table.rows) == ["Base", "Other", *(f"pool_size={p}, top_k={k}" for p in (5, 20) for k in (1, 2))]
    assert table.rows[3].swept == {"learner.pool_size": 5, "learner.top_k": 2}
    assert (table.title, table.metrics, table.extremes) == ("t", ["a_auc", "a_last"], False)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ("{train.buffer: [0, 500]}", ["buffer=0", "buffer=500"]),
        ("{Train: {buffer: ['0', 5e2]}}", ["buffer=0", "buffer=500"]),
        ("{learner: [MVP, L2P]}", ["mvp", "l2p"]),
        ("{none: , train: {train.buffer: 500}}", ["none", "train"]),
        ("{train.lr: [0.1000001, 0.1000002]}", ["lr=0.1000001", "lr=0.1000002"]),
        ("{learner.name: [mvp, l2p], learner.gsf: [yes, no]}", ["mvp, gsf=true", "mvp, gsf=false", "l2p"]),
        ("{dataset.source: ['s3://me:secret@b/a?token=secret']}", ["source=s3://b/a"]),
    ],
)
def test_labels_tell_what_is_run(load, columns, expected):
    assert labels(load(f"tables: {{t: {{columns: {columns}}}}}").tables[0].columns) == expected


@pytest.mark.parametrize("override", ["train.buffer=0", "train.buffer=null", "train=null"])
def test_columns_that_an_override_makes_equal_collapse_with_a_note(load, override):
    experiment = load(PUBLISHED, override)
    assert labels(experiment.tables[0].columns) == ["buffer=0"]
    assert experiment.notes == [
        f"--set {override.partition('=')[0]} gives train.buffer one value, which table 't' would vary."
        " Leave that override out to compare the values."
    ]


def test_a_new_name_flattens_the_keys_of_its_section(load):
    text = "tables: {t: {grid: {learner.pool_size: [5, 20]}}}"
    assert load(text, "learner=mvp").notes == []
    assert load(text, "learner=l2p").notes == [
        "--set learner gives learner.pool_size one value, which table 't' would vary."
        " Leave that override out to compare the values."
    ]


def test_a_grid_of_an_inert_key_collapses_with_a_note(load):
    experiment = load("learner.gsf: false\ntables: {t: {grid: {learner.gamma: [1, 2, 3]}}}")
    assert labels(experiment.tables[0].rows) == ["gamma=1"]
    assert "1 of its 3 rows" in experiment.notes[0]


def test_named_rows_stay_even_when_equal(load):
    assert values(load("tables: {t: {rows: {A: {}, B: {}}}}"), "learner.gamma") == [2, 2]


def test_published_figures_go_by_row_then_column(load):
    assert published(load(PUBLISHED)) == [
        Published(60.5, 1.5),
        Published(70, 2),
        None,
        None,
        None,
        Published(71.5, None),
    ]


@pytest.mark.parametrize(
    ("override", "figures"),
    [
        ("train.lr=1", 0),
        ("dataset.classes=20", 0),
        ("tables.t.published=null", 0),
        ("train.buffer=500", 2),
        ("tables.t.rows.Base=null", 1),
        ("train.precision=fp32", 3),
        ("dataset.source=copy", 3),
    ],
)
def test_published_figures_show_only_beside_the_papers_settings(load, override, figures):
    assert len([each for each in published(load(PUBLISHED, override)) if each]) == figures


def test_a_profile_can_bring_its_own_published_figures(load):
    text = "profiles: {p: {train.lr: 1, tables: {t: {metrics: a_last, published: {t: 50}}}}}"
    assert published(load(text, profile="p")) == [Published(50, None)]


def test_published_figures_do_not_need_the_file_to_be_whole(load):
    assert len(published(load("dataset: folder" + PUBLISHED, "dataset.source=images"))) == 6


@pytest.mark.parametrize(
    ("keys", "own", "expected"),
    [
        ("", "", ["a_auc a_last", "a_avg a_last"]),
        ("metrics: [a_auc, plasticity, a_last]", "", ["a_auc a_last", "plasticity a_last"]),
        ("metrics: a_auc", "", ["a_auc", "a_avg a_last"]),
        ("metrics: a_last", "Metrics: forgetting", ["a_last", "forgetting"]),
    ],
)
def test_each_column_has_the_metrics_that_suit_it(load, store, keys, own, expected):
    experiment = load(f"learner: l2p\ntables: {{t: {{columns: {{A: {{}}, B: {{scenario: cil, {own}}}}}, {keys}}}}}")
    assert list(map(" ".join, experiment.tables[0].column_metrics)) == expected
    Plan(experiment, store).check()
    assert experiment.notes == []


def test_published_figures_follow_each_columns_metrics(load):
    table = "columns: {A: {metrics: a_auc}, B: {scenario: cil}}, published: {t: [1, 2, 3]}"
    [cells] = load(f"learner: l2p\ntables: {{t: {{{table}}}}}").tables[0].cells
    figures = [{metric: each.mean for metric, each in cell.published.items()} for cell in cells]
    assert figures == [{"a_auc": 1}, {"a_avg": 2, "a_last": 3}]


@pytest.mark.parametrize(
    ("row", "column", "need"),
    [
        ("learner: dap", "scenario: si_blurry", "a task-aware scenario"),
        ("learner: mvp", "scenario: cil", "an online scenario"),
        ("learner: ease", "scenario: domain, dataset: rotated_digits", "tasks of new classes"),
        ("learner: {name: ranpac, adapt: true}", "scenario: i_blurry", "a task-aware scenario"),
        ("train.logit_mask: task", "scenario: si_blurry", "known tasks to mask its logits by"),
    ],
)
@pytest.mark.parametrize("tune", ["", "tune: {trials: 2}"])
def test_a_method_that_cannot_run_is_left_out_of_the_plan_with_a_note(load, store, row, column, need, tune):
    table = f"rows: {{No: {{{row}}}, Yes: {{}}}}, columns: {{C: {{{column}}}}}, {tune}"
    experiment = load(f"learner: linear_probe\ntables: {{t: {{{table}}}}}")
    [[dash], [cell]] = experiment.tables[0].cells
    assert (dash.obstacle, cell.obstacle) == (need, None)
    assert any(note.endswith(f"because it needs {need}.") for note in dash_notes(experiment.tables[0]))
    (plan := Plan(experiment, store)).check()
    assert {run.learner.name for run in plan.templates()} == {"linear_probe"}
    assert (len(plan.table_runs), len(experiment.searches)) == ((0, 1) if tune else (5, 0))


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("{row: {}}", "Did you mean 'rows'?"),
        ("{rows: [a, b]}", "rows must hold `key: value` pairs"),
        ("{rows: {learner.gamma: [1, 2]}}", "under `grid`"),
        ("{rows: {a: {gamma: 1}}}", "Did you mean 'learner.gamma'?"),
        ("{rows: {a: {seeds: 1}}}", "not a key of a run"),
        ("{grid: {learner.gamma: []}}", "has no values"),
        ("{grid: {learner.gamma: [1], Learner.Gamma: [2]}}", "given twice"),
        ("{grid: {learner.gamma: [1, 2]}, columns: {learner.gamma: [3, 4]}}", "in both `grid` and `columns`"),
        ("{metrics: [a_auk]}", "Did you mean 'a_auc'?"),
        ("{metrics: []}", "at least one metric"),
        ("{extremes: maybe}", "true or false"),
        ("{title: {a: b}}", "title must be text"),
        ("{rows: {Base: {}}, reference: Bass}", "no row 'Bass'. Did you mean 'Base'?"),
        ("{label: 'a}b'}", "a label holds only"),
        ("{delta: maybe}", "true or false"),
        ("{columns: {a: {metrics: a_auk}}}", "Did you mean 'a_auc'?"),
        ("{math: true, title: '$5%$'}", r"write % as \%"),
        (r"{math: true, rows: {'$\hat{x$': {}}}", "braces do not pair"),
        ("{math: true, columns: {'$}{$': {}}}", "braces do not pair"),
        ("{rows: {a: {learner: dap}, b: {learner: icarl}}}", "dap cannot run in si_blurry"),
        ("{rows: {a: {}, b: {learner: er, train.buffer: 0}}}", "needs a memory"),
        ("{published: {tt: [1, 2]}}", "no row 'tt'"),
        ("{published: {t: [1]}}", "give 2 figures"),
        ("{published: {t: [1, high]}}", "68.1±4.9"),
    ],
)
def test_a_wrong_table_is_refused(refusal, table, cause):
    message = refusal(f"tables:\n  t: {table}")
    assert message.startswith("e.yaml:2: ") and cause in message
