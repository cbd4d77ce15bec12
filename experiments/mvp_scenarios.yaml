# yaml-language-server: $schema=schema.json
name: mvp_scenarios
description: The best, worst and mean seed on i-Blurry and Si-Blurry CIFAR-100 (Moon et al., 2023, Table 4).

dataset: {name: cifar100}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
scenario: {name: si_blurry, tasks: 5, disjoint_ratio: 0.5, blurry_ratio: 0.1}
train: {batch_size: 32, updates: 3, eval_every: 1000, normalize: dataset}
seeds: [1, 2, 3, 4, 5]

tables:
  scenarios:
    title: i-Blurry against Si-Blurry (Table 4)
    rows:
      CLIB: {learner: clib, train.buffer: 2000, train.lr: 3e-4, train.cutmix: 0}
      DualPrompt: {learner: dualprompt}
      MVP-R: {learner: mvp, train.buffer: 2000}
      MVP-R as released: {learner: {name: mvp, gsf_form: released, contrastive_form: released}, train.buffer: 2000}
    columns:
      i-Blurry: {scenario: i_blurry}
      Si-Blurry: {scenario: si_blurry}
    metrics: [a_last]
    extremes: true
    published:                                      # the published best and worst seeds:
      CLIB: [72.12±0.38, 72.09±0.49]                # 72.56, 71.86; 72.91, 71.78
      DualPrompt: [64.90±1.96, 56.82±3.49]          # 67.51, 62.57; 61.68, 53.68
      MVP-R as released: [84.44±0.43, 84.42±0.44]   # 84.69, 83.68; 84.89, 83.80

profiles:
  demo:
    dataset: {name: digits}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 16}
    train: {batch_size: 8, updates: 1, eval_every: 200, normalize: backbone}
    tables:
      scenarios:
        rows:
          CLIB: {train.buffer: 500, train.lr: null, train.cutmix: null}
          DualPrompt: {train.logit_mask: batch}
          MVP-R: {train.buffer: 500}
          MVP-R as released: null
    seeds: [1, 2, 3]
  cpu:
    dataset: {name: cifar100, classes: 20, train_per_class: 50, test_per_class: 15}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 96}
    train: {batch_size: 8, updates: 1, eval_every: 250, augment: none, normalize: backbone}
    tables:
      scenarios:
        rows:
          CLIB: {train.buffer: 200, train.lr: null, train.cutmix: null}
          DualPrompt: {train.logit_mask: batch, train.lr: 0.015}
          MVP-R: {train.buffer: 200, train.lr: 0.015}
          MVP-R as released: null
    seeds: [1, 2, 3]
