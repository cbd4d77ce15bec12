# yaml-language-server: $schema=schema.json
name: dap_ablation
description: DAP's prompts, anchors and λ on task-imbalanced CIFAR-100 (Hong et al., 2024, Tables 2 and 3, Figure 5).

dataset: {name: cifar100}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
scenario: {name: ticl, tasks: 10, order: shuffled, rho: 0.002}
learner: {name: dap, lambda: dynamic}
train: {lr: 0.01, batch_size: 64, epochs: 5, normalize: none}
seeds: [1, 2, 3, 4, 5]

tables:
  prompts:
    title: Prompts (Table 2)
    rows:
      General only: {learner.prompts: general}
      Task-specific only (oracle): {learner.prompts: task_specific}
      DAP: {}
      DAP as released: &released {learner.anchor_form: released}
    columns: &orders
      Descending: {scenario.order: descending}
      Ascending: {scenario.order: ascending}
      Shuffled: &shuffled {scenario.order: [7, 3, 2, 8, 5, 6, 9, 4, 0, 1]}   # by the program's default seed
    metrics: [a_avg]
    published:
      General only: [66.79, 50.49, 47.50]
      Task-specific only (oracle): [64.75, 52.56, 52.23]
      DAP as released: [79.09, 56.30, 61.43]
  control:
    title: Against no prompt at all
    rows:
      No prompt: {learner: linear_probe, train.clip_norm: 1}
      DAP: {}
    columns: *orders
  anchors:
    title: Anchors (Table 3)
    set: *shuffled
    rows:
      General only: {learner.prompts: general}
      Boosting anchor only: {learner.lambda: 0}
      Stabilizing anchor only: {learner.lambda: 1, learner.anchor_form: released}
      DAP: {}
      DAP as released: *released
    metrics: [a_avg, forgetting, plasticity]
    published:
      General only: [47.50, 18.28, 63.29]
      Boosting anchor only: [58.15, 15.45, 70.38]
      Stabilizing anchor only: [59.47, 6.19, 64.86]
      DAP as released: [61.43, 8.04, 68.04]
  lambda:
    title: Dynamic against fixed λ (Figure 5)
    set: *shuffled
    grid: {learner.lambda: [dynamic, 0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]}

profiles:
  demo:
    dataset: {name: digits, train_per_class: 100}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 16}
    scenario: {tasks: 5, rho: 0.1}
    learner: {prompt_length: 5}
    train: {lr: 3e-3, batch_size: 8, epochs: 2, normalize: backbone}
    tables: &small
      prompts: {rows: {DAP as released: null}, columns: &by_seed {Shuffled: {scenario.order: shuffled}}}
      control: {columns: *by_seed}
      anchors: {set: null, rows: {Stabilizing anchor only: {learner.anchor_form: null}, DAP as released: null}}
      lambda: {set: null, grid: {learner.lambda: [dynamic, 0, 0.5, 1]}}
    seeds: [1, 2, 3]
  cpu:
    dataset: {classes: 10, train_per_class: 100, test_per_class: 20}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 96}
    scenario: {tasks: 5, rho: 0.05}
    learner: {prompt_length: 5}
    train: {lr: 3e-3, batch_size: 8, epochs: 2, augment: none, normalize: backbone}
    tables: *small
    seeds: [1, 2, 3]
