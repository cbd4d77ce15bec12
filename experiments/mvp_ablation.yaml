# yaml-language-server: $schema=schema.json
# clsweep run experiments/mvp_ablation.yaml                   the paper's scale; needs GPUs
# clsweep run experiments/mvp_ablation.yaml --profile whole   the paper's stream on a small backbone
# clsweep run experiments/mvp_ablation.yaml --profile demo    minutes on a laptop
name: mvp_ablation
description: MVP's components, γ and m on Si-Blurry CIFAR-100 (Moon et al., 2023, Tables 2, 3, 7 and 8).

dataset: {name: cifar100}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
scenario: {name: si_blurry, tasks: 5, disjoint_ratio: 0.5, blurry_ratio: 0.1}
learner: {name: mvp, alpha: 0.5, gamma: 2.0, margin: 0.5, pool_size: 10, top_k: 1}
train: {lr: 5e-3, batch_size: 32, updates: 3, buffer: 0, eval_every: 1000, normalize: dataset}
seeds: [1, 2, 3, 4, 5]

# The published figures came from the authors' program, two of whose losses differ from the paper's equations.
tables:
  components:
    title: Components, as released (Tables 2 and 3)
    set: &released {learner: {gsf_form: released, contrastive_form: released}}
    rows:
      DualPrompt: {learner: dualprompt}   # the paper's baseline
      Baseline: {learner: {mask: false, contrastive: false, gsf: false, afs: false}}
      Mask: {learner: {contrastive: false, gsf: false, afs: false}}
      Cont: {learner: {mask: false, gsf: false, afs: false}}
      Mask + Cont: {learner: {gsf: false, afs: false}}
      GSF: {learner: {mask: false, contrastive: false, afs: false}}
      AFS: {learner: {mask: false, contrastive: false, gsf: false}}
      GSF + AFS: {learner: {mask: false, contrastive: false}}
      MVP as released: {}
      MVP: {learner: {gsf_form: paper, contrastive_form: paper}}
    columns: {train.buffer: [0, 2000]}
    metrics: [a_auc, a_last]
    published:
      DualPrompt: [67.07±4.16, 56.82±3.49, 75.26±5.02, 80.72±0.83]
      Mask: [67.64±3.81, 58.52±3.28, 77.83±0.35, 84.26±0.04]
      Cont: [66.37±4.59, 58.63±1.18, 76.67±1.98, 83.32±0.40]
      Mask + Cont: [68.08±6.46, 60.20±3.28, 77.85±0.04, 84.28±0.15]
      GSF: [67.45±5.21, 56.11±3.20, 77.34±2.16, 83.75±0.53]
      AFS: [67.45±3.78, 57.93±2.11, 77.86±2.09, 84.31±0.20]
      GSF + AFS: [67.66±3.47, 58.28±2.95, 78.28±3.67, 84.41±0.21]
      MVP as released: [68.10±4.91, 62.59±2.38, 78.65±3.59, 84.42±0.44]
  gamma:
    title: γ, as released (Table 7)
    set: *released
    rows: {DualPrompt: {learner: dualprompt}}
    grid: {learner.gamma: [0.5, 1.0, 1.5, 2.0, 2.5]}
    published:
      DualPrompt: [67.07±4.16, 56.82±3.49]
      gamma=0.5: [67.25±5.08, 60.39±1.55]
      gamma=1: [67.45±5.05, 60.95±1.61]
      gamma=1.5: [67.52±5.11, 61.05±1.37]
      gamma=2: [68.10±4.91, 62.59±2.38]
      gamma=2.5: [67.62±5.17, 61.11±1.55]
  margin:
    title: m, as released (Table 8)
    set: *released
    rows: {DualPrompt: {learner: dualprompt}}
    grid: {learner.margin: [0.1, 0.3, 0.5, 0.7, 0.9]}
    published:
      DualPrompt: [67.07±4.16, 56.82±3.49]
      margin=0.1: [67.20±4.72, 58.82±1.27]
      margin=0.3: [67.49±4.83, 60.04±1.12]
      margin=0.5: [68.10±4.91, 62.59±2.38]
      margin=0.7: [67.89±4.94, 61.31±1.71]
      margin=0.9: [67.29±4.84, 61.81±0.47]

profiles:
  demo:
    dataset: {name: digits, train_per_class: 100}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 16}
    train: {batch_size: 8, updates: 1, eval_every: 200, normalize: backbone}
    tables:
      components:
        title: MVP can lose on so short a stream, which it divides among its 2 prompts. `--profile whole` runs the paper's
        set: {learner: {gsf_form: null, contrastive_form: null, pool_size: 2}}   # chosen on validation data
        rows:
          DualPrompt: null
          Mask: null
          Cont: null
          Mask + Cont: null
          GSF: null
          AFS: null
          GSF + AFS: null
          MVP as released: null
          MVP pool=10: {learner.pool_size: 10}
        columns: {train.buffer: [500]}   # it replays: so short a stream is forgotten otherwise
      gamma: null
      margin: null
    seeds: [1, 2, 3, 4]
  cpu:
    dataset: {name: cifar100, classes: 20, train_per_class: 50, test_per_class: 15}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 96}
    train: {lr: 0.015, batch_size: 8, updates: 1, eval_every: 250, augment: none, normalize: backbone}
    tables:
      components:
        title: Components
        set: null
        rows: {DualPrompt: null, MVP as released: null}
        columns: {train.buffer: [200]}
      gamma: null
      margin: null
    seeds: [1, 2, 3]
  whole:
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 96}
    train: {eval_parts: 8}
    tables:
      components:
        title: MVP on the whole stream
        set: null
        rows:
          DualPrompt: null
          Mask: null
          Cont: null
          Mask + Cont: null
          GSF: null
          AFS: null
          GSF + AFS: null
          MVP as released: null
        columns: {train.buffer: [0]}
      gamma: null
      margin: null
    seeds: [1, 2, 3]
