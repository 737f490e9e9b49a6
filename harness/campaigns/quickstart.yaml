# Six methods on handwritten digits, in under a minute and with no download.
name: quickstart
datasets: [digits]
# Soften the logger, so that it explores and leaves room to improve.
logging: {temperature: 3}
algorithms:
  - logger
  - {name: ips, model: mlp, hidden: [32], epochs: 10}
  - {name: poem, model: mlp, hidden: [32], epochs: 10}
  - {name: vrcrm, model: mlp, hidden: [32], epochs: 10, divergence_steps: 1, critic_width: 32}
  - {name: wce-s2bl, model: mlp, hidden: [32], epochs: 10}
  - {name: supervised, model: mlp, hidden: [32], epochs: 10}
seeds: 5
search: {trials: 6, wave: 3}
