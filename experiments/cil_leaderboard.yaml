# yaml-language-server: $schema=schema.json
name: cil_leaderboard
description: Every task-aware learner with a pretrained ViT on class-incremental CIFAR-100.

dataset: {name: cifar100}
backbone: {name: timm/vit_base_patch16_224.augreg_in21k, image_size: 224}
scenario: {name: cil, tasks: 10, class_order: 1993}
train: {test_view: crop, normalize: none}
seeds: [1, 2, 3]

# Each learner trains with its authors' schedule and normalisation.
# A published figure stands only where the weights and the split are theirs.
tables:
  ten_tasks:
    title: Ten tasks of ten classes
    rows:
      SimpleCIL: {learner: simplecil}
      Linear probe: {learner: linear_probe}
      Fine-tuning: {learner: finetune}
      iCaRL: {learner: {name: icarl, total_exemplars: 2000}}
      L2P: {learner: l2p}
      DualPrompt: {learner: dualprompt}
      CODA-Prompt: {learner: coda_prompt}
      DAP: {learner: dap}
      S-Prompts: {learner: s_prompts, train.normalize: dataset}
      HiDe-Prompt: {learner: hide_prompt, train.normalize: dataset}
      RanPAC's head: {learner: {name: ranpac, lambda_from: latest_task}, train.test_view: whole}
      RanPAC: {learner: {name: ranpac, adapt: true, lambda_from: latest_task}, train.test_view: whole}
      APER: {learner: aper}
      EASE: {learner: ease}
      InfLoRA: {learner: inflora}
      SD-LoRA: {learner: sd_lora}
      SLCA: {learner: slca, train.normalize: dataset}
      Joint training: {learner: joint}
    metrics: [a_avg, a_last, max_forgetting]
    published:
      SimpleCIL: [87.13, 81.28, null]       # from a log in zhoudw-zdw/RevisitingCIL
      RanPAC's head: [null, 89.0, null]     # McDonnell et al. (2023), as are the next and the last
      RanPAC: [null, 92.2, null]
      SLCA: [null, 91.53, null]             # Zhang et al. (2023): the mean over this order and two others
      Joint training: [null, 93.8, null]    # on their own schedule
  twenty_tasks:
    title: Twenty tasks of five classes
    set: {scenario.tasks: 20}
    rows:
      SimpleCIL: {learner: simplecil}
      APER: {learner: aper}
      EASE: {learner: ease}
    metrics: [a_avg, a_last]
    published:                              # the EASE paper's main table (Zhou et al., 2024)
      SimpleCIL: [87.57, 81.26]
      APER: [90.65, 85.15]
      EASE: [91.51, 85.80]
  natural_order:
    title: Ten tasks in the classes' natural order, each method on its authors' weights
    set: {scenario.class_order: natural}
    rows:
      InfLoRA: {learner: inflora, train.test_view: whole}
      HiDe-Prompt: {learner: hide_prompt, train.normalize: dataset, backbone.name: google/vit-base-patch16-224-in21k}
    metrics: [a_avg, a_last]
    published:                              # as others quote the papers
      InfLoRA: [91.70±0.32, 86.51±0.73]
      HiDe-Prompt: [94.03, 92.61]           # its program leaks the task at test time, and ours does not

profiles:
  demo:
    dataset: {name: digits, train_per_class: 50}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 16}
    scenario: {tasks: 2}
    learner: &small
      prompt_length: 5
      projection_size: 1000
      bottleneck: 16
      epochs: 3
      centres: 3
      contrast_weight: 0.001
      predictor_epochs: 5
      predictor_lr: 0.001
      predictor_align_lr: 0.005
    train: {batch_size: 8, epochs: 2, normalize: backbone, test_view: auto}
    tables:
      ten_tasks:
        title: Two tasks of five classes
        rows: &rates
          Fine-tuning: {train.lr: 3e-4}
          iCaRL: {train.lr: 3e-4, learner.total_exemplars: 200}
          L2P: {train.lr: 0.01}
          DualPrompt: {train.lr: 0.005}
          DAP: {train.lr: 3e-3}
          S-Prompts: {train.normalize: null}
          HiDe-Prompt: {train.lr: 0.03, train.normalize: null}
          RanPAC's head: {train.test_view: null}
          RanPAC: {train.test_view: null}
          InfLoRA: {train.lr: 1e-3}
          SD-LoRA: {train.lr: 1e-3}
          SLCA: {train.lr: 2e-3, train.normalize: null}
          Joint training: {train.lr: 3e-3, learner.backbone_rate: 0.03}
      twenty_tasks: null
      natural_order: null
    seeds: [1]
  cpu:
    dataset: {classes: 20, train_per_class: 50, test_per_class: 15}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 96}
    scenario: {tasks: 5}
    learner: *small
    train: {batch_size: 8, epochs: 1, augment: none, normalize: backbone, test_view: auto}
    tables:
      ten_tasks: {title: Five tasks of four classes, rows: *rates}
      twenty_tasks: null
      natural_order: null
