"""Estimates of what runs cost, from sizes alone. They guide packing and `plan`, and never touch a result."""

from collections.abc import Iterable
from dataclasses import dataclass

from clsweep.experiment.plan import Plan
from clsweep.runs import Run, cohorts_of

#: A pass of ViT-B/16 at 224, the unit in which a learner with its own network states its cost.
_VIT_B_FLOPS = 35e9
#: In Si-Blurry most classes arrive early: this share of the test set is in an average evaluation.
_SEEN_SHARE = 0.71
#: Numbers that a block keeps for the backward pass, for each token and unit of width.
_ACTIVATIONS = 14


@dataclass(frozen=True)
class Work:
    #: FLOPs that each member of a cohort pays, and those that the cohort pays once.
    own: float
    shared: float
    #: Bytes for the backbone and one update.
    memory: float


def estimate(plan: Plan, run: Run) -> Work | None:
    """None until the store has the data and the weights."""
    manifest = plan.manifest(run.dataset)
    weights = plan.weights(run.backbone) if run.learner.uses_vit else None
    if manifest is None or (weights is None and run.learner.uses_vit):
        return None
    train, scenario = run.train, run.scenario
    available = manifest.kept_counts(run.dataset, "train")
    samples = sum(scenario.stream_counts(available))
    scored = run.validation * sum(available) or sum(manifest.kept_counts(run.dataset, "test"))
    batch = train.batch_size + (0 if scenario.task_aware else min(train.buffer, train.batch_size))
    if scenario.task_aware:
        trained, tested = float(samples * train.epochs), scored * (scenario.tasks + 1) / 2
    else:
        trained = samples * train.updates * batch / train.batch_size
        tested = scored * _SEEN_SHARE * (samples // train.eval_every + scenario.tasks)
    if train.linear_probe:
        tested += scenario.tasks * (sum(available) + scored)
    flops, memory = _VIT_B_FLOPS, 2e9
    if weights is not None:
        tokens, width = (run.backbone.image_size // weights.patch_size) ** 2 + 1, weights.width
        flops = weights.depth * tokens * width * (24 * width + 4 * tokens)
        memory = 4 * weights.depth * width * (12 * width + _ACTIVATIONS * batch * tokens)
    in_training, in_testing = run.learner.passes(scenario.task_aware)
    shared = flops * (trained + scored) if run.learner.uses_vit else 0.0
    return Work(flops * (in_training * trained + in_testing * tested), shared, memory)


def total_flops(plan: Plan, runs: Iterable[Run]) -> float | None:
    total = 0.0
    for cohort in cohorts_of(runs):
        works = [work for run in cohort if (work := estimate(plan, run))]
        if len(works) < len(cohort):
            return None
        total += works[0].shared + sum(work.own for work in works)
    return total
