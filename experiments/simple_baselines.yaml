# yaml-language-server: $schema=schema.json
# Nothing is augmented and both tables have MVP's pixels, so one set of frozen features serves every run.
name: simple_baselines
description: A linear probe and class means on the weights and streams of the MVP and DAP papers.

dataset: {name: cifar100}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
train: {augment: none, normalize: dataset}
seeds: [1, 2, 3, 4, 5]

tables:
  si_blurry:
    title: Si-Blurry, where MVP's published A_AUC and A_last are 68.10 and 62.59
    set:
      scenario: {name: si_blurry, tasks: 5, disjoint_ratio: 0.5, blurry_ratio: 0.1}
      train: {cutmix: 0}
    rows:
      Unaugmented probe: {learner: linear_probe, train.lr: 3e-4}
      Unaugmented probe, 96 updates: {learner: linear_probe, train.lr: 3e-4, train.updates: 96}   # as in the program
      Class means: {learner: simplecil}
    published:   # the paper's probe, which was augmented
      Unaugmented probe, 96 updates: [49.69±6.09, 23.07±7.33]
  ticl:
    title: TICL with MVP's pixels, where DAP's published A_N and A_L are 79.09 and 61.49, 56.30 and 55.47, and 61.43 and 56.12
    set:
      scenario: {name: ticl, tasks: 10, rho: 0.002}
    rows:
      Class means: {learner: simplecil}
    columns:
      Descending: {scenario.order: descending}
      Ascending: {scenario.order: ascending}
      Shuffled: {scenario.order: [7, 3, 2, 8, 5, 6, 9, 4, 0, 1]}   # by the default seed of DAP's program

profiles:
  demo:
    dataset: {name: digits}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 16}
    train: {batch_size: 8, eval_every: 200, normalize: backbone}
    tables: &small
      si_blurry: {title: Si-Blurry}
      ticl: {title: TICL, set: {scenario: {tasks: 5, rho: 0.1}}, columns: {Shuffled: {scenario.order: shuffled}}}
    seeds: [1, 2, 3]
  cpu:
    dataset: {classes: 20, train_per_class: 50, test_per_class: 15}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 96}
    train: {batch_size: 8, eval_every: 250, normalize: backbone}
    tables: *small
    seeds: [1, 2, 3]
