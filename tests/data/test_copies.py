"""Copies of an image stay on one side of every cut, and data without any is cut as it always was."""

import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from typer.testing import CliRunner

import clsweep
from clsweep.cli import app
from clsweep.data.copies import Copies, CopyFinder, record_copies
from clsweep.data.cuts import keep_together
from clsweep.data.images import Images
from clsweep.data.raw import RawDataset
from clsweep.engine.task_split import TaskSplit
from clsweep.engine.train import CohortContext
from clsweep.engine.workers import Workers
from clsweep.errors import InputError
from clsweep.experiment.file import load_experiment
from clsweep.planning.plan import Plan
from clsweep.report.model import Report
from clsweep.runs.run import dataset_info
from clsweep.scenarios.tasks import BadScenario
from clsweep.store.files import Store
from clsweep.store.migrations.superseded import SupersededCuts
from tests.data.trees import encoded, grey, parquet, prepare, tarred, write
from tests.examples import saved
from tests.report.sweeps import FORMATS, said

NAMES = ("ant", "bee", "cow", "doe")


def noise(number, kind="PNG"):
    pixels = np.random.default_rng(number).integers(0, 256, (16, 16, 3), dtype=np.uint8)
    return encoded(Image.fromarray(pixels), kind)


def doubled(prefix="", start=0, each=10):
    """Each image as a PNG and as a BMP, under names that do not sort together."""
    numbered = [(name, start + each * label + n) for label, name in enumerate(NAMES) for n in range(each)]
    pngs = {f"{prefix}{name}/a{n}.png": noise(n) for name, n in numbered}
    return pngs | {f"{prefix}{name}/b{n * 7 % 11}_{n}.bmp": noise(n, "BMP") for name, n in numbered}


def in_two_classes():
    return {f"{name}/{n * step % 23}.png": noise(n) for name, step in (("ant", 1), ("bee", 5)) for n in range(20)}


def listed():
    tree = doubled()
    return tree | {"all.csv": "".join(["path,label\n", *(f"{path},{path[:3]}\n" for path in sorted(tree))]).encode()}


def beside_own_splits():
    """A domain that we cut, whose images another domain's own training split has too."""
    own = {f"split/train/{path}": image for path, image in doubled().items() if path.endswith(("1.png", "9.png"))}
    return doubled("whole/") | own | doubled("split/test/", 500, 1)


def both_sides(prepared):
    train, test = ({image.tobytes() for image in prepared.pixels(split)} for split in ("train", "test"))
    return train & test


SOURCES = {
    "formats": ("folder", "", doubled),
    "classes": ("folder", "", in_two_classes),
    "archive": ("folder", "all.tar.gz", lambda: {"all.tar.gz": tarred(doubled(), "gz")}),
    "list": ("list", "all.csv", listed),
    "parquet": ("parquet", "", lambda: {"all.parquet": parquet([*range(23)] * 2, label=[0, 1] * 23)}),
    "domains": ("domains", "", lambda: doubled("day/") | doubled("night/") | doubled("night/", 100, 3)),
    "some domains": ("domains", "", beside_own_splits),
    "imagenet_a": ("imagenet_a", "", doubled),
    "imagenet_r": ("imagenet_r", "", doubled),
}


@pytest.fixture
def blind(monkeypatch):
    """Until it is undone, data is prepared as an earlier clsweep did: with no regard to copies, and no record."""
    monkeypatch.setattr(CopyFinder, "equal_rows", lambda self: [])
    monkeypatch.setattr(Copies, "write", lambda *_: None)
    return monkeypatch


@pytest.mark.parametrize("case", SOURCES)
def test_no_reader_parts_copies_or_loses_an_image(store, tmp_path, blind, case):
    name, file, tree = SOURCES[case]
    source = write(tmp_path / "source", tree()) / file
    before = prepare(Store(tmp_path / "before"), name, source)
    blind.undo()
    after = prepare(store, name, source)

    def images(prepared):
        return Counter(tuple(row.values()) for split in ("train", "test") for row in prepared.table(split).to_pylist())

    assert both_sides(before)
    assert not both_sides(after)
    assert images(after) == images(before)
    assert after.manifest.fingerprint != before.manifest.fingerprint
    assert sum(after.manifest.counts["test"]) == pytest.approx(sum(before.manifest.counts["test"]), rel=0.3)


