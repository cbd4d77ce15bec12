# yaml-language-server: $schema=schema.json
name: fair_leaderboard
description: The online learners with no memory on Si-Blurry CIFAR-100, each tuned at an equal budget.

dataset: {name: cifar100}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
scenario: {name: si_blurry, tasks: 5, disjoint_ratio: 0.5, blurry_ratio: 0.1}
train: {cutmix: 0}
seeds: [1]

# Each row starts from its learner's own defaults, and searches the space that the learner declares.
tables:
  no_memory:
    title: Without a memory, tuned
    rows:
      Linear probe: {learner: linear_probe}
      Fine-tuning: {learner: finetune}
      LwF: {learner: lwf}
      L2P: {learner: l2p}
      DualPrompt: {learner: dualprompt}
      CODA-Prompt: {learner: coda_prompt}
      MVP: {learner: mvp}
      SinglePrompt: {learner: singleprompt}
      FlyPrompt: {learner: flyprompt}
      SimpleCIL: {learner: simplecil}
      RanPAC: {learner: ranpac}
    metrics: [a_auc, a_last]
    tune: {trials: 32}

profiles:
  demo:
    dataset: {name: digits, train_per_class: 40}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 16}
    learner: {projection_size: 1000}
    train: {batch_size: 8, updates: 1, eval_every: 40}
    tables:
      no_memory:
        rows: {Fine-tuning: null, LwF: null, DualPrompt: null, CODA-Prompt: null, FlyPrompt: null}
        tune: {trials: 8, validation: 0.2, final_seeds: 3}
  cpu:
    dataset: {name: cifar100, classes: 20, train_per_class: 50, test_per_class: 15}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 96}
    learner: {projection_size: 1000}
    train: {batch_size: 8, updates: 1, eval_every: 100, augment: none, normalize: backbone}
    tables:
      no_memory: {tune: {trials: 12, validation: 0.2, final_seeds: 3}}
