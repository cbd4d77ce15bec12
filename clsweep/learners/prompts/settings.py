"""The settings of the prompt learners. Checking a file reads these, so nothing here imports torch."""

from collections.abc import Collection
from typing import Any, Literal

from clsweep.backbones.settings import DEFAULT_BACKBONE, BackboneSettings
from clsweep.data.settings import DatasetSettings
from clsweep.errors import SettingError
from clsweep.learners.phases import BACKWARD, Passes, Phase, TaskOutline
from clsweep.learners.prototypes.ridge_cost import RidgeCost, most_for_dual, projecting
from clsweep.learners.settings import VOTES, HeadSettings, LearnerSettings
from clsweep.settings import setting
from clsweep.train_settings import TrainSettings

#: The SHA-256 of the two files that MISA's authors published, and the names of the weights that they were trained on.
MISAS_FILES = {
    "f9148cb97e082b07cac6bff1f1318ea5731778966478194c1afdbd0685fd97f7",
    "95510bd88a092fa93efeb2de48b03ed27fd56021099e0304dbf83515b7100f3b",
}
_MISAS_BACKBONE = (DEFAULT_BACKBONE, "vit_base_patch16_224.orig_in21k")
Form = Literal["paper", "released"]


class L2PSettings(HeadSettings):
    """Learning to Prompt (Wang et al., 2022)."""

    pool_size: int = setting(10, "prompts in the pool", ge=1, le=10_000)
    top_k: int = setting(5, "prompts that each image chooses", ge=1)
    prompt_length: int = setting(5, "tokens in a prompt", ge=1, le=1000)
    key_weight: float = setting(0.5, "the weight of the mean distance from the query to the chosen keys", ge=0)
    vote_at_test: bool = setting(False, "task-aware: a test batch votes too, as released; this leaks the task")

    def check(self) -> None:
        if self.top_k > self.pool_size:
            raise SettingError("learner.top_k", f"{self.top_k} is more than the pool's {self.pool_size} prompts.")

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        epochs = 50 if dataset.name == "imagenet_r" else 5
        # The release scales its rate of 0.03 by the batch size over 256.
        return {"lr": 0.001875, "batch_size": 16, "epochs": epochs, "clip_norm": 1.0} if task_aware else {}

    def test_time_help(self, task_aware: bool) -> str | None:
        return VOTES if task_aware and self.vote_at_test else None

    def inert_in(self, task_aware: bool) -> set[str]:
        return set() if task_aware else {"learner.vote_at_test"}

    def training_passes(self, task_aware: bool) -> Passes:
        return Passes(own=1 + BACKWARD, unprompted=1, tokens=self.top_k * self.prompt_length)

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return super().default_space(task_aware) | {
            "learner.pool_size": [5, 10, 20],
            "learner.top_k": {"low": 1, "high": 5, "at_most": "learner.pool_size"},
            "learner.prompt_length": [2, 5, 10],
        }


class DualPromptSettings(HeadSettings):
    """DualPrompt (Wang et al., 2022). Task-aware, it has one E-prompt a task."""

    g_length: int = setting(5, "the G-prompt's tokens a block or, task-aware, its key and value rows", ge=1, le=1000)
    e_length: int = setting(20, "online: an E-prompt's tokens a block", ge=1, le=1000)
    e_rows: int = setting(5, "task-aware: an E-prompt's key and value rows; published: 20 on ImageNet-R", ge=1, le=1000)
    pool_size: int = setting(10, "online: E-prompts in the pool", ge=1, le=10_000)
    key_weight: float = setting(1.0, "the weight of the distance from the query to the chosen key", ge=0)
    vote_at_test: bool = setting(False, "task-aware: a test batch votes for one E-prompt; this leaks the task")
    g_prompts: str | None = setting(
        None, "online: a file with the initial G-prompt, 1 × 2 g_length × width", neutral=None, path=True, attached=True
    )
    e_prompts: str | None = setting(
        None, "online: the same for E-prompts, pool_size × 3 e_length × width", neutral=None, path=True, attached=True
    )

    min_depth = 5

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        # The release scales its rates of 0.005 and 0.03 by the batch size over 256.
        lr, epochs = (0.00046875, 50) if dataset.name == "imagenet_r" else (0.0028125, 5)
        return {"lr": lr, "batch_size": 24, "epochs": epochs, "clip_norm": 1.0} if task_aware else {}

    def test_time_help(self, task_aware: bool) -> str | None:
        return VOTES if task_aware and self.vote_at_test else None

    def inert_in(self, task_aware: bool) -> set[str]:
        keys = ("e_length", "pool_size", "g_prompts", "e_prompts") if task_aware else ("e_rows", "vote_at_test")
        return {f"learner.{key}" for key in keys}

    def cautions(self, backbone: BackboneSettings, checksums: Collection[str]) -> list[str]:
        fits = backbone.name.removeprefix("timm/") in _MISAS_BACKBONE and not backbone.weights
        if fits or MISAS_FILES.isdisjoint(checksums):
            return []
        return [
            f"MISA's published prompts fit only the weights of {DEFAULT_BACKBONE}, and it is given {backbone.source}."
        ]

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        sizes = {} if self.e_prompts else {"learner.pool_size": [2, 5, 10], "learner.e_length": [5, 20]}
        return super().default_space(task_aware) | sizes | {"learner.e_rows": [5, 20]}


