# yaml-language-server: $schema=schema.json
# The defaults are SinglePrompt as published: a_auc 85.58 and a_last 87.53 on this stream, with no memory.
name: record_search
description: A search for the best Si-Blurry score on CIFAR-100 with no memory, over four learners and their settings.

dataset: {name: cifar100}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
scenario: {name: si_blurry, tasks: 5, disjoint_ratio: 0.5, blurry_ratio: 0.1}
learner: {name: singleprompt}
train: {logit_mask: batch}
seeds: [1, 2, 3]

search:
  space:
    learner.name:
      singleprompt:
        learner.prefix_rows: [5, 10, 20, 40]
      coda_prompt:
        learner.prefix_rows: [4, 8, 16]
        learner.components: [10, 30, 100]
      mvp:
        learner.pool_size: [1, 2, 5, 10]
        learner.top_k: {low: 1, high: 3, at_most: learner.pool_size}
        learner.contrastive: [true, false]
        learner.mask: [true, false]
      ranpac: {}
    learner.head: [cosine, linear]
    train.lr: {low: 5e-4, high: 3e-2, log: true}
    train.updates: [1, 3, 5]
    train.augment: [autoaugment, crop_flip, none]
  objective: a_auc
  trials: 256

profiles:
  demo:
    dataset: {name: digits, train_per_class: 60}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 16}
    learner: {projection_size: 1000}
    train: {batch_size: 8, eval_every: 60}
    search:
      space: &short {train.updates: [1, 3], train.augment: null}
      trials: 16
      validation: 0.2
      finalists: 1
      final_seeds: 3
    seeds: [1]
  cpu:
    dataset: {name: cifar100, classes: 20, train_per_class: 50, test_per_class: 15}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 96}
    learner: {projection_size: 1000}
    train: {batch_size: 8, eval_every: 100, augment: none, normalize: backbone}
    search: {space: *short, trials: 32, validation: 0.2, finalists: 1}
    seeds: [1]
