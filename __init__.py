"""Benchmarks off-policy learning from logged bandit feedback.

The public names load on first use, so that `import oplbench` costs nothing and reading a lake
never loads torch or Ray.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any, NoReturn

from oplbench.common import systems

if TYPE_CHECKING:
    from oplbench.algorithms.saved.policy import SavedPolicy, predict
    from oplbench.analysis import Lake, Table, compare, plot, rank, report, status, table
    from oplbench.common.errors import RayError, UserError
    from oplbench.harness.api.catalogue import catalogue
    from oplbench.harness.api.exporting import export
    from oplbench.harness.api.inspecting import inspect
    from oplbench.harness.api.judging import judge
    from oplbench.harness.api.paper import paper
    from oplbench.harness.api.replay import replay
    from oplbench.harness.api.running import RunResult, plan, run
    from oplbench.harness.campaign.schema import Campaign

__all__ = [
    "Campaign",
    "Lake",
    "RayError",
    "RunResult",
    "SavedPolicy",
    "Table",
    "UserError",
    "catalogue",
    "compare",
    "export",
    "inspect",
    "judge",
    "paper",
    "plan",
    "plot",
    "predict",
    "rank",
    "replay",
    "report",
    "run",
    "status",
    "table",
]

_HOMES = {
    "Campaign": "harness.campaign.schema",
    "Lake": "analysis",
    "RayError": "common.errors",
    "RunResult": "harness.api.running",
    "SavedPolicy": "algorithms.saved.policy",
    "Table": "analysis",
    "UserError": "common.errors",
    "catalogue": "harness.api.catalogue",
    "compare": "analysis",
    "export": "harness.api.exporting",
    "inspect": "harness.api.inspecting",
    "judge": "harness.api.judging",
    "paper": "harness.api.paper",
    "plan": "harness.api.running",
    "plot": "analysis",
    "predict": "algorithms.saved.policy",
    "rank": "analysis",
    "replay": "harness.api.replay",
    "report": "analysis",
    "run": "harness.api.running",
    "status": "analysis",
    "table": "analysis",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'oplbench' has no attribute {name!r}")
    # It is the call that is refused, so that `from oplbench import *` works on Windows.
    if name in ("run", "replay", "judge") and systems.on_windows():
        return _refuse_to_train
    return getattr(import_module(f"oplbench.{_HOMES[name]}"), name)


def _refuse_to_train(*arguments: object, **options: object) -> NoReturn:
    raise systems.not_for_windows("train")


def __dir__() -> list[str]:
    return __all__