class CODAPromptSettings(HeadSettings):
    """CODA-Prompt (Smith et al., 2023). Online, every component trains throughout."""

    components: int = setting(100, "components a block, shared equally among the tasks", ge=1, le=10_000)
    prefix_rows: int = setting(4, "a component's key rows, and as many value rows", ge=1, le=1000)
    orthogonality_weight: float = setting(0.0, "μ, the weight of the orthogonality penalty", ge=0)
    drop_short_batch: bool = setting(False, "task-aware: skip an epoch's last, short batch, as released", neutral=False)

    revision = 2
    min_depth = 5

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        epochs = 50 if dataset.name == "imagenet_r" else 20
        return {"lr": 0.001, "batch_size": 128, "epochs": epochs} if task_aware else {}

    def inert_in(self, task_aware: bool) -> set[str]:
        return set() if task_aware else {"learner.drop_short_batch"}

    def check_run(self, task_aware: bool, train: TrainSettings, tasks: int) -> None:
        if task_aware and self.components < tasks:
            raise SettingError("learner.components", f"{self.components} cannot give each of {tasks} tasks one.")

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return super().default_space(task_aware) | {
            "learner.prefix_rows": [2, 4, 8],
            "learner.orthogonality_weight": [0, 0.1],
        }


class MVPSettings(HeadSettings):
    """Mask and Visual Prompt tuning (Moon et al., 2023). With `train.buffer` it is MVP-R."""

    mask: bool = setting(True, "instance-wise logit masking")
    contrastive: bool = setting(True, "contrastive visual prompt tuning (CVPT)")
    gsf: bool = setting(True, "gradient similarity-based focal loss")
    afs: bool = setting(True, "adaptive feature scaling")
    alpha: float = setting(0.5, "α, the weight of GSF", ge=0, le=1)
    gamma: float = setting(2.0, "γ, the exponent of the ignore score", ge=0)
    margin: float = setting(0.5, "m, the margin of AFS", gt=0)
    pool_size: int = setting(10, "entries in the pool", ge=1, le=10_000)
    top_k: int = setting(1, "entries that each image chooses", ge=1)
    gsf_form: Form = setting("paper", "paper: weight each sample; released: rescale the batch's loss")
    contrastive_form: Form = setting("paper", "paper: over all keys; released: over the chosen ones")

    protocols = ("online",)
    frozen_feature = "early features"
    min_depth = 5

    def check(self) -> None:
        if self.top_k > self.pool_size:
            raise SettingError("learner.top_k", f"{self.top_k} is more than the pool's {self.pool_size} entries.")

    def inert(self) -> set[str]:
        serves = {"gsf": {"alpha", "gamma", "gsf_form"}, "afs": {"margin"}, "contrastive": {"contrastive_form"}}
        inert = {key for component, keys in serves.items() if not getattr(self, component) for key in keys}
        # A cosine head ignores the feature's length, which is all that AFS changes.
        return inert | {"afs", "margin"} if self.head == "cosine" else inert

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return super().default_space(task_aware) | {
            "learner.alpha": {"low": 0.1, "high": 0.9},
            "learner.gamma": {"low": 0.5, "high": 3},
            "learner.margin": {"low": 0.1, "high": 0.9},
            "learner.pool_size": [2, 5, 10, 20],
            "learner.top_k": {"low": 1, "high": 5, "at_most": "learner.pool_size"},
        }


