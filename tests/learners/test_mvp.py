import math

import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from clsweep.check.synthetic import CLASSES
from clsweep.learners.prompts.mvp import POOL_BLOCKS, SHARED_BLOCKS
from tests.kit import ONLINE


def mvp_run(world, **settings):
    return world.run(ONLINE, {f"learner.{key}": value for key, value in settings.items()})


def delta(a, b):
    return 1 - a @ b / (a.norm() * b.norm())


def plain_forward(learner, image):
    """One image through timm's own blocks, with the prompts joined and dropped as the paper describes."""
    model, settings = learner.vit.model, learner.settings
    tokens = model._pos_embed(model.patch_embed(image[None]))
    query = model.blocks[:-1](tokens)[0, 0].detach()
    costs = [delta(query, key) * (count + 1) for key, count in zip(learner.keys_PD, learner.counts_P, strict=True)]
    chosen = sorted(range(settings.pool_size), key=costs.__getitem__)[: settings.top_k]
    prompts = dict(zip(SHARED_BLOCKS, learner.shared_prompts, strict=True))
    prompts |= {block: torch.cat([learner.pool_prompts[p, i] for p in chosen]) for i, block in enumerate(POOL_BLOCKS)}
    for index, block in enumerate(model.blocks):
        joined = torch.cat([tokens, prompts[index][None]], dim=1) if index in prompts else tokens
        tokens = block(joined)[:, : tokens.shape[1]]
    return model.norm(tokens)[0, 0], query, 2 * learner.masks_PC[chosen].mean(dim=0).sigmoid()


def papers_loss(learner, images, labels, allowed):
    """Equations 1 to 7, a sample at a time, with per-sample gradients from autograd."""
    settings, weight, bias = learner.settings, learner.head.weight, learner.head.bias
    features, queries, masks = zip(*(plain_forward(learner, image) for image in images), strict=True)

    def cross_entropy(i, feature):
        return F.cross_entropy(((weight @ feature + bias) * masks[i]).masked_fill(~allowed, -math.inf), labels[i])

    samples, pool = range(len(labels)), range(settings.pool_size)
    gradients = [torch.autograd.grad(cross_entropy(i, features[i]), weight, retain_graph=True)[0] for i in samples]
    batch_gradient = sum(gradients) / len(labels)
    ignore = [delta(gradients[i][labels[i]], batch_gradient[labels[i]]).clamp(min=0) for i in samples]
    benefit = [delta(features[i], weight[labels[i]]).detach() + settings.margin for i in samples]
    losses = [cross_entropy(i, features[i] / benefit[i]) for i in samples]
    gsf = sum(ignore[i] ** settings.gamma * losses[i] for i in samples) / len(labels)
    keys, counts = learner.keys_PD, learner.counts_P
    s_p = sum(torch.exp(delta(keys[p], queries[q]) / (counts[p] + 1)) for p in pool for q in samples)
    s_n = sum(torch.exp(delta(keys[p], keys[q]) / (counts[p] + 1)) for p in pool for q in pool)
    return (1 - settings.alpha) * sum(losses) / len(labels) + settings.alpha * gsf - torch.log(s_n / (s_p + s_n))


@given(
    alpha=st.floats(0, 1),
    gamma=st.floats(1, 3),
    margin=st.floats(0.1, 1),
    top_k=st.integers(1, 3),
    mask=st.sampled_from(["seen", "batch"]),
    seed=st.integers(0, 1000),
)
def test_the_fast_path_equals_the_papers_equations(world, alpha, gamma, margin, top_k, mask, seed):
    run = mvp_run(world, alpha=alpha, gamma=gamma, margin=margin, top_k=top_k, pool_size=4)
    context = world.context(run)
    learner = context.member(run).learner
    torch.manual_seed(seed)
    with torch.no_grad():
        learner.counts_P.copy_(torch.randint(3, (4,)))
        learner.masks_PC.normal_()
        learner.head.weight.normal_(std=0.2)
    rows = torch.cat([torch.tensor([0, 95]), torch.randint(96, (3,))])  # two classes at least
    update = context.loader.update(rows, "main", samples=96, key=(seed,))
    targets = update.targets(mask)

    fast = learner.loss(learner.encode(update.batch), targets)
    plain = papers_loss(learner, update.batch.images_B3SS, targets.labels_B, targets.allowed_C)

    torch.testing.assert_close(fast, plain, atol=1e-4, rtol=1e-4)
    parameters = list(learner.parameters())
    gradients = [torch.autograd.grad(loss, parameters) for loss in (fast, plain)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_a_fractional_gamma_survives_a_batch_of_one(world):
    # Alone in its batch, a sample's score is 0 up to rounding, of either sign.
    [outcome] = world.train(world.run(ONLINE, {"learner.gamma": 0.5, "train.batch_size": 1, "train.updates": 1}))
    assert all(math.isfinite(each.loss) for each in outcome.evaluations if each.loss is not None)


def test_the_batch_mask_gives_absent_classes_no_gradient(world):
    run = mvp_run(world)
    context = world.context(run)
    learner, update = context.member(run).learner, context.loader.update(torch.tensor([0, 1, 95]), "main", 96, (0,))
    learner.loss(learner.encode(update.batch), update.targets("batch")).backward()
    assert learner.head.weight.grad.any(dim=1).tolist() == [True, *[False] * (CLASSES - 2), True]
