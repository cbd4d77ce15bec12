# A grid whose learning curves `python -m benchmarks.curves` records. The search's defaults were chosen on it.
name: linear_probe
dataset: {name: cifar100, classes: 20, train_per_class: 75, test_per_class: 1}
backbone: {name: facebook/dinov2-small, image_size: 112}
scenario: {name: si_blurry, tasks: 5}
learner: {name: linear_probe}
train: {batch_size: 20, updates: 1, eval_every: 100, augment: none, cutmix: 0, precision: fp32}
seeds: [101, 102, 103]
search:
  space:
    train.lr: [0.0003, 0.001, 0.003, 0.01, 0.03, 0.1]
    train.logit_mask: [seen, batch]
    learner.head: [linear, cosine]
    train.optimizer: [adam, sgd]
    train.weight_decay: [0.0001, 0.003, 0.1]
  across: {scenario.blurry_ratio: [0.1, 0.3, 0.5]}
  objective: a_auc
  validation: 0.333
profiles:
  cheap:
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 64}
