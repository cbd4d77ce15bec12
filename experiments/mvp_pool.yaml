# yaml-language-server: $schema=schema.json
name: mvp_pool
description: MVP's pool size and top-k on Si-Blurry CIFAR-100 (Moon et al., 2023, Figure 4).

dataset: {name: cifar100}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
scenario: {name: si_blurry, tasks: 5, disjoint_ratio: 0.5, blurry_ratio: 0.1}
learner: {name: mvp}
train: {batch_size: 32, updates: 3, eval_every: 1000, normalize: dataset}
seeds: [1, 2, 3, 4, 5]

tables:
  pool:
    title: Pool size and top-k (Figure 4)
    grid: {learner.pool_size: [5, 10, 20]}
    columns: {learner.top_k: [1, 3, 5]}
    metrics: [a_last]

profiles:
  demo:
    dataset: {name: digits}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 16}
    train: {buffer: 500, batch_size: 8, updates: 1, eval_every: 200, normalize: backbone}
    tables: {pool: {grid: {learner.pool_size: [5, 10]}, columns: {learner.top_k: [1, 5]}}}
    seeds: [1, 2, 3]
  cpu:
    dataset: {name: cifar100, classes: 20, train_per_class: 50, test_per_class: 15}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 96}
    train: {lr: 0.015, buffer: 200, batch_size: 8, updates: 1, eval_every: 250, augment: none, normalize: backbone}
    seeds: [1, 2, 3]
