import json

import pytest

from clsweep.experiment.catalogue import bundled_experiments
from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.report.model import Report
from clsweep.report.output import render
from clsweep.store.files import Store
from tests.kit import ONLINE, TASK_AWARE
from tests.report.sweeps import FORMATS, planned, said, searched, trained

FILE = """
dataset: cifar100
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
learner: l2p
train: {updates: 3}
tables: {t: {rows: {A: {}}, metrics: [a_last], published: {A: 50}}}
profiles:
  small:
    dataset: {name: digits, train_per_class: 40}
    backbone: {name: facebook/dinov2-small, image_size: 42}
    train: {updates: 1}
    seeds: [1, 2]
"""
FULL = (
    "about 50,000 training images in 100 classes (CIFAR-100),"
    " vit-base-patch16-224-in21k at 224 px, 3 updates a batch and 5 seeds"
)
SMALL = "about 400 training images in 10 classes (Digits), dinov2-small at 42 px, 1 update a batch and 2 seeds"


@pytest.fixture
def report_of(tmp_path):
    """Against an empty store."""

    def report_of(text, *overrides, profile=None):
        (tmp_path / "e.yaml").write_text(text)
        return Report(Plan(load_experiment(tmp_path / "e.yaml", profile, overrides), Store(tmp_path / "store")))

    return report_of


def sizes(report):
    return [str(scale) for scale in report.tables[0].column_scales]


@pytest.mark.parametrize("format_name", FORMATS)
def test_a_profile_is_set_beside_the_paper_though_its_data_is_not_in_the_store(report_of, format_name):
    assert said(report_of(FILE, profile="small"), format_name, f"This run has {SMALL}; the paper's has {FULL}.")


def test_with_no_override_a_table_only_gives_its_size(report_of):
    assert sizes(report_of(FILE)) == [f"This run has {FULL}."]


def test_only_published_figures_make_it_the_papers(report_of):
    unpublished = FILE.replace(", published: {A: 50}", "")
    for overrides in ([], ["tables.t.published.A=50"]):
        report = report_of(unpublished, *overrides, profile="small")
        assert sizes(report) == [f"This run has {SMALL}; the file's full scale has {FULL}."]


@pytest.mark.parametrize(
    ("override", "differs"),
    [
        *[("seeds=[7]", "and 1 seed;"), ("dataset.classes=20", "10,000 training images in 20 classes")],
        *[("dataset.train_per_class=5", "500 training"), ("backbone.image_size=32", "at 32 px")],
        *[("train.updates=9", "9 updates"), ("backbone.name=vit_tiny_patch16_224", "vit_tiny_patch16_224 at")],
        ("scenario=ticl", "5 epochs"),
    ],
)
def test_each_override_of_the_size_shows(report_of, override, differs):
    (size,) = sizes(report_of(FILE, override))
    assert differs in size
    assert size.endswith(f"; the paper's has {FULL}.")


def test_an_override_that_leaves_the_size_says_so(report_of):
    assert sizes(report_of(FILE, "train.lr=0.1")) == [f"This run has {FULL}; the paper's has the same."]


def test_each_column_is_set_beside_its_own_and_rows_give_a_range(report_of):
    text = "tables: {t: {grid: {train.updates: [1, 4]}, columns: {dataset.name: [cifar10, tiny_imagenet]}}}"
    record = json.loads(render(report_of(text, "dataset.train_per_class=2"), "json"))["tables"][0]["columns"]
    assert [each["size"]["training_images"] for each in record] == [[20, 20], [400, 400]]
    assert [each["full_size"]["training_images"] for each in record] == [[50_000] * 2, [100_000] * 2]
    assert all("1 to 4 updates a batch" in each["footnotes"][0] for each in record)


def test_a_table_that_an_override_adds_is_set_beside_the_files(report_of):
    report = report_of(FILE, "tables.t=null", "tables.new.rows.B={}", profile="small")
    assert sizes(report) == [f"This run has {SMALL}; the paper's has {FULL}."]


def test_a_file_that_needs_its_overrides_or_has_gone_has_no_full_scale(report_of):
    needy = report_of("dataset: folder", "dataset.source=s3://bucket/images")
    assert sizes(needy)[0].startswith("This run has training images not yet counted, vit")
    gone = report_of(FILE, profile="small")
    gone.experiment.path.unlink()
    assert sizes(gone) == [f"This run has {SMALL}."]
    assert ";" not in sizes(needy)[0]


@pytest.mark.parametrize("scenario", [ONLINE, TASK_AWARE])
def test_the_images_are_those_that_were_trained_on(world, tmp_path, scenario):
    report = trained(
        planned(world, tmp_path, scenario, {"learner.name": "simplecil", "dataset.train_per_class": 9}, seeds=[1])
    )
    (history,) = report.store.histories(report.results.values())
    images = sum(map(sum, history.stream))
    assert sizes(report) == [f"This run has {images} training images in 6 classes, vit at 16 px and 1 seed."]


def test_a_searchs_tables_count_their_own_seeds(world, tmp_path):
    plan = searched(world, tmp_path, lambda run: {}, space={"train.lr": [0.005, 0.1]}, final_seeds=2).plan
    report = Report(Plan(load_experiment(plan.experiment.path, None, ["search.final_seeds=1"]), plan.store))
    assert str(report.searches[report.experiment.search].scale).endswith(
        "and 3 seeds; the file's full scale has the same."
    )
    assert "and 1 seed; the file's full scale has 96 training images" in sizes(report)[0]
    assert sizes(report)[0].endswith("and 2 seeds.")


@pytest.mark.slow
@pytest.mark.parametrize("path", bundled_experiments().values(), ids=bundled_experiments())
def test_every_bundled_profile_knows_its_full_scale(path, tmp_path):
    for profile in load_experiment(path).profiles:
        for table in Report(Plan(load_experiment(path, profile), Store(tmp_path))).tables:
            assert all(scale.full_size.training_images for scale in table.column_scales)
