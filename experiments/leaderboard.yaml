# yaml-language-server: $schema=schema.json
name: leaderboard
description: Every online learner on Si-Blurry CIFAR-100, with the batch logit mask and a cosine head.

dataset: {name: cifar100}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
scenario: {name: si_blurry, tasks: 5, disjoint_ratio: 0.5, blurry_ratio: 0.1}
train: {lr: 5e-3, batch_size: 32, updates: 3, eval_every: 1000, logit_mask: batch, cutmix: 0}
seeds: [1, 2, 3, 4, 5]

# No rate is tuned. The two learners that train the backbone get one that suits a pretrained ViT.
tables:
  no_memory:
    title: Without a memory
    set: {train.buffer: 0}
    rows:
      Linear probe: {learner: {name: linear_probe, head: cosine}}
      Fine-tuning: {learner: {name: finetune, head: cosine}, train.lr: 3e-5}
      LwF: {learner: {name: lwf, head: cosine}}
      L2P: {learner: {name: l2p, head: cosine}}
      DualPrompt: {learner: {name: dualprompt, head: cosine}}
      CODA-Prompt: {learner: {name: coda_prompt, head: cosine}}
      MVP: {learner: {name: mvp, head: cosine}}
      SinglePrompt: {learner: {name: singleprompt, head: cosine}}
      SimpleCIL: {learner: simplecil}
      RanPAC: {learner: ranpac}
    metrics: [a_auc, a_last, forgetting]
  memory:
    title: With a memory
    set: {train.buffer: 2000}
    rows:
      ER: {learner: {name: er, head: cosine}}
      EWC++: {learner: {name: ewc_pp, head: cosine}, train.lr: 3e-5}
      Rainbow Memory: {learner: {name: rainbow_memory, head: cosine}}
      CLIB: {learner: {name: clib, head: cosine}}
      MVP-R: {learner: {name: mvp, head: cosine}}
    metrics: [a_auc, a_last, forgetting]

profiles:
  demo:
    dataset: {name: digits, train_per_class: 8, test_per_class: 3}
    backbone: {name: facebook/dinov2-small, image_size: 28}
    learner: {projection_size: 500, memory_epochs: 2}
    train: {updates: 2, batch_size: 16, eval_every: 40}
    tables: {memory: {set: {train.buffer: 20}}}
    seeds: [1]
  cpu:
    dataset: {classes: 20, train_per_class: 20, test_per_class: 10}
    backbone: {name: facebook/dinov2-small, image_size: 56}
    learner: {projection_size: 1000, memory_epochs: 4}
    train: {updates: 2, batch_size: 16, eval_every: 100, augment: none, normalize: backbone}
    tables: {memory: {set: {train.buffer: 100}}}
    seeds: [1, 2, 3]
