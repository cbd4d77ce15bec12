# yaml-language-server: $schema=../experiments/schema.json
name: precision
description: What bf16 does to MVP's accuracy, over paired seeds on a CIFAR-100 subset.

dataset: {name: cifar100, classes: 20, train_per_class: 40, test_per_class: 20}
backbone: {name: facebook/dinov2-small, image_size: 56}
learner: mvp
train: {batch_size: 16, updates: 1, eval_every: 200, buffer: 0, logit_mask: batch, augment: none, normalize: backbone}
seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]

tables:
  precision:
    rows:
      fp32: {train.precision: fp32}
      bf16: {train.precision: bf16}
    metrics: [a_auc, a_last]
