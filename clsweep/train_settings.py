"""The `train` section. The scenario, then the learner, then the data set replace these defaults."""

from typing import Literal

from clsweep.settings import Settings, setting

Precision = Literal["fp32", "bf16", "fp16"]
View = Literal["bilinear", "unrounded_crop", "crop", "whole"]


class TrainSettings(Settings):
    lr: float = setting(0.005, "learning rate", gt=0)
    batch_size: int = setting(32, "samples a step over all workers, replay aside", ge=1)
    updates: int = setting(3, "online: updates on each step, each freshly augmented", ge=1)
    buffer: int = setting(0, "online: samples in the replay memory", ge=0)
    eval_every: int = setting(1000, "online: stream samples between anytime evaluations", ge=1)
    eval_parts: int = setting(
        1, "online: the anytime evaluations take turns over this many parts of the test set", neutral=1, ge=1, le=1000
    )
    epochs: int = setting(5, "task-aware: epochs a phase", ge=1)
    logit_mask: Literal["seen", "batch", "task"] = setting("seen", "the classes that compete in training")
    optimizer: Literal["adam", "sgd"] = setting("adam", "Adam has betas 0.9 and 0.999")
    momentum: float = setting(0.9, "SGD's momentum", ge=0, lt=1)
    weight_decay: float = setting(0.0, "L2 penalty, added to the gradient", ge=0)
    clip_norm: float | None = setting(None, "largest gradient norm", gt=0)
    augment: Literal["autoaugment", "autoaugment_each", "resized_crop", "crop_flip", "none"] = setting(
        "autoaugment", "augmentation; autoaugment draws once for a batch, and autoaugment_each for each image"
    )
    test_view: Literal["auto", "crop", "whole"] = setting(
        "auto", "of unaugmented images: Pillow's bicubic resize, with or without a centre crop", neutral="auto"
    )
    normalize: Literal["dataset", "backbone", "none"] = setting("backbone", "whose pixel statistics to use")
    cutmix: float = setting(0.0, "share of updates that use CutMix", ge=0, le=1)
    linear_probe: bool = setting(False, "after each task, score a fresh linear head over all classes")
    measure_cost: bool = setting(False, "online: count and time the steps, in a cohort of one", neutral=False)
    precision: Literal["auto", "fp32", "bf16", "fp16"] = setting("auto", "of the frozen backbone")

    def inert(self) -> set[str]:
        return {"momentum"} if self.optimizer == "adam" else set()

    @property
    def view(self) -> View:
        """How an unaugmented image is shown."""
        if self.test_view == "auto":
            return "unrounded_crop" if self.augment == "resized_crop" else "bilinear"
        return self.test_view

    @property
    def is_plain(self) -> bool:
        """Whether training sees the images just as testing does."""
        return self.augment == "none" and not self.cutmix
