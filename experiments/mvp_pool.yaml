# yaml-language-server: $schema=schema.json
name: mvp_pool
description: MVP's pool size and top-k on Si-Blurry CIFAR-100 (Moon et al., 2023, Figure 4).

dataset: {name: cifar100}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
scenario: {name: si_blurry, tasks: 5, disjoint_ratio: 0.5, blurry_ratio: 0.1}
learner: {name: mvp}
train: {batch_size: 32, updates: 3, eval_every: 1000}
seeds: [1, 2, 3, 4, 5]

tables:
  pool:
    title: Pool size and top-k (Figure 4)
    grid: {learner.pool_size: [5, 10, 20]}
    columns: {learner.top_k: [1, 3, 5]}
    metrics: [a_last]

profiles:
  demo:
    dataset: {name: digits, train_per_class: 8, test_per_class: 3}
    backbone: {name: facebook/dinov2-small, image_size: 28}
    train: {updates: 2, batch_size: 16, eval_every: 40}
    tables: {pool: {grid: {learner.pool_size: [5, 10]}, columns: {learner.top_k: [1, 5]}}}
    seeds: [1]
  cpu:
    dataset: {name: cifar100, classes: 20, train_per_class: 32, test_per_class: 10}
    backbone: {name: facebook/dinov2-small, image_size: 56}
    train: {updates: 2, batch_size: 16, eval_every: 160, augment: none, normalize: backbone}
    seeds: [1, 2, 3]
