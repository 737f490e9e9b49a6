# The main methods on Yeast and Scene under the papers' logging, at the default budget.
name: yeast-scene
datasets: [yeast, scene]
algorithms:
  - logger
  - ips
  - poem
  - norm-poem
  - {name: ips-mlp, algorithm: ips, model: mlp}
  - {name: vrcrm-mlp, algorithm: vrcrm, model: mlp}
  - {name: wce-s2bl-mlp, algorithm: wce-s2bl, model: mlp}
  - constant
  - supervised
  - {name: supervised-mlp, algorithm: supervised, model: mlp}
seeds: 10
