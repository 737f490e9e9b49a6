"""How an exported policy does against the logger or the control. It is chosen beforehand."""

from collections.abc import Mapping
from math import inf, isfinite
from typing import Any

import numpy as np

from oplbench.algorithms.saved.policy import SavedPolicy
from oplbench.analysis.baselines import against_constant, against_logger
from oplbench.analysis.chosen import Results
from oplbench.analysis.estimators import estimated_metrics
from oplbench.analysis.ope.captions import rows_needed
from oplbench.analysis.ope.evaluation import Evaluation
from oplbench.analysis.ope.verdicts import BETTER, SAME, UNDECIDED, WORSE, RealLog, Row
from oplbench.analysis.scope import Scope
from oplbench.analysis.selection import rule_named

_LEVEL = "no better"
_OUTCOMES = {1: BETTER, 0: _LEVEL, -1: WORSE}
_COSTS = {"sampled": "expected_cost", "greedy": "greedy_cost"}
_WORDS = {
    BETTER: "better than {}",
    WORSE: "worse than {}",
    _LEVEL: "no better than {}",
    SAME: "the same as {}",
    UNDECIDED: "the test rows cannot tell it from {}",
    None: "no verdict",
}

Origin = Mapping[str, Any]
Tests = dict[str, dict[str, Any]]
"""A policy's result on the test rows, `sampled` and `greedy`."""


def verdict_on(scope: Scope, cell: int, seed: int, policy: SavedPolicy) -> Origin:
    """What a policy's `origin` says of it. The scope holds one data set."""
    (task,) = scope.tasks
    about, tests = (
        ({}, _by_labels(scope, cell, seed))
        if task.has_labels
        else _by_estimates(scope, cell, seed, policy)
    )
    aimed_at = _aimed_at(scope.view.record["target"], policy.floor)
    return {"verdict": tests[aimed_at]["verdict"], "test": tests, **about}


def verdict_lines(origin: Origin) -> list[str]:
    lines = [
        f"{acting.capitalize()}: {_WORDS[test['verdict']].format(_reference(origin))} "
        f"({_figures(test)}).{_power(test)}"
        for acting, test in origin["test"].items()
    ]
    if origin.get("cross_fitted"):
        lines.append("These are of the whole procedure, cross-fitted over all rows.")
    return lines


def cautions(origin: Origin, floor: float = 0) -> list[str]:
    """Against using the policy."""
    aimed_at, lines = _aimed_at(origin["target"], floor), []
    safer = f"{_reference(origin).capitalize()} is the safer choice"
    if origin["verdict"] == WORSE:
        lines.append(f"{safer}: this policy is worse on the test rows.")
    elif origin["verdict"] != BETTER:
        lines.append(f"{safer}: this policy is not shown to beat it.")
    for acting, test in origin["test"].items():
        if test["verdict"] == WORSE and origin["verdict"] == BETTER:
            lines.append(
                f"{safer} unless this policy's actions are {aimed_at}: its "
                f"{acting} ones are worse than {_reference(origin)}'s."
            )
    if (test := origin["test"][aimed_at]).get("beats_constant") is False:
        cost = f"{test['constant']:.4g}"
        lines.append(f"This policy does not beat the best constant action, which costs {cost}.")
    if test.get("against_constant") in (WORSE, UNDECIDED) and not floor:
        lines.append("This policy is not shown to beat `constant`, which is simpler.")
    if floor and origin["labelled"]:
        lines.append("The verdict is of the policy without its floor.")
    return lines


def _aimed_at(target: str, floor: float) -> str:
    """A floor is there to be sampled from."""
    return "greedy" if target == "greedy" and not floor else "sampled"


def _reference(origin: Origin) -> str:
    return "the control" if origin.get("control") else "the logger"


def _by_labels(scope: Scope, cell: int, seed: int) -> Tests:
    view, tests = scope.view, {}
    results = Results(view, rule_named(view, "default"), list(_COSTS.values()))
    at = cell, np.searchsorted(view.seeds, seed)
    for acting, metric in _COSTS.items():
        logger, constant = against_logger(results, metric), against_constant(results, metric)
        over_constant = _number(constant.by_seed[at])
        tests[acting] = {
            "metric": metric,
            "value": _number(logger.values[at]),
            "logger": _number(logger.baseline[at]),
            "verdict": _OUTCOMES.get(logger.by_seed[at]),
            "constant": _number(constant.baseline[at]),
            "beats_constant": None if over_constant is None else over_constant > 0,
        }
    return tests


def _by_estimates(scope: Scope, cell: int, seed: int, policy: SavedPolicy) -> tuple[Origin, Tests]:
    evaluation, known, tests = Evaluation(scope), estimated_metrics(scope.view), {}
    (log,) = evaluation.logs.values()
    for metric in evaluation.metrics:
        floor = 0 if known[metric].greedy else policy.floor
        row = _row(log, cell, seed, metric, floor, len(policy.actions))
        reference = "logger" if log.control is None else "control"
        more = {name: _number(row[name]) for name in ("detectable", "rows_needed")}
        tests["greedy" if known[metric].greedy else "sampled"] = {
            "metric": metric,
            "value": _number(row["mean"]),
            reference: _number(row["mean"] - row["difference"]),
            "verdict": row["verdict"] or None,
            "difference_low": _number(row["difference_low"]),
            "difference_high": _number(row["difference_high"]),
            **(more if row["verdict"] == UNDECIDED else {}),
            **({"against_constant": row["against_constant"]} if row["against_constant"] else {}),
        }
    about = {"control": log.control_name, "cross_fitted": len(log.stored.folds) > 1}
    return {name: value for name, value in about.items() if value}, tests


def _row(log: RealLog, cell: int, seed: int, metric: str, floor: float, actions: int) -> Row:
    """As in the table of each seed. One fold says little, so under cross-fitting as in the main."""
    whole = log.mixture(cell, metric, log.stored.rows) if len(log.stored.folds) > 1 else None
    value = whole or next(own for each, own in log.by_seed(cell, metric) if each.seed == seed)
    if floor:
        kept = 1 - floor * (actions if value.on.allowed is None else value.on.allowed)
        weight = kept * value.policy.weight + floor / value.on.sample.propensity
        floored = log.evaluate(value.policy._replace(weight=weight), metric, value.on)
        value = floored._replace(caution=value.caution)
    return log.row(cell, value, metric, log.comparisons if whole else log.comparisons_of_seeds)


def _power(test: Mapping[str, Any]) -> str:
    if not test.get("detectable"):
        return ""
    rows = rows_needed(test["rows_needed"] or inf)
    return (
        f" This log could detect a gain of {test['detectable']:.2g}, and {rows} would show "
        "the observed difference."
    )


def _number(value: float) -> float | None:
    """JSON has no NaN."""
    return float(value) if isfinite(value) else None


def _figures(test: Mapping[str, Any]) -> str:
    def shown(name: str) -> str:
        return "n/a" if test[name] is None else f"{test[name]:.4g}"

    reference = shown("control" if "control" in test else "logger")
    figures = f"{test['metric']} {shown('value')} against {reference}"
    if "difference_low" in test:
        figures += f", a difference of {shown('difference_low')} to {shown('difference_high')}"
    return figures
