# yaml-language-server: $schema=schema.json
name: mvp_alpha
description: MVP's α on Si-Blurry ImageNet-R (Moon et al., 2023, Table 9).

dataset: {name: imagenet_r, split: si_blurry}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
scenario: {name: si_blurry, tasks: 5, disjoint_ratio: 0.5, blurry_ratio: 0.1}
learner: {name: mvp}
train: {batch_size: 32, updates: 3, eval_every: 1000, normalize: dataset}
seeds: [1, 2, 3, 4, 5]

tables:
  alpha:
    title: α, as released (Table 9)
    set: {learner: {gsf_form: released, contrastive_form: released}}
    rows:
      DualPrompt: {learner: dualprompt}   # the paper's baseline
      Baseline: {learner: {mask: false, contrastive: false, gsf: false, afs: false}}
    grid: {learner.alpha: [0.1, 0.3, 0.5, 0.7]}
    columns: {train.buffer: [0, 2000]}
    published:
      DualPrompt: [40.11±1.27, 29.24±4.63, 49.00±2.06, 37.96±0.34]
      alpha=0.1: [40.38±1.67, 31.63±3.39, 52.13±0.14, 50.50±3.11]
      alpha=0.3: [40.52±1.59, 31.81±3.66, 52.14±0.28, 50.51±2.76]
      alpha=0.5: [40.60±1.21, 31.96±3.07, 52.47±1.45, 50.54±2.08]
      alpha=0.7: [40.53±1.01, 31.56±2.05, 52.28±2.34, 50.43±1.53]

profiles:
  demo:
    dataset: {name: digits}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 16}
    train: {batch_size: 8, updates: 1, eval_every: 200, normalize: backbone}
    tables: {alpha: {title: α, set: null, rows: {DualPrompt: null}, columns: {train.buffer: [500]}}}
    seeds: [1, 2, 3]
  cpu:
    dataset: {name: cifar100, classes: 20, train_per_class: 50, test_per_class: 15}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 96}
    train: {lr: 0.015, batch_size: 8, updates: 1, eval_every: 250, augment: none, normalize: backbone}
    tables: {alpha: {title: α, set: null, rows: {DualPrompt: null}, columns: {train.buffer: [200]}}}
    seeds: [1, 2, 3]
