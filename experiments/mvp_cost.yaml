# yaml-language-server: $schema=schema.json
name: mvp_cost
description: The operations and the time of a training step, with a memory (Moon et al., 2023, Table 13).

dataset: {name: cifar100}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
scenario: {name: si_blurry, tasks: 5, disjoint_ratio: 0.5, blurry_ratio: 0.1}
train: {batch_size: 32, updates: 3, eval_every: 1000, measure_cost: true, normalize: dataset}
seeds: [1, 2, 3, 4, 5]

tables:
  cost:
    title: Cost of a step (Table 13)
    set: {train.buffer: 2000}
    rows:
      CLIB: {learner: clib, train.lr: 3e-4, train.cutmix: 0}
      DualPrompt: {learner: dualprompt}
      MVP-R: {learner: mvp}
      MVP-R as released: {learner: {name: mvp, gsf_form: released, contrastive_form: released}}
    metrics: [step_gflop, step_ms]
    published:   # the paper's TFLOPs and seconds, times 1,000
      CLIB: [69600, 11590]
      DualPrompt: [4370, 906]
      MVP-R as released: [4190, 882]

profiles:
  demo:
    dataset: {name: digits}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 16}
    train: {batch_size: 8, updates: 1, eval_every: 200, normalize: backbone}
    tables:
      cost:
        set: {train.buffer: 500}
        rows: &defaults {CLIB: {train.lr: null, train.cutmix: null}, MVP-R as released: null}
    seeds: [1, 2, 3]
  cpu:
    dataset: {name: cifar100, classes: 20, train_per_class: 50, test_per_class: 15}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 96}
    train: {batch_size: 8, updates: 1, eval_every: 250, augment: none, normalize: backbone}
    tables: {cost: {set: {train.buffer: 200}, rows: *defaults}}
    seeds: [1, 2, 3]
