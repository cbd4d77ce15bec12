"""Which frozen features a run reads, and where the store keeps them. Planning reads it, so it imports no torch."""

from dataclasses import dataclass

from clsweep.data.manifest import Split
from clsweep.learners.phases import Kind, TaskOutline
from clsweep.runs.run import Run
from clsweep.settings import digest
from clsweep.store.files import Record

#: Raise it when a change alters the features by more than rounding, or the layout of their files.
REVISION = 2
FOLDER = "features"


@dataclass(frozen=True)
class FeatureSet:
    """One kind of feature of one split, as `run` sees its images. Runs with an equal `folder` share the files."""

    run: Run
    split: Split
    kind: Kind

    @property
    def about(self) -> Record:
        """All that the features depend on."""
        run, view = self.run, self.run.train.view
        return {
            "revision": REVISION,
            "kind": self.kind,
            "data_fingerprint": run.data_fingerprint,
            "weights_fingerprint": run.weights_fingerprint,
            "image_size": run.backbone.image_size,
            "view": [view, 1.0 if view in ("crop", "unrounded_crop") else run.dataset.view],
            "normalize": run.dataset.statistics if run.train.normalize == "dataset" else run.train.normalize,
            "precision": run.train.precision,
        }

    @property
    def folder(self) -> str:
        return f"{FOLDER}/{digest(self.about)}"

    @property
    def marker(self) -> str:
        """A record that is written once all the shards of these very images have been."""
        dataset = self.run.dataset
        kept = dataset.train_per_class if self.split == "train" else dataset.test_per_class
        return f"{self.folder}/{self.split}-{digest([dataset.classes, kept])}.json"


@dataclass(frozen=True)
class FeatureShare:
    """Every `of`-th shard of a set, from this one on."""

    whole: FeatureSet
    number: int
    of: int


def declared_sets(run: Run) -> list[FeatureSet]:
    """What the learner's declared passes will read. Anything else is computed when it is first asked for."""
    learner, task_aware = run.learner, run.scenario.task_aware
    if not learner.uses_vit or run.train.measure_cost:
        return []
    phases = learner.declare_phases(TaskOutline(0, task_aware, 1000, 10), run.train)
    trains_on_them = any(each.once.unprompted or (each.passes.unprompted and run.train.is_plain) for each in phases)
    splits: set[Split] = {"train"} if trains_on_them else set()
    if learner.test_passes(task_aware).unprompted:
        splits.add("train" if run.validation else "test")
    return [FeatureSet(run, split, learner.frozen_feature) for split in sorted(splits)]
