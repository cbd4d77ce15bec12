# yaml-language-server: $schema=schema.json
name: prompt_search
description: One search of MVP across Si-Blurry's ratios, and one of DAP's λ across the task orders, sharing the machines.

dataset: {name: cifar100}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
seeds: [1, 2]

# Each row starts from its paper's settings. `mvp_search` and `dap_search` also tune the rate, the mask and the head.
tables:
  prompts:
    title: Tuned prompts
    rows:
      MVP:
        learner: mvp
        scenario: {name: si_blurry, tasks: 5}
        train: {normalize: dataset}
        tune:
          space:
            learner.alpha: {low: 0.1, high: 0.9}
            learner.gamma: {low: 0.5, high: 3.0}
            learner.margin: {low: 0.1, high: 0.9}
            learner.pool_size: [2, 5, 10, 20]
            learner.top_k: {low: 1, high: 5, at_most: learner.pool_size}
          across:
            scenario.blurry_ratio: [0.1, 0.5]
            scenario.disjoint_ratio: [0.5, 0.25]
          objective: a_auc
          max_runs: 160
      DAP:
        learner: dap
        scenario: {name: ticl, tasks: 10, rho: 0.002}
        train: {normalize: none}
        tune:
          space: {learner.lambda: [dynamic, {low: 0, high: 1}]}
          across: {scenario.order: [shuffled, descending, ascending]}
          objective: a_avg
          first_rung: 1   # no pause: after two tasks, λ has made hardly any difference yet
          max_runs: 72

profiles:
  demo:
    dataset: {name: digits, train_per_class: 60}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 16}
    train: {batch_size: 8}
    seeds: [1]
    tables:
      prompts:
        tune: {validation: 0.2, final_seeds: 3}
        rows:
          MVP:
            train: {updates: 1, eval_every: 60, normalize: backbone}
            tune: {across: {scenario.disjoint_ratio: null}, max_runs: 10}
          DAP:
            learner: {prompt_length: 5}
            scenario: {tasks: 5, rho: 0.1}
            train: {lr: 3e-3, epochs: 2, normalize: backbone}
            tune: {max_runs: 12}
  cpu:
    dataset: {classes: 10, train_per_class: 60, test_per_class: 20}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 96}
    train: {batch_size: 8, augment: none}
    seeds: [1]
    tables:
      prompts:
        tune: {validation: 0.2, final_seeds: 3}
        rows:
          MVP:
            train: {lr: 0.015, updates: 1, eval_every: 100, normalize: backbone}
            tune: {across: {scenario.disjoint_ratio: null}, max_runs: 16}
          DAP:
            learner: {prompt_length: 5}
            scenario: {tasks: 5, rho: 0.1}
            train: {lr: 3e-3, epochs: 2, normalize: backbone}
            tune: {max_runs: 15}
