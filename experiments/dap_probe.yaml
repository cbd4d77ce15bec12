# yaml-language-server: $schema=schema.json
name: dap_probe
description: A linear probe of DAP and DualPrompt on task-imbalanced CIFAR-100 (Hong et al., 2024, Figure 4).

dataset: {name: cifar100}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
scenario: {name: ticl, tasks: 10, rho: 0.002}
train: {linear_probe: true}
seeds: [1, 2, 3, 4, 5]

tables:
  probe:
    title: Linear probe (Figure 4)
    rows:
      DualPrompt: {learner: dualprompt}
      DAP: {learner: dap}
    columns: {scenario.order: [descending, ascending, shuffled]}
    metrics: [probe_avg, probe_last]

profiles:
  demo:
    dataset: {name: digits, train_per_class: 8, test_per_class: 3}
    backbone: {name: facebook/dinov2-small, image_size: 28}
    scenario: {tasks: 5, rho: 0.3}
    learner: {prompt_length: 5}
    train: {epochs: 1, batch_size: 16}
    seeds: [1]
  cpu:
    dataset: {classes: 20, train_per_class: 50, test_per_class: 15}
    backbone: {name: facebook/dinov2-small, image_size: 70}
    scenario: {tasks: 5, rho: 0.05}
    learner: {prompt_length: 5}
    train: {epochs: 2, batch_size: 16, augment: none, normalize: backbone}
    seeds: [1, 2, 3]