def test_a_published_split_stays_as_it_is_and_its_overlap_is_counted(store, tmp_path):
    prepared = prepare(store, "imagenet_r", write(tmp_path / "source", doubled()), split="si_blurry")
    assert Copies.find(store, prepared.manifest).tested_after_training == len(both_sides(prepared)) > 0


def test_copies_that_the_cut_never_parted_keep_the_fingerprint(store, tmp_path, blind):
    tree = {f"{name}/{n}.png": grey(10 * label + max(n, 1)) for label, name in enumerate(NAMES) for n in range(5)}
    before = prepare(Store(tmp_path / "before"), "folder", write(tmp_path / "source", tree))
    blind.undo()
    after = prepare(store, "folder", tmp_path / "source")
    assert (after.manifest, after.notes) == (before.manifest, "")
    assert len(Copies.find(store, after.manifest).groups) == len(NAMES)


def test_a_class_of_one_image_and_its_copies_is_refused(store, tmp_path):
    tree = doubled() | {f"elk/{n}.png": noise(999) for n in range(5)}
    with pytest.raises(InputError, match=r"(?s)no image of 'elk'.*same pixels"):
        prepare(store, "folder", write(tmp_path / "source", tree))


@settings(max_examples=300)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 25), st.booleans()), max_size=40))
def test_any_cut_is_mended_and_a_sound_one_is_left(rows):
    strata, held = {row: own[0] for row, own in enumerate(rows)}, {row for row, own in enumerate(rows) if own[2]}
    groups = [[row for row, own in enumerate(rows) if own[1] == image] for image in range(26)]
    mended = keep_together(held, groups, strata)
    assert all(mended.issuperset(group) or mended.isdisjoint(group) for group in groups)
    assert keep_together(mended, groups, strata) == mended
    assert all(mended.issuperset(group) for group in groups if held.issuperset(group))
    assert {strata[row] for row in strata.keys() - mended} >= {strata[row] for row in strata.keys() - held}


