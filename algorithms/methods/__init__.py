"""The built-in methods, one file for each method or family."""

from oplbench.algorithms.methods import ips, poem, references, s2bl, vrcrm  # noqa: F401
