# yaml-language-server: $schema=schema.json
name: dap_search
description: A search of DAP's λ, fixed or dynamic, with its rate, logit mask and head, across the three task orders.

dataset: {name: cifar100}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
scenario: {name: ticl, tasks: 10, rho: 0.002}
learner: {name: dap}
train: {normalize: none}
seeds: [1, 2]

search:
  space:
    learner.lambda: [dynamic, {low: 0, high: 1}]
    train.lr: {low: 1e-3, high: 5e-2, log: true}
    train.logit_mask: [task, batch, seen]
    learner.head: [linear, cosine]
  across: {scenario.order: [shuffled, descending, ascending]}
  objective: a_avg
  trials: 48

profiles:
  demo:
    dataset: {name: digits, train_per_class: 100}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 16}
    scenario: {tasks: 5, rho: 0.1}
    learner: {prompt_length: 5}
    train: {batch_size: 8, epochs: 2, normalize: backbone}
    search: {trials: 8, validation: 0.2, finalists: 1, final_seeds: 3}
    seeds: [1]
  cpu:
    dataset: {classes: 10, train_per_class: 100, test_per_class: 20}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 96}
    scenario: {tasks: 5, rho: 0.05}
    learner: {prompt_length: 5}
    train: {batch_size: 8, epochs: 2, augment: none, normalize: backbone}
    search: {trials: 8, validation: 0.2, finalists: 1, final_seeds: 3}
    seeds: [1]
