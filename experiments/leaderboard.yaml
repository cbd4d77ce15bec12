# yaml-language-server: $schema=schema.json
name: leaderboard
description: Every online learner on Si-Blurry CIFAR-100, with the batch logit mask and a cosine head.

dataset: {name: cifar100}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
scenario: {name: si_blurry, tasks: 5, disjoint_ratio: 0.5, blurry_ratio: 0.1}
train: {lr: 5e-3, batch_size: 32, updates: 3, eval_every: 1000, logit_mask: batch, cutmix: 0}
seeds: [1, 2, 3, 4, 5]

# At full scale no rate is tuned. The learners that change the backbone get one that suits a pretrained ViT.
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
      MISA without its prompts: {learner: {name: misa, head: cosine}}
      FlyPrompt: {learner: {name: flyprompt, head: cosine}}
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
      Online-LoRA: {learner: {name: online_lora, head: cosine, masked: true}, train.lr: 2e-4}
      Joint training: {learner: {name: joint, head: cosine}, train.lr: 0.01}
    metrics: [a_auc, a_last, forgetting]

profiles:
  demo:
    dataset: {name: digits}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 16}
    learner: {projection_size: 1000, memory_epochs: 4, hard_batches: 1, plateau_mean: 3, plateau_variance: 0.1}
    train: {batch_size: 8, updates: 1, eval_every: 200}
    tables:
      no_memory:
        set: {train.lr: 0.02}
        rows: {Fine-tuning: {train.lr: 3e-4}, CODA-Prompt: {train.lr: 5e-3}}
      memory:
        set: {train.lr: 0.02, train.buffer: 500}
        rows:
          EWC++: {train.lr: 3e-4}
          Online-LoRA: {train.lr: 2e-3}
          Joint training: &joint {train.lr: 3e-3, learner: {epochs: 3, backbone_rate: 0.03}}
    seeds: [1, 2, 3]
  cpu:
    dataset: {name: cifar100, classes: 20, train_per_class: 50, test_per_class: 15}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 96}
    learner: {projection_size: 1000, memory_epochs: 4, hard_batches: 1, plateau_mean: 3, plateau_variance: 0.1}
    train: {batch_size: 8, updates: 1, eval_every: 250, augment: none, normalize: backbone}
    tables:
      no_memory:
        set: {train.lr: 0.02}
        rows: {Fine-tuning: {train.lr: 1e-4}, CODA-Prompt: {train.lr: 5e-3}}
      memory:
        set: {train.lr: 0.02, train.buffer: 200}
        rows: {EWC++: {train.lr: 1e-4}, Online-LoRA: {train.lr: 2e-3}, Joint training: *joint}
    seeds: [1, 2, 3]
