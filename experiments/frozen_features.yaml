# yaml-language-server: $schema=schema.json
# Learners that train only a head, at full scale. With bf16 units, each view's features take 2 core-hours, once.
name: frozen_features
description: Published rows of SimpleCIL and RanPAC on CIFAR-100, and the same features on Si-Blurry and TICL.

dataset: {name: cifar100}
backbone: {name: timm/vit_base_patch16_224.augreg_in21k, image_size: 224}
scenario: {name: cil, tasks: 10}
train: {augment: none, test_view: crop, normalize: none}
seeds: [1, 2, 3, 4, 5]

tables:
  simplecil:
    title: SimpleCIL
    rows: {SimpleCIL: {learner: simplecil}}
    columns: {scenario.tasks: [20, 10]}
    metrics: [a_avg, a_last]
    published:    # the EASE paper's main table (Zhou et al., 2024); a log in zhoudw-zdw/RevisitingCIL
      SimpleCIL: [87.57, 81.26, 87.13, 81.28]
  ranpac:
    title: RanPAC's head
    set: {train.test_view: whole}
    rows:
      Class means: {learner: simplecil}
      Ridge: {learner: {name: ranpac, algebra: fp32, lambda_from: latest_task, projection_size: 0}}
      RanPAC's head: {learner: {name: ranpac, algebra: fp32, lambda_from: latest_task}}
    metrics: [a_last]
    published:    # McDonnell et al. (2023), Table 1
      Class means: [83.4]
      Ridge: [87.0]
      RanPAC's head: [89.0]
  si_blurry:
    title: Si-Blurry
    set: {scenario: {name: si_blurry, tasks: 5, disjoint_ratio: 0.5, blurry_ratio: 0.1}, train.test_view: whole}
    rows:
      Linear probe: {learner: {name: linear_probe, head: cosine}, train: {logit_mask: batch, cutmix: 0}}
      SimpleCIL: {learner: simplecil}
      # The best λ of 1e3 to 1e8 on seed 101's validation images. `auto` chooses at each evaluation, which is slow.
      RanPAC's head: {learner: {name: ranpac, algebra: fp32, lambda: 1e5}, train.eval_parts: 8}
  ticl:
    title: TICL
    set: {scenario: {name: ticl, tasks: 10, rho: 0.002, order: shuffled}, train.test_view: whole}
    rows:
      Linear probe: {learner: linear_probe}
      SimpleCIL: {learner: simplecil}
      RanPAC's head: {learner: {name: ranpac, algebra: fp32}}
      RanPAC's head as released: {learner: {name: ranpac, algebra: fp32, lambda_from: latest_task}}

profiles:
  demo:
    dataset: {name: digits}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 16}
    train: {batch_size: 8, eval_every: 200}
    tables: &small
      simplecil: null
      ranpac: {set: {scenario.tasks: 5}, rows: {RanPAC's head: {learner.projection_size: 1000}}}
      si_blurry: {rows: {RanPAC's head: {learner: {projection_size: 1000, lambda: auto}, train.eval_parts: null}}}
      ticl:
        set: {scenario: {tasks: 5, rho: 0.1}}
        rows: {RanPAC's head: &narrow {learner.projection_size: 1000}, RanPAC's head as released: *narrow}
    seeds: [1, 2, 3]
  cpu:
    dataset: {classes: 20, train_per_class: 50, test_per_class: 15}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 96}
    train: {batch_size: 8, eval_every: 250}
    tables: *small
    seeds: [1, 2, 3]
