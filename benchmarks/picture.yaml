# The README's picture, which is figures/accuracy-streams.png. Bands are ± one standard deviation. Nothing was tuned.
# It takes about two minutes of one Zen 3 core, in fp32:
#   clsweep run benchmarks/picture.yaml --in-process
#   clsweep report benchmarks/picture.yaml --figures figures --figure-width 5.5
name: picture

dataset: {name: cifar100, train_per_class: 50, test_per_class: 15}
backbone: {name: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, image_size: 96}
train: {batch_size: 8, augment: none, test_view: whole, normalize: none}
seeds: [1, 2, 3]

tables:
  streams:
    rows:
      Linear probe: {learner: {name: linear_probe, head: cosine}}
      SimpleCIL: {learner: simplecil}
      RanPAC's head: {learner: {name: ranpac, algebra: fp32, projection_size: 1000}}
    columns:
      Online (Si-Blurry):
        scenario: {name: si_blurry, tasks: 5, disjoint_ratio: 0.5, blurry_ratio: 0.1}
        train: {eval_every: 250, logit_mask: batch, cutmix: 0}
      Long-tailed tasks (TICL):
        scenario: {name: ticl, tasks: 10, rho: 0.05, order: shuffled}
