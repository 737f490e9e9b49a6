"""The declarations that `defaults: 1` brings back, where they differ from today's."""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any

from oplbench.algorithms.base import Algorithm
from oplbench.algorithms.engine.logs import BETWEEN
from oplbench.algorithms.engine.solver import STOCHASTIC
from oplbench.algorithms.gradient import RATES, Baseline, GradientAlgorithm
from oplbench.algorithms.methods.baselines import Supervised
from oplbench.algorithms.methods.bayesian_crm import BayesianCrm
from oplbench.algorithms.methods.ips import Ips
from oplbench.algorithms.methods.kl_crm import KlCrm
from oplbench.algorithms.methods.poem import Poem
from oplbench.algorithms.methods.smoothing import Smoothed
from oplbench.algorithms.methods.truncated import Truncated
from oplbench.algorithms.methods.vrcrm import DivergenceRegularised
from oplbench.algorithms.settings.declarations import Choice, Flag, Float, Int, Setting
from oplbench.algorithms.settings.search_space import Declaring
from oplbench.common.editions import FIRST_DEFAULTS
from oplbench.common.plugins.attribute_use import attributes_read

_FIRST: dict[type, dict[str, Setting[Any]]] = {
    GradientAlgorithm: {
        "standardize": GradientAlgorithm.standardize.when(model="linear", default=False),
        "baseline": Baseline("mean"),
        "patience": Int(None, at_least=1, optional=True),
        "weight_decay": Float(0, at_least=0),
        "batch_size": Int(128, at_least=1).only_when(optimizer=STOCHASTIC),
        "lr": RATES,
        "unit_norm": Flag(False).only_when(standardize=True).added(),
        "warm_start": Int(0, at_least=0, at_most=100_000).added(),
    },
    Ips: {
        "optimizer": Ips.optimizer.when(model="linear", real_log=False, default="adagrad"),
        "baseline": Baseline("mean").when(model="linear", default="max"),
        "clip": Ips.clip.when(model="linear", default=None),
    },
    DivergenceRegularised: {
        "lr": RATES.when(model="mlp", optimizer="adam", default=2e-3, search=(1e-3, 3e-3)),
        "baseline": Baseline("mean"),
    },
    Poem: {"baseline": Baseline("max")},
    KlCrm: {"baseline": Baseline("max")},
    Truncated: {"baseline": Baseline("max")},
    Smoothed: {"baseline": Baseline("max")},
    BayesianCrm: {"optimizer": Choice("adagrad", STOCHASTIC)},
    Supervised: {
        "lr": RATES,
        "weight_decay": Float(0, at_least=0),
        "greedy": Flag(False).added(),
    },
}


@dataclass(frozen=True)
class _Declared:
    declared: Mapping[str, Setting[Any]]

    def settings(self) -> Mapping[str, Setting[Any]]:
        return self.declared


def as_of(edition: int, method: type[Algorithm]) -> Declaring:
    """A method's settings in an edition of the defaults. A plugin's own declarations stay."""
    declared, first = method.settings(), _at_first(method)
    if edition == FIRST_DEFAULTS:
        return _Declared(declared | first)
    # New defaults must not refuse an entry, such as a search over what they now depend on.
    for name in first.keys() & declared.keys():
        declared[name] = copy(declared[name])
        declared[name]._fallback = first[name]
    return _Declared(declared | {x: first[x] for x in _relied_on(method) if x in first})


def _relied_on(method: type[Algorithm]) -> Iterator[str]:
    """The settings whose new defaults would silently make a plugin's own code wrong."""
    read = attributes_read(method)
    # The logger's weights are for raw features.
    if "logger_weights" in read and "set_for_raw_features" not in read:
        yield "standardize"
    named = [value for own in method.settings().values() for value in own.tested("baseline")]
    # A searched baseline is not the one that `logs.baselines` has, nor one that a condition names.
    if "baselines" in read or any(value != BETWEEN for value in named):
        yield "baseline"


def _at_first(method: type[Algorithm]) -> dict[str, Setting[Any]]:
    first: dict[str, Setting[Any]] = {}
    today: dict[str, Setting[Any]] = {}
    for base in reversed(method.__mro__):
        own = {name: x for name, x in vars(base).items() if isinstance(x, Setting)}
        for name in own.keys() & first.keys():
            # As in `lr = Ips.lr.when(...)`, which takes over all that it does not change.
            first[name] = own[name]._rebased(today.get(name), first[name])
        today |= own
        first |= _FIRST.get(base, {})
    return first
