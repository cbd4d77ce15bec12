# yaml-language-server: $schema=schema.json
name: mvp_blurry_ratio
description: MVP and DualPrompt on Si-Blurry CIFAR-100 by blurry sample ratio (Moon et al., 2023, Table 6).

dataset: {name: cifar100}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
scenario: {name: si_blurry, tasks: 5, disjoint_ratio: 0.5, blurry_ratio: 0.1}
train: {batch_size: 32, updates: 3, eval_every: 1000, normalize: dataset}
seeds: [1, 2, 3, 4, 5]

tables:
  blurry_ratio:
    title: Blurry sample ratio (Table 6)
    rows:
      DualPrompt: {learner: dualprompt}
      MVP: {learner: mvp}
      MVP as released: {learner: {name: mvp, gsf_form: released, contrastive_form: released}}
    columns: {scenario.blurry_ratio: [0.1, 0.3, 0.5]}
    published:
      DualPrompt: [67.07±4.16, 56.82±3.49, 70.58±2.05, 59.47±7.38, 68.08±5.56, 49.93±2.82]
      MVP as released: [68.10±4.91, 62.59±2.38, 71.10±2.10, 63.02±6.68, 70.58±2.05, 59.47±7.38]

profiles:
  demo:
    dataset: {name: digits}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 16}
    train: {buffer: 500, batch_size: 8, updates: 1, eval_every: 200, normalize: backbone}
    tables: {blurry_ratio: {rows: {MVP as released: null}}}
    seeds: [1, 2, 3]
  cpu:
    dataset: {name: cifar100, classes: 20, train_per_class: 50, test_per_class: 15}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 96}
    train: {lr: 0.015, buffer: 200, batch_size: 8, updates: 1, eval_every: 250, augment: none, normalize: backbone}
    tables: {blurry_ratio: {rows: {MVP as released: null}}}
    seeds: [1, 2, 3]
