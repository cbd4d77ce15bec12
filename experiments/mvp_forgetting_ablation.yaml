# yaml-language-server: $schema=schema.json
name: mvp_forgetting_ablation
description: Forgetting with MVP's components on Si-Blurry ImageNet-R (Moon et al., 2023, Table 10).

dataset: {name: imagenet_r, split: si_blurry}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
scenario: {name: si_blurry, tasks: 5, disjoint_ratio: 0.5, blurry_ratio: 0.1}
learner: {name: mvp}
train: {batch_size: 32, updates: 3, eval_every: 1000, normalize: dataset}
seeds: [1, 2, 3, 4, 5]

tables:
  components:
    title: Components and forgetting, as released (Table 10)
    set: {learner: {gsf_form: released, contrastive_form: released}}
    rows:
      DualPrompt: {learner: dualprompt}   # the paper's baseline
      Baseline: {learner: {mask: false, contrastive: false, gsf: false, afs: false}}
      GSF + AFS: {learner: {mask: false, contrastive: false}}
      Mask + Cont: {learner: {gsf: false, afs: false}}
      MVP: {}
    metrics: [forgetting]
    published:
      DualPrompt: [46.61±5.30]
      GSF + AFS: [45.35±4.40]
      Mask + Cont: [39.98±4.02]
      MVP: [39.68±3.98]

profiles:
  demo:
    dataset: {name: digits}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 16}
    train: {buffer: 500, batch_size: 8, updates: 1, eval_every: 200, normalize: backbone}
    tables: &defaults {components: {title: Components and forgetting, set: null, rows: {DualPrompt: null}}}
    seeds: [1, 2, 3]
  cpu:
    dataset: {name: cifar100, classes: 20, train_per_class: 50, test_per_class: 15}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 96}
    train: {lr: 0.015, buffer: 200, batch_size: 8, updates: 1, eval_every: 250, augment: none, normalize: backbone}
    tables: *defaults
    seeds: [1, 2, 3]