class DAPSettings(HeadSettings):
    """Dynamically Anchored Prompting (Hong et al., 2024)."""

    lambda_: float | Literal["dynamic"] = setting(
        "dynamic", "λ: 1 uses only the stabilizing anchor, 0 only the boosting one", ge=0, le=1
    )
    anchor_form: Literal["paper", "released"] = setting(
        "paper", "paper: the stabilizing anchor includes the current task; released: it does not"
    )
    prompts: Literal["both", "general", "task_specific"] = setting(
        "both", "ablations; task_specific is an oracle, told each test image's task"
    )
    prompt_length: int = setting(25, "tokens in a prompt", ge=1, le=1000)

    protocols = ("task_aware",)

    def __post_init__(self) -> None:
        if self.is_oracle:  # the other forms, and so the class, have no such need
            vars(self)["needs_new_classes_because"] = "as an oracle it finds a test image's task from its class"

    def inert(self) -> set[str]:
        if self.prompts != "both":
            return {"lambda", "anchor_form"}
        return {"anchor_form"} if self.lambda_ == 0 else set()

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        return {"lr": 0.01, "batch_size": 64, "clip_norm": 1.0, "epochs": 50 if dataset.name == "imagenet_r" else 5}

    def declare_phases(self, task: TaskOutline, train: TrainSettings) -> list[Phase]:
        passes = self.training_passes(task.task_aware)
        # Under the task mask this phase reaches only a fresh prompt and untouched head rows, so λ plays no part.
        twin_key = (self.prompt_length, self.head) if train.logit_mask == "task" else None
        boosting, general = Phase("boosting", twin_key=twin_key, passes=passes), Phase("general", passes=passes)
        return {"both": [boosting, general], "general": [general], "task_specific": [boosting]}[self.prompts]

    @property
    def is_oracle(self) -> bool:
        return self.prompts == "task_specific"

    def training_passes(self, task_aware: bool) -> Passes:
        return Passes(own=1 + BACKWARD, tokens=self.prompt_length)

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return super().default_space(task_aware) | {"learner.lambda": ["dynamic", {"low": 0, "high": 1}]}


class SinglePromptSettings(HeadSettings):
    """SinglePrompt: one prefix, a cosine head and the batch logit mask."""

    head: Literal["linear", "cosine"] = setting("cosine", HeadSettings.fields()["head"].metadata["description"])
    prefix_rows: int = setting(20, "a block's key rows, and as many value rows", ge=1, le=1000)

    protocols = ("online",)
    min_depth = 5

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        return {"logit_mask": "batch"}

    def training_passes(self, task_aware: bool) -> Passes:
        return Passes(own=1 + BACKWARD)

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return super().default_space(task_aware) | {"learner.prefix_rows": [5, 10, 20]}


class SPromptsSettings(LearnerSettings):
    """S-Prompts (Wang et al., 2022), in its ViT form: a prompt and a head for each domain."""

    prompt_length: int = setting(10, "tokens in a task's prompt", ge=1, le=1000)
    centres: int = setting(5, "k-means centres by which a task is recognised", ge=1, le=1000)
    later_weight_decay: float = setting(0.0002, "replaces train.weight_decay after the first task", ge=0)

    protocols = ("task_aware",)

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        sgd = {"optimizer": "sgd", "lr": 0.01, "weight_decay": 0.0005, "batch_size": 128}
        epochs = 30 if dataset.name == "domainnet" else 20
        # The task mask would refuse tasks of one class, which routing alone tells apart.
        return {**sgd, "epochs": epochs, "logit_mask": "seen"}

    def inert_in(self, task_aware: bool) -> set[str]:
        return {"train.logit_mask"}  # a head has only its own task's classes

    def declare_phases(self, task: TaskOutline, train: TrainSettings) -> list[Phase]:
        return [Phase(passes=self.training_passes(task.task_aware), once=Passes(unprompted=1))]

    def training_passes(self, task_aware: bool) -> Passes:
        return Passes(own=1 + BACKWARD, tokens=self.prompt_length)

    def test_passes(self, task_aware: bool) -> Passes:
        return Passes(own=1, unprompted=1, tokens=self.prompt_length)

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return {
            "train.lr": {"low": 0.001, "high": 0.1, "log": True},
            "learner.prompt_length": [5, 10, 20],
            "learner.centres": [5, 20],
        }


