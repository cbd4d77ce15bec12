# yaml-language-server: $schema=schema.json
name: mvp_memory
description: Prompt methods with a memory on Si-Blurry Tiny-ImageNet (Moon et al., 2023, Table 12).

dataset: {name: tiny_imagenet}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
scenario: {name: si_blurry, tasks: 5, disjoint_ratio: 0.5, blurry_ratio: 0.1}
train: {batch_size: 32, updates: 3, eval_every: 1000, normalize: dataset}
seeds: [1, 2, 3, 4, 5]

tables:
  memory:
    title: Prompt methods with a memory (Table 12)
    rows:
      L2P: {learner: {name: l2p, key_weight: 0}, train.lr: 0.03}
      DualPrompt: {learner: dualprompt}
      MVP-R: {learner: mvp}
      MVP-R as released: {learner: {name: mvp, gsf_form: released, contrastive_form: released}}
    columns: {train.buffer: [500, 2000]}
    published:
      L2P: [69.91±1.49, 56.58±0.64, 75.24±0.82, 68.73±0.80]
      DualPrompt: [75.07±1.01, 62.12±1.50, 79.76±0.47, 72.09±0.80]
      MVP-R as released: [76.52±0.73, 65.19±0.58, 80.67±0.75, 74.34±0.32]

profiles:
  demo:
    dataset: {name: digits}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 16}
    train: {batch_size: 8, updates: 1, eval_every: 200, normalize: backbone}
    tables:
      memory:
        rows: &defaults {L2P: {learner: {key_weight: null}, train.lr: null}, MVP-R as released: null}
        columns: {train.buffer: [125, 500]}
    seeds: [1, 2, 3]
  cpu:
    dataset: {name: cifar100, classes: 20, train_per_class: 50, test_per_class: 15}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 96}
    train: {lr: 0.015, batch_size: 8, updates: 1, eval_every: 250, augment: none, normalize: backbone}
    tables: {memory: {rows: *defaults, columns: {train.buffer: [50, 200]}}}
    seeds: [1, 2, 3]
