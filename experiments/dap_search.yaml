# yaml-language-server: $schema=schema.json
name: dap_search
description: A search of DAP's λ, fixed or dynamic, across the three task orders.

dataset: {name: cifar100}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
scenario: {name: ticl, tasks: 10, rho: 0.002}
learner: {name: dap}
seeds: [1, 2]

search:
  space:
    learner.lambda: [dynamic, {low: 0, high: 1}]
  across: {scenario.order: [shuffled, descending, ascending]}
  objective: a_avg
  trials: 24

profiles:
  demo:
    dataset: {name: digits, train_per_class: 16, test_per_class: 6}
    backbone: {image_size: 32}  # on DINOv2, so short a run leaves DAP at chance
    scenario: {tasks: 5, rho: 0.1}
    learner: {prompt_length: 1}
    train: {epochs: 1, batch_size: 16, augment: none, normalize: backbone}
    search: {trials: 8, validation: 0.2, finalists: 1, final_seeds: 2}
    seeds: [1]
  cpu:
    dataset: {classes: 20, train_per_class: 50, test_per_class: 15}
    backbone: {name: facebook/dinov2-small, image_size: 56}
    scenario: {tasks: 5, rho: 0.05}
    learner: {prompt_length: 5}
    train: {epochs: 2, batch_size: 16, augment: none, normalize: backbone}
    search: {trials: 8, validation: 0.2, finalists: 1, final_seeds: 3}
    seeds: [1]
