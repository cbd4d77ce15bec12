"""Golden numbers: the losses and accuracies of a short run of each learner on the tiny world.

    python -m tests.golden.record [LEARNER...]

records them for a new learner, or for one whose revision was raised. It never replaces numbers of the same revision.
"""

import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from clsweep.learners.registry import LearnerCode, builtin_names
from clsweep.runs.run import ENGINE_REVISION
from tests.kit import ONLINE, TASK_AWARE, World, tuning

FOLDER = Path(__file__).parent / "numbers"
#: Processors round differently, and training magnifies that. A changed formula or draw moves a loss by far more.
LOSS_TOLERANCE, IMAGES_THAT_MAY_FLIP = 1e-3, 1

# AutoAugment rounds to whole pixel values, differently on each kind of processor, and Adam magnifies that.
_SCENARIOS = {"online": ONLINE | {"train.updates": 2, "train.augment": "crop_flip"}, "task_aware": TASK_AWARE}
# At its own rate a ResNet turns rounding into another run within a few updates.
_CALM = {"train.lr": 0.0003}
_CHANGES = {
    "bic": _CALM,
    "eeil_pp": _CALM | {"learner.finetune_lr": 0.0003, "learner.balance_lr": 0.003},
    "lucir_pp": _CALM | {"learner.balance_lr": 0.003},
    "podnet": _CALM,
    "ranpac": {"learner.lambda_from": "latest_task"},
    "lwf": {
        "train.optimizer": "sgd"
    },  # distillation's gradient starts as rounding, which Adam scales up to a full step
}
#: Code that a learner's defaults do not reach.
_VARIANTS = {
    "mvp": {
        "released forms, with a memory": _SCENARIOS["online"]
        | {"learner.gsf_form": "released", "learner.contrastive_form": "released", "train.buffer": 10},
        "top two, cosine head, batch mask": _SCENARIOS["online"]
        | {"learner.top_k": 2, "learner.head": "cosine", "train.logit_mask": "batch", "scenario.name": "i_blurry"},
        "baseline": _SCENARIOS["online"] | {f"learner.{part}": False for part in ("mask", "contrastive", "gsf", "afs")},
    },
    "dap": {
        "released anchor, fixed lambda": TASK_AWARE | {"learner.anchor_form": "released", "learner.lambda": 0.7},
        "oracle": TASK_AWARE | {"learner.prompts": "task_specific"},
    },
    "lwf": {"autoaugment": ONLINE | {"train.optimizer": "sgd", "train.lr": 0.001}},
    "ranpac": {
        "adapted": TASK_AWARE | {"learner.adapt": True, "learner.projection_size": 100} | _CHANGES["ranpac"],
        "lambda from all tasks": TASK_AWARE | {"learner.projection_size": 100},
    },
    "l2p": {"voting": TASK_AWARE | {"learner.vote_at_test": True}},
    "coda_prompt": {"orthogonal": TASK_AWARE | {"learner.orthogonality_weight": 0.1}},
}


def cases(learner):
    sizes = tuning(learner)
    protocols = LearnerCode(learner).settings_class().protocols
    own = {each: _SCENARIOS[each] | sizes.get(each, {}) | _CHANGES.get(learner, {}) for each in protocols}
    every = own | _VARIANTS.get(learner, {})
    return {name: _as_published(learner, keys) | keys | {"learner.name": learner} for name, keys in every.items()}


def _as_published(learner, keys):
    """The normalisation of each method's paper, with which its numbers were recorded."""
    standardises = learner in ("s_prompts", "hide_prompt", "slca") or not LearnerCode(learner).settings_class().uses_vit
    return {"train.normalize": "dataset" if standardises or keys["scenario.name"] != "ticl" else "none"}


def recorded(learner):
    path = FOLDER / f"{learner}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def identity(run):
    """The id is given fixed fingerprints, since the tiny ViT's random weights round by the processor too."""
    return {
        "revisions": {"learner": run.learner.revision, "scenario": run.scenario.revision, "engine": ENGINE_REVISION},
        "id": replace(run, data_fingerprint="data", weights_fingerprint="weights").id,
    }


def measure(world, run):
    [outcome] = world.train(run)
    return {
        "losses": [each.loss and float(f"{each.loss:.7g}") for each in outcome.evaluations],
        "correct": [sum(each.correct) for each in outcome.evaluations],
        "metrics": {name: value and round(value, 4) for name, value in outcome.metrics.items()},
    }


def has_moved(measured, golden):
    """Equal counts must give equal metrics. Where an image flipped, the metrics follow it."""
    losses, golden_losses = ([loss or 0 for loss in each["losses"]] for each in (measured, golden))
    metrics = {name: measured["metrics"].get(name) for name in golden["metrics"]}  # a metric may be added
    return not (
        losses == pytest.approx(golden_losses, rel=LOSS_TOLERANCE)
        and measured["correct"] == pytest.approx(golden["correct"], abs=IMAGES_THAT_MAY_FLIP)
        and (measured["correct"] != golden["correct"] or metrics == pytest.approx(golden["metrics"]))
    )


def updated(world, learner, golden):
    """The cases as they should now be recorded."""
    fresh = {}
    for name, keys in cases(learner).items():
        run = world.run(keys)
        now, before = identity(run) | measure(world, run), golden.get(name)
        is_same_revision = before is not None and before["revisions"] == now["revisions"]
        if is_same_revision and (before["id"] != now["id"] or has_moved(now, before)):
            sys.exit(
                f"{learner} ({name}) has changed, so stored runs are stale. Raise its revision, or undo the change."
            )
        fresh[name] = before if is_same_revision else now
    return fresh


def _as_text(golden):
    def fields(case):
        return ",\n".join(f"    {json.dumps(key)}: {json.dumps(value)}" for key, value in case.items())

    return "{\n" + ",\n".join(f'  "{name}": {{\n{fields(case)}\n  }}' for name, case in golden.items()) + "\n}\n"


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLSWEEP_CACHE", f"{folder}/cache")
        tiny_world = World(Path(folder))
        for each in sys.argv[1:] or builtin_names():
            text = _as_text(updated(tiny_world, each, recorded(each)))
            (FOLDER / f"{each}.json").write_text(text)
