# yaml-language-server: $schema=schema.json
name: mvp_disjoint_ratio
description: MVP and DualPrompt on Si-Blurry CIFAR-100 by disjoint class ratio (Moon et al., 2023, Table 5).

dataset: {name: cifar100}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
scenario: {name: si_blurry, tasks: 5, disjoint_ratio: 0.5, blurry_ratio: 0.1}
train: {batch_size: 32, updates: 3, eval_every: 1000, normalize: dataset}
seeds: [1, 2, 3, 4, 5]

tables:
  disjoint_ratio:
    title: Disjoint class ratio (Table 5)
    rows:
      DualPrompt: {learner: dualprompt}
      MVP: {learner: mvp}
      MVP as released: {learner: {name: mvp, gsf_form: released, contrastive_form: released}}
    columns: {scenario.disjoint_ratio: [0, 0.5, 1]}
    published:
      DualPrompt: [68.85±2.77, 72.31±9.19, 67.07±4.16, 56.82±3.49, 71.45±1.67, 48.68±3.47]
      MVP as released: [67.86±2.62, 73.83±8.34, 68.10±4.91, 62.59±2.38, 73.35±2.63, 53.40±5.49]

profiles:
  demo:
    dataset: {name: digits}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 16}
    train: {buffer: 500, batch_size: 8, updates: 1, eval_every: 200, normalize: backbone}
    tables: {disjoint_ratio: {rows: {MVP as released: null}}}
    seeds: [1, 2, 3]
  cpu:
    dataset: {name: cifar100, classes: 20, train_per_class: 50, test_per_class: 15}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 96}
    train: {lr: 0.015, buffer: 200, batch_size: 8, updates: 1, eval_every: 250, augment: none, normalize: backbone}
    tables: {disjoint_ratio: {rows: {MVP as released: null}}}
    seeds: [1, 2, 3]
