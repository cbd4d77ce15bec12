# A grid whose learning curves `python -m benchmarks.curves` records. The search's defaults were not chosen on it.
name: mvp
dataset: {name: cifar100, classes: 10, train_per_class: 66, test_per_class: 1}
backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 96}
scenario: {name: si_blurry, tasks: 5}
learner: {name: mvp}
train: {batch_size: 8, updates: 1, eval_every: 100, augment: none, precision: fp32}
seeds: [101, 102, 103]
search:
  space:
    train.lr: [0.002, 0.006, 0.02, 0.06]
    train.logit_mask: [seen, batch]
    learner.head: [linear, cosine]
    learner.pool_size: [2, 10]
    learner.alpha: [0.1, 0.9]
  objective: a_auc
  validation: 0.24
profiles:
  cheap:
    backbone: {image_size: 48}
    seeds: [101]
