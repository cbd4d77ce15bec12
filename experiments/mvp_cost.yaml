# yaml-language-server: $schema=schema.json
name: mvp_cost
description: The operations and the time of a training step, with a memory (Moon et al., 2023, Table 13).

dataset: {name: cifar100}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
scenario: {name: si_blurry, tasks: 5, disjoint_ratio: 0.5, blurry_ratio: 0.1}
train: {batch_size: 32, updates: 3, eval_every: 1000, measure_cost: true}
seeds: [1, 2, 3, 4, 5]

tables:
  cost:
    title: Cost of a step (Table 13)
    set: {train.buffer: 2000}
    rows:
      CLIB: {learner: clib}
      DualPrompt: {learner: dualprompt}
      MVP-R: {learner: mvp}
    metrics: [step_gflop, step_ms]
    published:   # the paper's TFLOPs and seconds, times 1,000
      CLIB: [69600, 11590]
      DualPrompt: [4370, 906]
      MVP-R: [4190, 882]

profiles:
  demo:
    dataset: {name: digits, train_per_class: 8, test_per_class: 3}
    backbone: {name: facebook/dinov2-small, image_size: 28}
    train: {updates: 2, batch_size: 8, eval_every: 40}
    tables: {cost: {set: {train.buffer: 20}}}
    seeds: [1]
  cpu:
    dataset: {name: cifar100, classes: 20, train_per_class: 32, test_per_class: 10}
    backbone: {name: facebook/dinov2-small, image_size: 56}
    train: {updates: 2, batch_size: 16, eval_every: 160, augment: none, normalize: backbone}
    tables: {cost: {set: {train.buffer: 100}}}
    seeds: [1, 2, 3]
