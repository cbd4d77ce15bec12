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
    """Learning to Prompt (Wang et al., 2022).

    Each image chooses prompts by comparing its unprompted feature, the query, with learned keys. Online it follows
    Si-Blurry's program, and task-aware JH-LEE-KR's port. Neither form weights prompts by how often they were used.

    - The port lets a test batch vote for its prompts, and we choose for each image. With `vote_at_test`, our test
      batches are sorted by class, and hold 32 images on a CPU and 256 on a GPU.
    - The port subtracts a cosine where we add a distance. So our loss is higher by `key_weight`, and the gradients are
      equal.
    - Si-Blurry's program never moves the keys, which `key_weight: 0` repeats.
    - The vote in training gives ties to the lower index. The port leaves them undefined, so it was compared under our
      rule. Without that, 3 of 12 losses differed, by up to 0.02.
    """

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
    """DualPrompt (Wang et al., 2022). Task-aware, it has one E-prompt a task.

    Every image takes the general G-prompt, and the expert E-prompt whose key is nearest its unprompted feature, the
    query. Online it follows Si-Blurry's program, and task-aware JH-LEE-KR's port. Neither form weights prompts by how
    often they were used.

    - The port lets a test batch vote. We let each image choose among the tasks so far. With `vote_at_test`, our test
      batches are sorted by class, and hold 32 images on a CPU and 256 on a GPU.
    - The port subtracts a cosine where we add a distance. So our loss is higher by `key_weight`, and the gradients are
      equal.
    - The port reshapes a batch's prefixes wrongly, so an image's prefix depends on its place in the batch. We do not,
      and with that fault corrected whole batches agree too.
    """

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
    """CODA-Prompt (Smith et al., 2023). Online, every component trains throughout.

    It follows the program's later release, which makes a task's components orthonormal as it begins and has no
    orthogonality penalty. Components that outnumber the backbone's width are orthonormal within groups. As released,
    the cosine schedule gives the first two epochs the full rate. The online form is ours.
    """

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
    """Mask and Visual Prompt tuning (Moon et al., 2023). With `train.buffer` it is MVP-R.

    Blocks 0 and 1 get five shared prompt tokens each. Each entry of the pool holds a key, 20 tokens for each of blocks
    2 to 4, and a mask over the classes. An image takes the entries whose keys are nearest its query, the class token
    before the last block. The loss is (1 − α) × cross-entropy + α × GSF + a key loss.

    - `mask` multiplies the logits by twice the sigmoid of the entry's mask.
    - `contrastive` spreads the keys apart, and multiplies an entry's distance by 1 + its uses so far. Without it, the
      key loss is the distance to the chosen key.
    - `gsf` weights an image's loss by a power γ of the cosine distance between its gradient and the batch's.
    - `afs` divides a training feature by the margin plus its cosine distance to its class's weights. It has no effect
      with `head: cosine`.

    The program fails with `top_k` above 1, where we join the prompts and average the masks.
    """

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
    """Dynamically Anchored Prompting (Hong et al., 2024).

    One prompt passes through every block, and the head reads the mean of its outputs. Each task first trains a fresh
    boosting prompt, and then the general prompt, the only one used at test time. Its loss is cross-entropy + λ × its
    cosine distance to the stabilizing anchor + (1 − λ) × that to the boosting prompt. The anchor is the mean of the
    boosting prompts, each weighted by 1 / its task's size.

    - `lambda: dynamic` is the task's size, min-max scaled over the tasks so far, so with equal tasks it is always 0.
      The largest task gets 1, as in the equations and the program, although the sentence after Eq. 6 says the opposite.
    - Adam's betas are 0.9 and 0.999, as released. The paper prints 0.9 for both.
    - `prompts: general` drops the boosting prompts and the anchors. `task_specific` uses only the boosting prompts, and
      needs tasks of new classes.
    """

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
    """SinglePrompt: one prefix, a cosine head and the batch logit mask.

    Each of blocks 0 to 4 has a prefix. The program augments each image on its own, which `train.augment:
    autoaugment_each` selects. The default gives it the same batches as the other online learners.
    """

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
    """S-Prompts (Wang et al., 2022), in its ViT form: a prompt and a head for each domain.

    Each task's unprompted features are clustered, and a test image uses the task of the nearest centre. That suits
    domains. Where tasks have different classes a wrong route is a wrong answer, so expect low scores. The recorded
    `train_routing` is the percentage of training images that are routed rightly, which is optimistic.

    - The rates are those of the CLIP form, because the program has no others.
    - We cluster unaugmented images, and the program augmented ones. Our k-means is the best of ten seeded runs, and can
      end elsewhere than scikit-learn's.
    - The program's crops keep at least 8% of an image, and ours 5%.
    """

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
    """HiDe-Prompt (Wang et al., 2023). train.lr is the prompts' learning rate, and the head gets a tenth.

    Each task trains a prefix, with a contrastive loss against the old classes' centres. A small network predicts an
    image's class from its unprompted feature, and that class's task supplies the prefix. After each later task, the
    head and this predictor are aligned, which means trained on features drawn from each class's statistics. `plan` does
    not count clustering or alignment.

    - Expect scores below the published ones. The program reshapes a batch's prefixes wrongly, which gives a test image
      the prefixes of others in its batch and so leaks the task.
    - The program computes the contrastive loss on each of eight GPUs' 24 images. We compute it on the whole batch, and
      align as one of its GPUs does.
    - As released, the schedule lags by one epoch, and clusters of one image are drawn from only if a class has no
      others.
    - A class with fewer images than `centres` gets fewer clusters, where the program fails. Its options of one
      covariance or one variance for a class are not offered. Our k-means is the best of ten seeded runs, and can end
      elsewhere than scikit-learn's.
    - The program's crops keep at least 8% of an image, and ours 5%. On CIFAR-100 it also resizes bicubically and
      jitters the brightness.
    """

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
    """FlyPrompt: an expert prompt for each stretch of the stream, a ridge router and slow copies of the head.

    An expert is a prompt for blocks 0 to 4, and starts as the mean of the earlier ones. A ridge regression on random
    features learns which expert met which images, and picks one for each test image. Its solve takes as much memory
    again as its sums. Each expert keeps two slow averages of the shared head, and a class's logit is the logarithm of
    the largest of its three probabilities.

    By default we freeze an expert after its turn, and never pick an untrained one. We apply AutoAugment before the
    resize, and the program after it.
    """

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
    """MISA (Kang et al., 2025). Without its pretrained prompts it is only DualPrompt with the batch logit mask.

    Its authors pretrained the prompts on ImageNet-1k, and we neither ship nor train them. Take the two files from
    `pretrained_prompt/` in their program, and write `learner: {name: misa, g_prompts: g_prompt.pt, e_prompts:
    e_prompt.pt}`.

    - The published files fit only google/vit-base-patch16-224-in21k. Your own may be PyTorch, safetensors or .npz files
      of up to 64 MB, with one tensor whose tokens run block by block.
    - Their content counts in the run's id, but the store does not keep them. So `report` needs them, and `predict` does
      not.
    - The published figures without a memory come from `training_choice: released`.
    """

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
