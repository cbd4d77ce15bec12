# yaml-language-server: $schema=schema.json
name: mvp_comparison
description: MVP against nine methods on three Si-Blurry data sets (Moon et al., 2023, Table 1).

dataset: {name: cifar100}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
scenario: {name: si_blurry, tasks: 5, disjoint_ratio: 0.5, blurry_ratio: 0.1}
train: {batch_size: 32, updates: 3, eval_every: 1000, normalize: dataset}
seeds: [1, 2, 3, 4, 5]

# The baselines have the rates of the authors' scripts, and L2P's keys stay still, as in their program.
tables:
  no_memory:
    title: Without a memory (Table 1)
    rows:
      Fine-tuning: {learner: finetune, train.lr: 3e-4}
      Linear probe: {learner: linear_probe, train.lr: 3e-4, train.updates: 96}   # with 3 it is far above the paper's
      LwF: {learner: lwf}
      L2P: {learner: {name: l2p, key_weight: 0}, train.lr: 0.03}
      DualPrompt: {learner: dualprompt}
      MVP: {learner: mvp}
      MVP as released: &released {learner: {name: mvp, gsf_form: released, contrastive_form: released}}
    columns: &datasets
      CIFAR-100: {dataset: cifar100}
      Tiny-ImageNet: {dataset: tiny_imagenet}
      ImageNet-R: {dataset: {name: imagenet_r, split: si_blurry}}
    published:
      Fine-tuning: [19.71±3.39, 10.42±4.92, 15.50±0.74, 10.42±4.92, 7.51±3.94, 2.29±0.85]
      Linear probe: [49.69±6.09, 23.07±7.33, 42.15±2.79, 21.97±6.43, 29.24±1.26, 16.87±3.14]
      LwF: [55.51±3.49, 36.53±10.96, 49.00±1.52, 27.47±7.59, 31.61±1.53, 20.62±3.67]
      L2P: [57.08±4.43, 41.63±12.73, 52.09±1.92, 35.05±5.73, 29.65±1.63, 19.55±4.78]
      DualPrompt: [67.07±4.16, 56.82±3.49, 66.09±2.00, 48.72±3.41, 40.11±1.27, 29.24±4.63]
      MVP as released: [68.10±4.91, 62.59±2.38, 68.95±1.33, 52.78±2.08, 40.60±1.21, 31.96±3.07]
  memory_500:
    title: With a memory of 500 (Table 1)
    set: {train.buffer: 500}
    rows: &with_memory
      ER: {learner: er, train.lr: 3e-4, train.cutmix: 0}
      EWC++: {learner: ewc_pp}
      Rainbow Memory: {learner: rainbow_memory, train.lr: 0.05}
      CLIB: {learner: clib, train.lr: 3e-4, train.cutmix: 0}
      MVP-R: {learner: mvp}
      MVP-R as released: *released
    columns: *datasets
    published:
      ER: [65.57±4.77, 60.68±1.15, 59.46±1.81, 40.60±2.71, 40.31±1.33, 28.85±1.43]
      EWC++: [34.54±5.19, 25.62±3.35, 55.05±1.75, 34.88±3.65, 18.62±1.00, 11.36±2.40]
      Rainbow Memory: [40.86±3.32, 23.94±0.61, 31.96±0.80, 7.43±0.27, 18.31±1.09, 4.14±0.18]
      CLIB: [69.68±2.20, 67.16±0.72, 60.11±1.53, 48.97±1.48, 37.18±1.52, 29.51±0.98]
      MVP-R as released: [76.06±4.22, 79.32±1.28, 76.52±0.73, 65.19±0.58, 49.07±1.47, 44.17±1.72]
  memory_2000:
    title: With a memory of 2,000 (Table 1)
    set: {train.buffer: 2000}
    rows: *with_memory
    columns: *datasets
    published:
      ER: [69.86±4.08, 71.81±0.69, 66.75±1.13, 55.07±1.28, 45.74±1.35, 38.13±0.32]
      EWC++: [47.75±5.35, 46.93±1.44, 64.92±1.21, 53.04±1.53, 30.20±1.31, 21.28±1.88]
      Rainbow Memory: [53.27±3.00, 65.51±0.55, 47.26±1.13, 44.55±0.37, 27.88±1.29, 24.25±0.99]
      CLIB: [71.53±2.61, 72.09±0.49, 65.47±0.76, 56.87±0.54, 42.69±1.30, 35.43±0.38]
      MVP-R as released: [78.65±3.59, 84.42±0.44, 80.67±0.75, 74.34±0.32, 52.47±1.45, 50.54±2.08]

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
          Linear probe: {train.lr: null, train.updates: null}
          L2P: &l2p {learner: {key_weight: null}, train.lr: null}
          MVP as released: null
        columns: null
      memory_500:
        title: With a memory of 500
        set: {train.buffer: 500}
        rows:
          ER: &defaults {train.lr: null, train.cutmix: null}
          Rainbow Memory: {train.lr: null}
          CLIB: *defaults
          MVP-R as released: null
        columns: null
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
          Linear probe: {train.lr: 5e-3, train.updates: null}
          LwF: {train.lr: 5e-3}
          L2P: *l2p
          MVP as released: null
        columns: null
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
        columns: null
      memory_2000: null
    seeds: [1, 2, 3]
