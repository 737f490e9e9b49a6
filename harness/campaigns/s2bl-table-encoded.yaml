# The CIFAR-10 half of s2bl-table for a CPU: small networks on a frozen pretrained ResNet-18,
# where the poster trains ResNets from scratch. Downloads cifar10 and the encoder.
name: s2bl-table-encoded
datasets:
  - {name: cifar10-encoded, adapter: encoded-images, images: cifar10, size: 128}
logging: {model: mlp, fraction: 1, replay: 1, temperature: [1, 10], reward_rate: [0.2, 0.02]}
algorithms:
  # Its methods start at random, on costs of at most 0. BanditNet translates them itself.
  - &head {name: wce-s2bl, model: mlp, epochs: 10, baseline: max, warm_start: 0}
  - {<<: *head, name: kl-s2bl}
  - {<<: *head, name: wce-s2blk}
  - {<<: *head, name: kl-s2blk}
  - {<<: *head, name: banditnet, baseline: 0}
  - logger
  - {<<: *head, name: clone, baseline: mean}
seeds: 5
search: {trials: 4, target: greedy}
