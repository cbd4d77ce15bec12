# yaml-language-server: $schema=schema.json
name: dap_probe
description: A linear probe of DAP and DualPrompt on task-imbalanced CIFAR-100 (Hong et al., 2024, Figure 4).

dataset: {name: cifar100}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
scenario: {name: ticl, tasks: 10, rho: 0.002}
train: {linear_probe: true, normalize: none}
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
    dataset: {name: digits, train_per_class: 100}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 16}
    scenario: {tasks: 5, rho: 0.1}
    learner: {prompt_length: 5}
    train: {batch_size: 8, epochs: 2, normalize: backbone}
    tables: {probe: {rows: {DAP: {train.lr: 3e-3}}}}
    seeds: [1, 2, 3]
  cpu:
    dataset: {classes: 10, train_per_class: 100, test_per_class: 20}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 96}
    scenario: {tasks: 5, rho: 0.05}
    learner: {prompt_length: 5}
    train: {batch_size: 8, epochs: 2, augment: none, normalize: backbone}
    tables: {probe: {rows: {DAP: {train.lr: 3e-3}}}}
    seeds: [1, 2, 3]
