# additive-direct at its defaults, on two data sets that it was not developed on.
name: additive-test
datasets: [scene, yeast]
algorithms: [logger, additive-direct]
seeds: 10
