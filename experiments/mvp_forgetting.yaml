# yaml-language-server: $schema=schema.json
name: mvp_forgetting
description: Forgetting of MVP and eight methods on Si-Blurry CIFAR-100 (Moon et al., 2023, Table 11).

dataset: {name: cifar100}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
scenario: {name: si_blurry, tasks: 5, disjoint_ratio: 0.5, blurry_ratio: 0.1}
train: {batch_size: 32, updates: 3, eval_every: 1000, normalize: dataset}
seeds: [1, 2, 3, 4, 5]

# The baselines have the rates of the authors' scripts, and L2P's keys stay still, as in their program.
tables:
  no_memory:
    title: Without a memory (Table 11)
    rows:
      Fine-tuning: {learner: finetune, train.lr: 3e-4}
      LwF: {learner: lwf}
      L2P: {learner: {name: l2p, key_weight: 0}, train.lr: 0.03}
      DualPrompt: {learner: dualprompt}
      MVP: {learner: mvp}
      MVP as released: &released {learner: {name: mvp, gsf_form: released, contrastive_form: released}}
    metrics: [a_last, forgetting]
    published:
      Fine-tuning: [10.42±4.92, 45.11±5.98]
      LwF: [36.53±10.96, 56.43±12.91]
      L2P: [41.63±12.73, 55.46±13.15]
      DualPrompt: [56.82±3.49, 40.35±1.25]
      MVP as released: [62.59±2.38, 34.63±2.46]
  memory_500:
    title: With a memory of 500 (Table 11)
    set: {train.buffer: 500}
    rows: &with_memory
      ER: {learner: er, train.lr: 3e-4, train.cutmix: 0}
      EWC++: {learner: ewc_pp}
      Rainbow Memory: {learner: rainbow_memory, train.lr: 0.05}
      CLIB: {learner: clib, train.lr: 3e-4, train.cutmix: 0}
      MVP-R: {learner: mvp}
      MVP-R as released: *released
    metrics: [a_last, forgetting]
    published:
      ER: [60.68±1.15, 28.85±3.51]
      EWC++: [25.62±3.35, 47.16±9.72]
      Rainbow Memory: [23.94±0.61, 24.28±2.90]
      CLIB: [67.16±0.72, 15.45±0.94]
      MVP-R as released: [79.32±1.28, 14.57±1.60]
  memory_2000:
    title: With a memory of 2,000 (Table 11)
    set: {train.buffer: 2000}
    rows: *with_memory
    metrics: [a_last, forgetting]
    published:
      ER: [71.81±0.69, 15.45±0.94]
      EWC++: [46.93±1.44, 28.75±7.58]
      Rainbow Memory: [65.51±0.55, 9.50±1.49]
      CLIB: [72.09±0.49, 8.07±0.98]
      MVP-R as released: [84.42±0.44, 8.79±1.49]

profiles:
  demo:
    dataset: {name: digits}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 16}
    learner: {memory_epochs: 4}
    train: {batch_size: 8, updates: 1, eval_every: 200, normalize: backbone}
    tables:
      no_memory:
        set: {train.logit_mask: batch}
        rows:
          L2P: &l2p {learner: {key_weight: null}, train.lr: null}
          MVP as released: null
      memory_500:
        title: With a memory of 500
        set: {train.buffer: 500}
        rows:
          ER: &defaults {train.lr: null, train.cutmix: null}
          Rainbow Memory: {train.lr: null}
          CLIB: *defaults
          MVP-R as released: null
      memory_2000: null
    seeds: [1, 2, 3]
  cpu:
    dataset: {name: cifar100, classes: 20, train_per_class: 50, test_per_class: 15}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 96}
    learner: {memory_epochs: 4}
    train: {cutmix: 0, batch_size: 8, updates: 1, eval_every: 250, augment: none, normalize: backbone}
    tables:
      no_memory:
        set: {train.logit_mask: batch, train.lr: 0.015}
        rows:
          Fine-tuning: {train.lr: 1e-4}
          LwF: {train.lr: 5e-3}
          L2P: *l2p
          MVP as released: null
      memory_500:
        title: With a memory of 200
        set: {train.buffer: 200}
        rows:
          ER: *defaults
          EWC++: {train.lr: 1e-4}
          Rainbow Memory: {train.lr: null}
          CLIB: *defaults
          MVP-R: {train.lr: 0.015}
          MVP-R as released: null
      memory_2000: null
    seeds: [1, 2, 3]
