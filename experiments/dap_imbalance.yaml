# yaml-language-server: $schema=schema.json
name: dap_imbalance
description: What imbalance between tasks costs DualPrompt on CIFAR-100 (Hong et al., 2024, Figure 1).

dataset: {name: cifar100}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
scenario: {name: ticl, tasks: 10, rho: 0.002}
learner: {name: dualprompt}
train: {normalize: none}
seeds: [1, 2, 3, 4, 5]

tables:
  imbalance:
    title: Balanced against imbalanced tasks (Figure 1b)
    grid: {scenario.order: [balanced, descending, ascending, shuffled]}
    metrics: [a_avg, a_last]

profiles:
  demo:
    dataset: {name: digits, train_per_class: 100}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 16}
    scenario: {tasks: 5, rho: 0.1}
    train: {batch_size: 8, epochs: 2, normalize: backbone}
    seeds: [1, 2, 3]
  cpu:
    dataset: {classes: 10, train_per_class: 100, test_per_class: 20}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 96}
    scenario: {tasks: 5, rho: 0.05}
    train: {batch_size: 8, epochs: 2, augment: none, normalize: backbone}
    seeds: [1, 2, 3]