class HiDePromptSettings(LearnerSettings):
    """HiDe-Prompt (Wang et al., 2023). train.lr is the prompts' learning rate, and the head gets a tenth."""

    prefix_rows: int = setting(5, "a prompt's key and value rows a block; published: 20 on ImageNet-R", ge=1, le=1000)
    prompt_momentum: float = setting(0.01, "the share of the earlier prompts' mean in a task's prompt", ge=0, lt=1)
    contrast_weight: float = setting(0.1, "the weight of the contrastive loss; published: 0.5 on ImageNet-R", ge=0)
    lr_decay: Literal["step", "cosine"] = setting(
        "step", "of the prompts and the head; published: cosine on ImageNet-R"
    )
    decay_epochs: int = setting(30, "step: the epochs between divisions of the learning rates by 10", ge=1)
    centres: int = setting(10, "k-means clusters a class", ge=1, le=1000)
    align_epochs: int = setting(30, "epochs of alignment, for the head and for the predictor; 0 leaves it out", ge=0)
    align_lr: float = setting(0.005, "the head's initial learning rate in alignment", gt=0)
    predictor_epochs: int = setting(20, "the task predictor's epochs on each task", ge=1)
    # The release scales its rates of 0.0005 and 0.005 by 24/256.
    predictor_lr: float = setting(0.000046875, "the task predictor's learning rate on each task", gt=0)
    predictor_align_lr: float = setting(0.00046875, "the task predictor's initial learning rate in alignment", gt=0)

    protocols = ("task_aware",)
    min_depth = 5
    needs_new_classes_because = "it finds an image's task from its class"

    def inert(self) -> set[str]:
        unused = {"decay_epochs"} if self.lr_decay == "cosine" else set()
        return unused if self.align_epochs else unused | {"align_lr", "predictor_align_lr"}

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        epochs = 150 if dataset.name == "imagenet_r" else 50
        return {"lr": 0.0028125, "batch_size": 192, "clip_norm": 1.0, "epochs": epochs}

    def declare_phases(self, task: TaskOutline, train: TrainSettings) -> list[Phase]:
        return [
            Phase(passes=self.training_passes(task.task_aware), once=self.test_passes(task.task_aware)),
            Phase("predictor", epochs=self.predictor_epochs, passes=Passes(unprompted=1)),
        ]

    def training_passes(self, task_aware: bool) -> Passes:
        return Passes(own=1 + BACKWARD)

    def test_passes(self, task_aware: bool) -> Passes:
        return Passes(own=1, unprompted=1)

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return {
            "train.lr": {"low": 5e-4, "high": 0.05, "log": True},
            "learner.prefix_rows": [5, 20],
            "learner.contrast_weight": [0.001, 0.1, 0.5],
            "learner.predictor_lr": {"low": 2e-5, "high": 0.005, "log": True},
            "learner.predictor_align_lr": {"low": 2e-4, "high": 0.02, "log": True},
        }


class FlyPromptSettings(HeadSettings):
    """FlyPrompt: an expert prompt for each stretch of the stream, a ridge router and slow copies of the head."""

    experts: int = setting(5, "prompts that take turns on the stream", ge=1, le=1000)
    samples_per_expert: int | Literal["auto"] = setting(
        "auto", "the length of a turn; auto divides the training set's size by `experts`", ge=1
    )
    prompt_length: int = setting(20, "an expert's tokens a block", ge=1, le=1000)
    short_decay: float = setting(0.9, "the share of itself that one slow head keeps in an update", ge=0, le=1)
    long_decay: float = setting(0.99, "the same for the other slow head", ge=0, le=1)
    projection_size: int = setting(10_000, "M, the router's random features; they take 4M² bytes", ge=1, le=100_000)
    lambda_: float = setting(1e4, "λ, the router's ridge penalty", gt=0)
    idle_experts: Literal["frozen", "released"] = setting(
        "frozen", "released: momentum still moves a retired expert, and an untrained one can be chosen"
    )

    protocols = ("online",)
    min_depth = 5

    def inert(self) -> set[str]:
        return {"samples_per_expert", "projection_size", "lambda", "idle_experts"} if self.experts == 1 else set()

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        return {"logit_mask": "batch", "batch_size": 64}

    def declare_phases(self, task: TaskOutline, train: TrainSettings) -> list[Phase]:
        size = self.projection_size
        each_image = RidgeCost(size, most_for_dual(size)).of_task(task, train) / max(1, task.images)
        routing = Passes(unprompted=1, float64_flops=each_image + 2 * projecting(size))
        once = routing if self.experts > 1 else Passes()
        return [Phase(stream=True, passes=self.training_passes(task.task_aware), once=once)]

    def training_passes(self, task_aware: bool) -> Passes:
        return Passes(own=1 + BACKWARD)

    def test_passes(self, task_aware: bool) -> Passes:
        if self.experts == 1:
            return Passes(own=1)
        return Passes(own=1, unprompted=1, float64_flops=projecting(self.projection_size))

    def default_space(self, task_aware: bool) -> dict[str, Any]:
        return super().default_space(task_aware) | {
            "learner.experts": [2, 5, 10],
            "learner.prompt_length": [5, 20],
            "learner.lambda": {"low": 100, "high": 1e6, "log": True},
        }


class MISASettings(DualPromptSettings):
    """MISA (Kang et al., 2025). Without its pretrained prompts it is only DualPrompt with the batch logit mask."""

    g_length: int = setting(10, "the G-prompt's tokens a block", ge=1, le=1000)
    training_choice: Literal["nearest", "released"] = setting(
        "nearest", "released: as its program does with no memory, task t trains key t and the first E-prompt"
    )

    protocols = ("online",)

    def train_defaults(self, task_aware: bool, dataset: DatasetSettings) -> dict[str, Any]:
        return {"logit_mask": "batch"}

    def cautions(self, backbone: BackboneSettings, checksums: Collection[str]) -> list[str]:
        if self.g_prompts or self.e_prompts:
            return super().cautions(backbone, checksums)
        return [
            "without learner.g_prompts and learner.e_prompts it starts from random prompts. That is DualPrompt with the"
            " batch logit mask, and not the published method."
        ]
