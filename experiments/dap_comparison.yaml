# yaml-language-server: $schema=schema.json
name: dap_comparison
description: DAP against nine methods on task-imbalanced CIFAR-100 and ImageNet-R (Hong et al., 2024, Table 1).

dataset: {name: cifar100}
backbone: {name: google/vit-base-patch16-224-in21k, image_size: 224}
scenario: {name: ticl, tasks: 10, rho: 0.002}
train: {normalize: none}
seeds: [1, 2, 3, 4, 5]

# Each learner trains on its own default schedule.
tables:
  cifar100:
    title: CIFAR-100 (Table 1)
    rows:
      BiC: {learner: bic, train.normalize: dataset}
      PODNet: {learner: podnet, train.normalize: dataset}
      EEIL++: {learner: eeil_pp, train.normalize: dataset}
      LUCIR++: {learner: {name: lucir_pp, skip_small_tasks: true}, train.normalize: dataset}
      Pre+FT: {learner: finetune}
      Pre+iCaRL: {learner: icarl}
      CODA-Prompt: {learner: coda_prompt}
      L2P: {learner: l2p}
      DualPrompt: {learner: dualprompt}
      DAP: {learner: dap}
      DAP as released: {learner: {name: dap, anchor_form: released}}
    columns: &orders
      Descending: {scenario.order: descending}
      Ascending: {scenario.order: ascending}
      Shuffled: {scenario.order: [7, 3, 2, 8, 5, 6, 9, 4, 0, 1]}   # by the program's default seed
    metrics: [a_avg, a_last]
    published:
      BiC: [27.92, 38.02, 36.08, 37.90, 27.11, 33.63]
      PODNet: [26.48, 23.82, 32.31, 28.24, 28.49, 26.21]
      EEIL++: [31.49, 38.24, 35.93, 37.85, 31.63, 39.31]
      LUCIR++: [27.74, 21.26, 42.39, 28.92, 35.62, 25.94]
      Pre+FT: [65.83, 22.02, 19.52, 25.58, 43.30, 33.56]
      Pre+iCaRL: [53.00, 28.73, 41.70, 26.88, 48.62, 31.02]
      CODA-Prompt: [81.91, 58.98, 54.54, 41.84, 60.90, 42.56]
      L2P: [66.51, 50.26, 53.50, 48.73, 51.43, 49.43]
      DualPrompt: [70.51, 51.79, 54.50, 45.72, 49.49, 48.82]
      DAP as released: [79.09, 61.49, 56.30, 55.47, 61.43, 56.12]
  imagenet_r:
    title: ImageNet-R (Table 1)
    set: {dataset: imagenet_r}
    rows:
      BiC: {learner: {name: bic, network: resnet18}, train.normalize: dataset}
      PODNet: {learner: {name: podnet, network: resnet18}, train.normalize: dataset}
      EEIL++: {learner: {name: eeil_pp, network: resnet18}, train.normalize: dataset}
      LUCIR++: {learner: {name: lucir_pp, network: resnet18, skip_small_tasks: true}, train.normalize: dataset}
      Pre+FT: {learner: finetune}
      Pre+iCaRL: {learner: icarl}
      CODA-Prompt: {learner: coda_prompt}
      L2P: {learner: l2p}
      DualPrompt: {learner: {name: dualprompt, e_rows: 20}}
      DAP: {learner: dap}
      DAP as released: {learner: {name: dap, anchor_form: released}}
    columns: *orders
    metrics: [a_avg, a_last]
    published:
      BiC: [21.91, 18.9, 13.52, 16.01, 16.36, 16.32]
      PODNet: [22.32, 18.90, 16.61, 16.20, 17.11, 18.70]
      EEIL++: [18.50, 17.81, 15.76, 15.60, 15.79, 16.30]
      LUCIR++: [18.36, 21.29, 8.05, 8.27, 15.62, 15.62]
      Pre+FT: [40.60, 7.68, 18.22, 21.15, 21.37, 22.62]
      Pre+iCaRL: [48.41, 29.55, 24.40, 29.17, 40.21, 23.02]
      CODA-Prompt: [52.39, 35.21, 28.21, 32.62, 40.02, 34.78]
      L2P: [50.05, 31.72, 27.24, 29.42, 30.19, 26.21]
      DualPrompt: [51.47, 31.12, 25.03, 25.42, 34.68, 27.38]
      DAP as released: [58.47, 40.25, 31.42, 36.47, 43.22, 36.38]

profiles:
  demo:
    dataset: {name: digits, train_per_class: 100}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 16}
    scenario: {tasks: 5, rho: 0.1}
    learner:
      prompt_length: 5
      exemplars: 10
      bias_epochs: 2
      finetune_epochs: 2
      balance_epochs: 2
    train: {batch_size: 8, epochs: 2, normalize: backbone}
    tables:
      cifar100: &rows
        title: Methods by task order
        rows:
          BiC: &resnet {train.normalize: null}
          PODNet: *resnet
          EEIL++: *resnet
          LUCIR++: {train.normalize: null, learner: {skip_small_tasks: null}}
          DAP: {train.lr: 3e-3}
          DAP as released: null
        columns: {Shuffled: {scenario.order: shuffled}}
      imagenet_r: null
    seeds: [1]
  cpu:
    dataset: {classes: 10, train_per_class: 100, test_per_class: 20}
    backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 96}
    scenario: {tasks: 5, rho: 0.05}
    learner:
      prompt_length: 5
      exemplars: 10
      bias_epochs: 2
      finetune_epochs: 2
      balance_epochs: 2
    train: {batch_size: 8, epochs: 2, augment: none, normalize: backbone}
    tables:
      cifar100: *rows
      imagenet_r: null
    seeds: [1, 2, 3]
  one_run:
    tables:
      cifar100:
        rows:
          BiC: null
          PODNet: null
          EEIL++: null
          LUCIR++: null
          Pre+FT: null
          Pre+iCaRL: null
          CODA-Prompt: null
          L2P: null
          DualPrompt: null
          DAP: null   # in this order λ is always 0, so both forms train alike
        columns: {Ascending: null, Shuffled: null}
      imagenet_r: null
    seeds: [1]
