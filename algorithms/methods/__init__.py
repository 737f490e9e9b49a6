"""The built-in methods, one file for each method or family."""

from oplbench.algorithms.methods import (  # noqa: F401
    banditnet,
    bayesian_crm,
    ips,
    poem,
    references,
    s2bl,
    vrcrm,
)
