# yaml-language-server: $schema=../experiments/schema.json
name: pixels
description: What the two papers' preprocessing does to class means on DAP's streams, scored on a fifth of the test set.

dataset: {name: cifar100, test_per_class: 20}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
scenario: {name: ticl, tasks: 10, rho: 0.002}
learner: simplecil
train: {augment: none}
seeds: [1]

tables:
  pixels:
    rows:
      MVP's pixels: {train.normalize: dataset}
      DAP's pixels: {train.normalize: none, train.test_view: crop}
    columns:
      Descending: {scenario.order: descending}
      Ascending: {scenario.order: ascending}
      Shuffled: {scenario.order: [7, 3, 2, 8, 5, 6, 9, 4, 0, 1]}
    delta: false