@given(st.lists(st.integers(1, 6), min_size=2, max_size=20), st.data())
def test_a_class_with_two_different_images_has_both_sides(sizes, data):
    rows = iter(data.draw(st.permutations(range(sum(sizes)))))
    groups, held = [[next(rows) for _ in range(size)] for size in sizes], range(max(1, sum(sizes) // 5))
    assert 0 < len(keep_together(held, groups, dict.fromkeys(range(sum(sizes)), "a"))) < sum(sizes)


def experiment(world, folder, *layers, **outline):
    own = {"dataset.source": str(folder / "source"), "learner.name": "simplecil", "scenario.name": "cil"}
    path = folder / "e.yaml"
    return world.experiment(path, own | {"scenario.tasks": 2}, *layers, **{"seeds": [1], **outline})


@pytest.fixture(scope="module")
def with_domains(world, tmp_path_factory):
    """Copies within each of three domains, and from one domain to the next."""
    folder, store = tmp_path_factory.mktemp("domains"), world.store()
    tree = doubled("a/train/") | doubled("a/test/", 900, 1) | doubled("b/train/", 5) | doubled("c/train/", 100)
    tree |= {f"c/train/{name}/old.png": noise(3 * label) for label, name in enumerate(NAMES)}
    write(folder / "source", tree | doubled("b/test/", 910, 1) | doubled("c/test/", 920, 1))
    prepare(store, "domains", folder / "source", side=16)
    (folder / "rows.csv").write_text("".join(["row,task\n", *(f"{row},{row // 120}\n" for row in range(0, 240, 3))]))
    return folder, store


@pytest.mark.parametrize(
    "scenario",
    [
        {"scenario.name": "cil"},
        {"scenario.name": "cil", "dataset.classes": 2, "scenario.tasks": 1, "dataset.train_per_class": 15},
        {"scenario.name": "si_blurry"},
        {"scenario.name": "ticl", "scenario.rho": 0.5},
        {"scenario.name": "domain", "scenario.hold_out": "images"},
        {"scenario.name": "domain", "scenario.hold_out": "images", "scenario.order": ["c", "a"]},
        {"scenario.name": "domain", "scenario.hold_out": "domain"},
        {"scenario.name": "file_stream", "scenario.samples": "rows.csv"},
        {"scenario.name": "recurring.py:Recurring"},
    ],
    ids=lambda scenario: "-".join(map(str, scenario.values())),
)
def test_no_validation_image_has_a_copy_that_is_trained_on(world, with_domains, scenario):
    folder, store = with_domains
    saved(folder, "recurring.py")
    file = experiment(world, folder, {"dataset.name": "domains", "learner.name": "linear_probe"}, scenario)
    plan = Plan(load_experiment(file), store)
    for seed in (1, 2, 3):
        run = plan.bind(plan.templates()[0], seed, 0.2)
        context = CohortContext.load(store, run, Workers())

        def pixels(rows, images=context.loader.images):
            return {image.numpy().tobytes() for image in images.take(rows)}

        manifest = plan.manifest(run.dataset)
        layout = TaskSplit.of(run, dataset_info(run.dataset, manifest), context.loader.images, plan.copies(run.dataset))
        assert sorted(context.evaluator.rows.tolist()) == layout.held_rows.tolist()
        assert pixels(layout.held_rows).isdisjoint(pixels(torch.cat([*layout.tasks, layout.training_rows])))
        assert len(context.loader.images.labels_N[torch.cat(layout.tasks)].unique()) == context.setup.classes
        assert all(context.evaluator.totals)
        assert run.id != replace(run, groups_copies=False).id


def test_only_validation_runs_on_a_subset_with_copies_have_other_ids(world, tmp_path):
    prepare(store := world.store(), "folder", write(tmp_path / "source", own_splits()), side=16)
    for kept, validation, is_new in ((11, 0.0, False), (10, 0.2, False), (11, 0.2, True)):
        plan = Plan(load_experiment(experiment(world, tmp_path, {"dataset.train_per_class": kept})), store)
        run = plan.bind(plan.templates()[0], 1, validation)
        assert (run.id != replace(run, groups_copies=False).id) == is_new


def test_a_held_out_domain_of_nothing_but_copies_fails_with_the_cause(world, tmp_path):
    tree, store = doubled("a/train/") | doubled("b/train/") | doubled("c/test/", 900, 1), world.store()
    manifest = prepare(store, "domains", write(tmp_path / "source", tree), side=16).manifest
    plan = Plan(
        load_experiment(experiment(world, tmp_path, {"dataset.name": "domains", "scenario.name": "domain"})), store
    )
    run = plan.bind(plan.templates()[0], 1, 0.2)
    images = Images.load(store, manifest, run.dataset, "train")
    with pytest.raises(BadScenario, match="each is a copy"):
        TaskSplit.of(run, dataset_info(run.dataset, manifest), images, plan.copies(run.dataset))


def command(*words):
    outcome = CliRunner().invoke(app, list(map(str, words)))
    assert outcome.exit_code == 0, outcome.output
    return outcome.output


@pytest.mark.slow
def test_noise_scores_at_chance_and_the_runs_on_the_old_cut_are_known(world, tmp_path, monkeypatch):
    ranpac = {"learner.name": "ranpac", "learner.projection_size": 500, "learner.lambda": 0.01, "scenario.tasks": 1}
    write(tmp_path / "source", doubled(each=60))
    store, file = world.store(), experiment(world, tmp_path, ranpac)

    def run():
        [row] = clsweep.load_experiment(file, store=str(store)).run(in_process=True, quiet=True).iloc
        return row["a_last"], store.read(f"results/{row['id']}.json")

    monkeypatch.setattr(RawDataset, "moves_to_unite", lambda *_: [])
    inflated, old = run()
    monkeypatch.undo()
    command("data", "prepare", "folder", "--source", tmp_path / "source", "--set", "dataset.side=16", "--store", store)
    assert "copies of an image now stay on one side of the test set" in command("plan", file, "--store", store)
    honest, new = run()
    assert inflated > 75 > 50 > honest
    assert (bool(SupersededCuts(store).because(old)), SupersededCuts(store).because(new)) == (True, None)
    assert clsweep.load_model(old["id"], store=str(store)).test_accuracy() == pytest.approx(inflated)


def test_the_list_of_samples_names_the_files_of_the_new_cut(world, tmp_path):
    write(tmp_path / "source", doubled())
    store, file = world.store(), experiment(world, tmp_path)
    shown = command("data", "show", file, "--store", store, "--samples", "--out", tmp_path / "out")
    assert "No test image has the pixels of a training image" in shown
    plan = Plan(load_experiment(file), store)
    images = Images.load(store, plan.manifest(dataset := plan.templates()[0].dataset), dataset, "train")
    files = [line.split(",")[2] for line in (tmp_path / "out/e-samples.csv").read_text().splitlines()[1:]]
    assert np.array_equal([np.asarray(Image.open(tmp_path / "source" / each)) for each in files], images.pixels)


def own_splits():
    """Of 16 test images, 3 have a copy in training: two of their own class, and one of another."""
    tree = doubled("train/") | {
        f"test/{name}/{n}.png": noise(500 + 4 * k + n) for k, name in enumerate(NAMES) for n in range(4)
    }
    return tree | {"test/ant/0.png": noise(0), "test/ant/3.png": noise(0), "test/doe/0.png": noise(11)}


def test_overlap_in_the_users_own_splits_is_counted_in_every_format_without_the_data(world, tmp_path):
    store = world.store()
    manifest = prepare(store, "folder", write(tmp_path / "source", own_splits()), side=16).manifest
    rows = {
        "all": {},
        "fewer": {"dataset.test_per_class": 2},
        "clean": {"dataset.train_per_class": 1, "dataset.classes": 2},
    }
    rows["clean"] |= {"dataset.source": str(world.folder / "images"), "scenario.tasks": 1}
    file = experiment(world, tmp_path, tables={"t": {"rows": rows}})
    shutil.rmtree(tmp_path / "source")
    for shard in store.local_path(f"datasets/{manifest.fingerprint}").glob("*.parquet"):
        shard.unlink()
    report = Report(Plan(load_experiment(file), store))
    for name in FORMATS:
        assert said(report, name, "3 of the 16 test images have the same pixels as a training image")
        assert said(report, name, "2 of the 8 test images have")
    assert [note[:10] for note in report.tables[0].remarks(0)] == ["In “all”, ", "In “fewer”"]


@pytest.mark.slow
def test_data_from_an_earlier_clsweep_is_counted_from_its_shards_and_its_searches_start_again(world, tmp_path, blind):
    store, search = world.store(), {"space": {"train.lr": [0.1, 0.01]}, "trials": 2, "final_seeds": 1}
    manifest = prepare(store, "folder", write(tmp_path / "source", own_splits()), side=16).manifest
    file = experiment(world, tmp_path, {"learner.name": "linear_probe", "train.epochs": 1}, search=search)
    blind.setattr(Copies, "find", lambda *_: Copies([]))
    before = clsweep.load_experiment(file, store=str(store)).run(in_process=True, quiet=True)
    blind.undo()

    planned = command("plan", file, "--store", store)
    assert "3 of the 16 test images" in planned
    assert "The search starts again: copies of an image now stay on one side of the validation set." in planned
    assert not store.exists(f"datasets/{manifest.fingerprint}/copies.json")
    results = [store.read(f"results/{run_id}.json") for run_id in before["id"][before["status"] == "done"]]
    assert {(each["split"], bool(SupersededCuts(store).because(each))) for each in results} == {
        ("validation", True),
        ("test", False),
    }
    assert record_copies(store, manifest)
    assert Copies.find(store, manifest).tested_after_training == 3
