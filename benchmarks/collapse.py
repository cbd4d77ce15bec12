"""How well a frozen ViT's two read-outs tell images apart before any training: the class token's, and the prompts'.

L2P and DAP read the mean output of their prompt tokens. Only training images are used, half of them for class means.
"""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.choose import prepared_plan
from benchmarks.common import parser, show
from clsweep.backbones.edits import Tokens
from clsweep.engine.evaluation import FeatureSpread
from clsweep.engine.train import CohortContext
from clsweep.engine.workers import Workers
from clsweep.learners.parts import pairwise_cosine, uniform_parameter
from clsweep.randomness import seeded
from clsweep.store.files import DEFAULT_URL, Store

BACKBONES = {
    "facebook/dinov2-small": 56,
    "timm/vit_small_patch16_224.augreg_in21k": 96,
    "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k": 96,
}
#: As many as L2P and DAP have by default.
PROMPT_TOKENS = 25


def described(features_ND: Tensor, labels_N: Tensor) -> str:
    spread = FeatureSpread(labels_N.bincount().tolist(), int(labels_N.max()) + 1)
    spread.add(features_ND, labels_N)
    centred_ND = features_ND - features_ND[::2].mean(dim=0)
    sums_CD = F.one_hot(labels_N[::2]).float().T @ centred_ND[::2]
    right_N = pairwise_cosine(centred_ND[1::2], sums_CD).argmax(dim=-1) == labels_N[1::2]
    return f"mean cosine {spread.mean_cosine(Workers()):.2f}, nearest class mean {right_N.float().mean():.1%}"


@torch.no_grad()
def main() -> None:
    options = parser(__doc__)
    options.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options.add_argument("--store", default=DEFAULT_URL)
    arguments, figures = options.parse_args(), {}
    file, store = Path(__file__).parents[1] / "experiments/mvp_ablation.yaml", Store(arguments.store)
    for name, size in BACKBONES.items():
        overrides = [f"backbone.name={name}", f"backbone.image_size={size}", *arguments.set]
        plan = prepared_plan(file, "cpu", overrides, store)
        loader = CohortContext.load(store, plan.bind(plan.templates()[0], seed=101, validation=0.2), Workers()).loader
        vit, rows = loader.vit, loader.labels_N.argsort(stable=True)
        assert vit is not None
        with seeded(101, "prompts"):
            prompts_LD = uniform_parameter(PROMPT_TOKENS, vit.width) + vit.class_position_D
        for read_out, edits in (("class token", []), ("prompts", [Tokens(0, prompts_LD, read=True)])):
            batches = (loader.plain(loader.images, rows_B, oracle=False) for rows_B in rows.split(50))
            features_ND = torch.cat([vit.encode(batch.tokens_BND, edits) for batch in batches])
            figures[f"{name} at {size}, {read_out}"] = described(features_ND, loader.labels_N[rows])
    show(figures, arguments.json)


if __name__ == "__main__":
    main()
