# yaml-language-server: $schema=schema.json
name: mvp_search
description: A search of MVP's α, γ, m, pool, rate, logit mask and head, across Si-Blurry's blurry and disjoint ratios.

dataset: {name: cifar100}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
scenario: {name: si_blurry, tasks: 5}
learner: {name: mvp}
train: {normalize: dataset}
seeds: [1, 2]

search:
  space:
    train.lr: {low: 1e-3, high: 5e-2, log: true}
    train.logit_mask: [seen, batch]
    learner.head:
      linear: {learner.margin: {low: 0.1, high: 0.9}}   # m scales a feature's length, which a cosine head ignores
      cosine: {}
    learner.alpha: {low: 0.1, high: 0.9}
    learner.gamma: {low: 0.5, high: 3.0}
    learner.pool_size: [2, 5, 10, 20]
    learner.top_k: {low: 1, high: 5, at_most: learner.pool_size}
  across:
    scenario.blurry_ratio: [0.1, 0.5]
    scenario.disjoint_ratio: [0.5, 0.25]
  objective: a_auc
  trials: 64

# The defaults keep the paper's rate, mask and head, and no run replays.
profiles:
  demo:
    dataset: {name: digits, train_per_class: 60}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 16}
    train: {batch_size: 8, updates: 1, eval_every: 60, normalize: backbone}
    search: {across: {scenario.disjoint_ratio: null}, trials: 16, validation: 0.2, finalists: 1, final_seeds: 3}
    seeds: [1]
  cpu:
    dataset: {name: cifar100, classes: 20, train_per_class: 50, test_per_class: 15}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 96}
    train: {batch_size: 8, updates: 1, eval_every: 100, augment: none, normalize: backbone}
    search: {across: {scenario.disjoint_ratio: null}, trials: 24, validation: 0.2, finalists: 1}
    seeds: [1]
