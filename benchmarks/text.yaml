# Stand-ins for tmc and lyrl. It reads rcv1-subsets/ from its folder.
name: text-stand-ins
datasets:
  - tmc-500
  - name: rcv1-subset-1
    adapter: libsvm
    train: rcv1-subsets/rcv1subset_repaired_train_1.svm.bz2
    test: rcv1-subsets/rcv1subset_repaired_test_1.svm.bz2
    features: 47236
    keep_labels: [33, 59, 70, 102]
algorithms:
  - logger
  - {name: nn-noreg, algorithm: ips, model: mlp, hidden: [16], epochs: 5}
  - {name: nn-hard, algorithm: vrcrm, model: mlp, hidden: [16], epochs: 5, critic_width: 16}
  - {name: poem, epochs: 10}
  - {name: supervised-nn, algorithm: supervised, model: mlp, hidden: [16], epochs: 5}
  - constant
seeds: 3
search: {trials: 2}
