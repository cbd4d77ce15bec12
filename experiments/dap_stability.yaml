# yaml-language-server: $schema=schema.json
name: dap_stability
description: DualPrompt's forgetting and plasticity on task-imbalanced CIFAR-100 (Hong et al., 2024, Figure 2).

dataset: {name: cifar100}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
scenario: {name: ticl, tasks: 10, rho: 0.002}
learner: {name: dualprompt}
seeds: [1, 2, 3, 4, 5]

tables:
  stability:
    title: Stability and plasticity (Figure 2)
    rows: {DualPrompt: {}}
    columns: {scenario.order: [descending, ascending, one_shot]}
    metrics: [forgetting, plasticity]

profiles:
  demo:
    dataset: {name: digits, train_per_class: 8, test_per_class: 3}
    backbone: {name: facebook/dinov2-small, image_size: 28}
    scenario: {tasks: 5, rho: 0.3}
    train: {epochs: 1, batch_size: 16}
    seeds: [1]
  cpu:
    dataset: {classes: 20, train_per_class: 50, test_per_class: 15}
    backbone: {name: facebook/dinov2-small, image_size: 70}
    scenario: {tasks: 5, rho: 0.05}
    train: {epochs: 2, batch_size: 16, augment: none, normalize: backbone}
    seeds: [1, 2, 3]
