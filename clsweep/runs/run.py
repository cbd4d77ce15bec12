"""A run: one learner's settings on one data set, scenario and seed."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

from clsweep.backbones.settings import BackboneSettings, Weights
from clsweep.data.manifest import Manifest
from clsweep.data.settings import DATASETS, DatasetSettings
from clsweep.errors import ScenarioMismatch, SettingError
from clsweep.learners.registry import LearnerCode
from clsweep.learners.settings import LearnerSettings
from clsweep.plugins.analysis import attributes_read
from clsweep.plugins.attachments import Attachment
from clsweep.plugins.code import Code, code_of
from clsweep.scenarios.settings import SCENARIOS, DatasetInfo, ScenarioSettings
from clsweep.settings import Settings, digest
from clsweep.store.files import Record, redact
from clsweep.train_settings import TrainSettings

#: Raise it when a change to the engine alters results by more than rounding.
ENGINE_REVISION = 1
#: The same for a user's learner that changes its own parameters or attributes.
HOOKS_REVISION = 2
SECTIONS = ("dataset", "backbone", "scenario", "learner", "train")
#: By whether a scenario is task-aware, the keys that only the other protocol reads.
OF_THE_OTHER_PROTOCOL = {
    True: {"train.updates", "train.buffer", "train.eval_every", "train.eval_parts", "train.measure_cost"},
    False: {"train.epochs"},
}

_SHARED_BY_A_COHORT = (
    *("batch_size", "updates", "buffer", "eval_every", "eval_parts", "epochs"),
    *("augment", "view", "normalize", "cutmix", "precision"),
)


@dataclass(frozen=True)
class Run:
    dataset: DatasetSettings
    backbone: BackboneSettings
    scenario: ScenarioSettings
    learner: LearnerSettings
    train: TrainSettings
    code: LearnerCode
    seed: int = 1
    #: The share of the training data that is held out and scored. At 0 the test set is scored.
    validation: float = 0.0
    #: None until the store has them.
    data_fingerprint: str | None = None
    weights_fingerprint: str | None = None
    attachments: tuple[Attachment, ...] = ()
    #: Whether its validation set must keep copies of an image together. False where the training images have none.
    groups_copies: bool = False

    @cached_property
    def id(self) -> str | None:
        """A hash of everything that affects the run's numbers, and of nothing else."""
        lacks_weights = self.learner.uses_vit and self.weights_fingerprint is None
        if self.data_fingerprint is None or lacks_weights or self.train.precision == "auto":
            return None
        return self.key

    @cached_property
    def key(self) -> str:
        """The id; while that is unknown, a stand-in that is equal for equal runs."""
        return digest([self.configuration, self.seed, self.validation, *["copies"] * self.groups_copies])

    @cached_property
    def configuration(self) -> str:
        """A hash of the run less its seed and split."""
        inert = {"learner.name", *self.unread}
        sections = [section for section in SECTIONS if section != "backbone" or self.learner.uses_vit]
        values = {key: value for section in sections for key, value in _effective(section, getattr(self, section))}
        values |= {key: value for key, value in _effective("train", self.train, True) if key in self._read_anyway}
        values |= {f"{code.kind}.name": code.identity for code in self.plugins if code.kind != "learner"}
        values |= {each.key: each.sha256 for each in self.attachments}
        return digest(
            {
                "settings": {key: value for key, value in values.items() if key not in inert},
                "learner": [self.code.identity, self.learner.revision],
                "revisions": [self.scenario.revision, ENGINE_REVISION, *[HOOKS_REVISION] * self.code.changes_itself],
                "data": self.data_fingerprint or self.dataset.origin(),
                "weights": (self.weights_fingerprint or self.backbone.origin()) if self.learner.uses_vit else None,
            }
        )

    @cached_property
    def unread(self) -> set[str]:
        """The dotted keys of `scenario`, `learner` and `train` that cannot affect the result."""
        task_aware = self.scenario.task_aware
        of_sections = {f"{section}.{key}" for section in SECTIONS[2:] for key in getattr(self, section).inert()}
        of_engine = (of_sections | OF_THE_OTHER_PROTOCOL[task_aware]) - self._read_anyway
        return of_engine | self.learner.inert_in(task_aware)

    @cached_property
    def _read_anyway(self) -> set[str]:
        """Keys of `train` that a user's learner may read, even where the engine has no use for them."""
        if self.code.own is None:
            return set()
        task_aware, keys = self.scenario.task_aware, set(attributes_read(self.code.own.modules))
        for phase in self.learner.typical_phases(task_aware, self.train):
            keys |= {"updates", "buffer"} if phase.stream else {"epochs"} if phase.epochs is None else set()
        return {f"train.{key}" for key in keys & self.train.fields().keys()}

    @cached_property
    def cohort_key(self) -> Hashable:
        """Equal for runs that see the very same batches."""
        own = self.learner.picks_rows or not self.learner.uses_vit or self.train.measure_cost
        phases = () if own else self.learner.typical_phases(self.scenario.task_aware, TrainSettings())
        schedule = self.key if own else tuple(phase.batches for phase in phases)
        batching = tuple(getattr(self.train, key) for key in _SHARED_BY_A_COHORT)
        return self.dataset, self.backbone, self.scenario, self.seed, self.validation, batching, schedule

    @cached_property
    def twin_key(self) -> Hashable | None:
        """Equal for runs that can share most of their state. A user's subclass may read any setting anywhere."""
        if not (self.code.is_builtin and self.learner.can_be_twin):
            return None
        common = tuple(pair for pair in self.learner.values().items() if pair[0] not in self.learner.twin_keys)
        return self.cohort_key, self.train, common

    @property
    def cheap_keys(self) -> set[str]:
        """The dotted keys in which twins differ, if a twin adds little to a job: no pass through the backbone."""
        keys = self.learner.twin_keys if self.code.is_builtin else ()
        is_cheap = keys and self.learner.needs_only_features(self.scenario.task_aware, self.train)
        return {f"learner.{key}" for key in keys} if is_cheap else set()

    @property
    def plugins(self) -> list[Code]:
        """The user's own code that the run needs."""
        return list(filter(None, [code_of(type(self.dataset)), code_of(type(self.scenario)), self.code.own]))

    @property
    def cautions(self) -> list[str]:
        """What whoever reads its score should know of its learner."""
        checksums = [each.sha256 for each in self.attachments]
        return [
            f"{self.learner.name.rpartition(':')[2]}: {each}"
            for each in self.learner.cautions(self.backbone, checksums)
        ]

    @property
    def split(self) -> str:
        return "validation" if self.validation else "test"

    @property
    def tasks(self) -> int:
        """Those that are trained on: a search's run may hold out the last domain."""
        return self.scenario.trained_tasks(self.validation)

    @property
    def needs_new_classes_because(self) -> str | None:
        as_oracle = "an oracle finds a test image's task from its class" if self.learner.is_oracle else None
        return self.learner.needs_new_classes_because or as_oracle

    def fitted(self, manifest: Manifest) -> "Run":
        """With what the data decides of its scenario filled in, and checked again if that is news."""
        scenario = self.scenario.fitted(dataset_info(self.dataset, manifest))
        if scenario == self.scenario:
            return self
        run = replace(self, scenario=scenario)
        run.check()
        return run

    def with_seed(self, seed: int, validation: float = 0.0, groups_copies: bool = False) -> "Run":
        run = replace(self, seed=seed, validation=validation, groups_copies=groups_copies)
        vars(run)["configuration"] = self.configuration  # hashed once for all seeds
        return run

    def settings(self) -> dict[str, Any]:
        """Every dotted key and its value, fit to print or store."""
        return {key: value for section in SECTIONS for key, value in _printable(section, getattr(self, section))}

    def check(self) -> None:
        """Raise `SettingError` if the sections do not go together."""
        task_aware, name = self.scenario.task_aware, self.learner.name
        if ("task_aware" if task_aware else "online") not in self.learner.protocols:
            need = f"{'an online' if task_aware else 'a task-aware'} scenario"
            cause = f"{name} cannot run in {self.scenario.name}. It needs {need}: {self._fitting(not task_aware)}."
            raise ScenarioMismatch("learner.name", cause, need)
        if self.train.logit_mask == "task" and not task_aware:
            cause = f"{self.scenario.name} tells the learner of no tasks to mask by."
            raise ScenarioMismatch("train.logit_mask", cause, "known tasks to mask its logits by")
        if self.scenario.classes_recur:
            self._check_recurrence()
        self.learner.check_run(task_aware, self.train, self.scenario.tasks)
        if self.dataset.classes is not None:
            self.scenario.check_classes(self.dataset.classes, self._uses_task_mask)

    def check_stream(self, data: DatasetInfo) -> None:
        """Raise `SettingError` if the scenario's tasks on this prepared data do not suit the learner."""
        self.scenario.check_stream(data)
        if self.scenario.task_aware and (tasks := self.scenario.task_counts(data)):
            if len(set().union(*tasks)) < sum(map(len, tasks)):
                self._check_recurrence()
            if self._uses_task_mask:
                self.scenario.check_task_mask(list(map(len, tasks)))

    def check_prepared(self, manifest: Manifest | None, weights: Weights | None) -> None:
        """The checks that need what the store knows about the data and the weights."""
        if manifest is not None:
            self.scenario.check_classes(len(manifest.kept_counts(self.dataset, "train")), self._uses_task_mask)
        if weights is not None and self.learner.uses_vit:
            weights.check_size(self.backbone.image_size)
            if weights.network is not None:
                if not self.learner.needs_only_features(self.scenario.task_aware, self.train):
                    cause = f"{self.learner.name} edits or trains a ViT, and {weights.architecture} only gives features"
                    advice = "Name a ViT, or a learner that needs only features, such as linear_probe or simplecil."
                    raise SettingError("backbone.name", f"{cause}: {weights.network['uneditable_because']}. {advice}")
            elif weights.depth < self.learner.min_depth:
                cause = f"it has {weights.depth} blocks, and {self.learner.name} needs {self.learner.min_depth}."
                raise SettingError("backbone.name", cause)

    def to_record(self) -> Record:
        return {
            "id": self.id,
            "settings": self.settings(),
            "seed": self.seed,
            "split": self.split,
            "validation": self.validation,
            "data_fingerprint": self.data_fingerprint,
            "weights_fingerprint": self.weights_fingerprint,
            **({"groups_copies": True} if self.groups_copies else {}),
            **({"attachments": {each.key: each.sha256 for each in self.attachments}} if self.attachments else {}),
        }

    @classmethod
    def from_record(
        cls, record: Record, code: LearnerCode, plugins: Iterable[Code] = (), attachments: tuple[Attachment, ...] = ()
    ) -> "Run":
        own = {each.kind: each for each in plugins}
        values: dict[str, dict[str, Any]] = {section: {} for section in SECTIONS}
        for dotted, value in record["settings"].items():
            section, _, key = dotted.partition(".")
            values[section][key] = value
        learner = code.settings_class()
        dataset = own["dataset"].load(DatasetSettings) if "dataset" in own else DATASETS[values["dataset"]["name"]]
        scenario = (
            own["scenario"].load(ScenarioSettings) if "scenario" in own else SCENARIOS[values["scenario"]["name"]]
        )
        return cls(
            dataset.from_stored(values["dataset"]),
            BackboneSettings.from_stored(values["backbone"]),
            scenario.from_stored(values["scenario"]),
            learner.from_stored(values["learner"]),
            TrainSettings.from_stored(values["train"]),
            code,
            **{key: record[key] for key in ("seed", "validation", "data_fingerprint", "weights_fingerprint")},
            groups_copies=record.get("groups_copies", False),
            attachments=attachments or tuple(Attachment(*each) for each in record.get("attachments", {}).items()),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # A user's settings class exists on a worker only once its source has been run there.
        record = self.to_record()
        record["settings"] |= self.scenario.sample_orders()  # a record holds only their hashes
        return Run.from_record, (record, self.code, self.plugins, self.attachments)

    @property
    def _uses_task_mask(self) -> bool:
        return self.train.logit_mask == "task" and "train.logit_mask" not in self.learner.inert_in(True)

    def _check_recurrence(self) -> None:
        if reason := self.needs_new_classes_because:
            cause = f"{self.learner.name} cannot run in {self.scenario.name}, whose classes recur, because {reason}."
            need = "tasks of new classes"
            raise ScenarioMismatch("learner.name", f"{cause} It needs {need}: {self._fitting(True)}.", need)

    def _fitting(self, task_aware: bool) -> str:
        """The scenarios of this protocol that the learner can run in."""
        *others, last = (
            name
            for name, scenario in SCENARIOS.items()
            if scenario.task_aware == task_aware and not (scenario.classes_recur and self.needs_new_classes_because)
        )
        return f"{', '.join(others)} or {last}"


def train_defaults(dataset: DatasetSettings, scenario: ScenarioSettings, learner: LearnerSettings) -> dict[str, Any]:
    """What replaces the `train` section's own defaults. The later source wins."""
    from_scratch = {} if learner.uses_vit else {"normalize": "none" if scenario.task_aware else "dataset"}
    of_learner = learner.train_defaults(scenario.task_aware, dataset)
    return from_scratch | scenario.train_defaults | of_learner | dataset.train_defaults


def dataset_info(dataset: DatasetSettings, manifest: Manifest | None) -> DatasetInfo:
    if manifest is None:
        return _usual_info(dataset)
    names = manifest.domain_names

    def by_domain(counts: list[list[int]]) -> dict[str, list[int]]:
        return {name: own for name, own in zip(names, counts, strict=True) if any(own)}

    trained, tested = {}, {}
    if names:
        trained, tested = (by_domain(manifest.kept_domain_counts(dataset, split)) for split in ("train", "test"))
        emptied = by_domain(manifest.domain_counts["train"]).keys() - trained  # a subset does not make one test-only
        tested = {name: counts for name, counts in tested.items() if name not in emptied}
    train_counts = manifest.kept_counts(dataset, "train")
    return DatasetInfo(
        classes=len(train_counts),
        domains=[name for name in dict.fromkeys([*dataset.usual_domains, *names]) if name in trained],
        train_counts=train_counts,
        test_counts=manifest.kept_counts(dataset, "test"),
        domain_train_counts=trained,
        domain_test_sizes={name: sum(counts) for name, counts in tested.items()},
        class_names=manifest.class_names,
        domain_names=names,
        stored_rows=sum(manifest.counts["train"]),
    )


def _usual_info(dataset: DatasetSettings) -> DatasetInfo:
    domains = dataset.usual_domains
    if (usual := dataset.usual_subset()) is None:
        return DatasetInfo(dataset.classes, domains or None)
    classes, train, test = usual
    trained = {name: [max(1, train // len(domains))] * classes for name in domains}
    tested = {name: max(1, test // len(domains)) * classes for name in domains}
    return DatasetInfo(classes, domains, [train] * classes, [test] * classes, trained, tested)


def cohorts_of(runs: Iterable[Run]) -> list[list[Run]]:
    groups: dict[Hashable, list[Run]] = {}
    for run in runs:
        groups.setdefault(run.cohort_key, []).append(run)
    return list(groups.values())


@cache
def _effective(section: str, settings: Settings, with_inert: bool = False) -> list[tuple[str, Any]]:
    return [(f"{section}.{key}", value) for key, value in settings.effective(with_inert).items()]


@cache
def _printable(section: str, settings: Settings) -> list[tuple[str, Any]]:
    def plain(value: Any) -> Any:
        return redact(str(value)) if isinstance(value, str) else tuple(value) if isinstance(value, tuple) else value

    return [(f"{section}.{key}", plain(value)) for key, value in settings.values().items()]
