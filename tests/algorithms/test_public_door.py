"""Built-in plugins use nothing that anyone's plugin cannot."""

import ast
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest
import torch

from oplbench.algorithms import (
    Copies,
    FullyConnected,
    GradientAlgorithm,
    Ips,
    Poem,
    Widths,
    descend,
)
from oplbench.algorithms.training.loop import train
from oplbench.algorithms.training.trainers import trainer_of
from oplbench.common.plugins.own_code import is_built_in
from oplbench.datasets import ActionSpace
from oplbench.harness.tasks.logging_policy import SupervisedLogger
from oplbench.harness.testing.kinds import KINDS
from support import CPU, ROOT, settings_for, toy_data, toy_logs

PACKAGES = ["oplbench", "oplbench.algorithms", "oplbench.analysis", "oplbench.datasets"]
PUBLIC = {name: getattr(x, name) for x in map(import_module, PACKAGES) for name in x.__all__}
EXCUSED = {
    "BIBTEX": "the text of the built-ins' own references",
    "CostModel": "the inside of the public `CostModelled`",
    "random_stream": "NumPy's own generator, from a seed and a purpose",
}
# Named tuples document `_replace`, and scikit-learn shows its boosted trees only in `_predictors`.
NOT_OURS = {"boosted": {"_replace"}, "policy_tree": {"_replace"}, "boosting": {"_predictors"}}
# The built-in adapters are fronts for the readers of files, and the supervised logger is one for
# the trainer. Neither readers nor trainer are a part of the interface.
PLUGINS = [
    plugin
    for word, kind in KINDS.items()
    for plugin in kind.registry.all().values()
    if is_built_in(plugin) and word != "dataset" and plugin is not SupervisedLogger
]
FILES = sorted(
    {*(Path(inspect.getfile(x)) for x in PLUGINS), *ROOT.glob("algorithms/methods/*.py")}
)
LOG = toy_logs(toy_data("categorical"))[0]


def run_time_names(tree):
    """A plugin needs no annotations, so a name that only they use does not count."""
    fields = ("annotation", "returns")
    annotations = [getattr(node, field, None) for node in ast.walk(tree) for field in fields]
    hints = {node for root in annotations if root for node in ast.walk(root)}
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in hints}


def private_imports(source, package):
    """Of oplbench's names, those that are neither public nor a neighbour's in `package`."""
    tree, found = ast.parse(source), set()
    used = run_time_names(tree)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found |= {x.name for x in node.names if x.name.startswith("oplbench.")} - {*PACKAGES}
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("oplbench"):
            for alias in node.names:
                name, value = alias.name, getattr(import_module(node.module), alias.name)
                neighbours = node.module.startswith(package) and not name.startswith("_")
                allowed = neighbours or name in EXCUSED or PUBLIC.get(name) is value
                if (alias.asname or name) in used and not allowed:
                    found.add(name)
    return found


def foreign_attributes(source):
    """The private attributes that the file reads or sets, but does not define."""
    used, defined = set(), set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef):
            defined.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined.add(node.id)
        elif isinstance(node, ast.Attribute):
            on_self = isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self"
            (defined if on_self else used).add(node.attr)
    return {name for name in used - defined if name[0] == "_" and not name.endswith("__")}


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_built_in_uses_only_public_names(file):
    package = ".".join(["oplbench", *file.resolve().parent.relative_to(ROOT.resolve()).parts])
    assert private_imports(file.read_text(), package) == set()
    assert foreign_attributes(file.read_text()) == NOT_OURS.get(file.stem, set())


def test_built_in_methods_use_of_the_logs_and_a_batch_only_what_the_manual_names():
    sources = "".join(file.read_text() for file in ROOT.glob("algorithms/methods/*.py"))
    used = {*re.findall(r"(?<!engine\.)\b(?:logs|batch)\.(\w+)", sources)}
    named = re.findall(r"(?:logs|batch|`)\.(\w+)", (ROOT / "docs/reference/plugins.md").read_text())
    assert "of_context" in used
    assert used - {*named} == set()


def test_no_built_in_overrides_a_private_member():
    """But for the spaces, whose optional shortcuts follow the trainer's layout in memory."""
    for plugin in (x for x in PLUGINS if not issubclass(x, ActionSpace)):
        own = {name for name in vars(plugin) if name[0] == "_" and name[1] != "_"} - {"_abc_impl"}
        others = [base for base in plugin.__mro__ if base.__module__ != plugin.__module__]
        assert not [name for name in own for base in others if name in vars(base)], plugin


def test_the_search_for_private_names_finds_them():
    source = (
        "from oplbench.algorithms.engine.optimizers import Adam, Optimizer, Sgd\n"
        "def step(self, solver: Optimizer):\n"
        "    self._own = Adam, Sgd, self._own, self.logs._table\n"
    )
    assert private_imports(source, "oplbench.algorithms.methods") == {"Sgd"}
    assert foreign_attributes(source) == {"_table"}


def weights(method, **given):
    settings = settings_for(method, LOG, epochs=2, **given)
    return torch.cat([x.flatten() for x in train(method, [LOG], [0], [settings], CPU).state()])


@pytest.mark.parametrize("optimizer", ["adam", "adagrad", "sgd"])
@pytest.mark.parametrize("base", [Ips, Poem])
def test_a_step_of_ones_own_can_use_the_campaigns_optimizer(base, optimizer):
    class Mine(base):
        def step(self, batch):
            descend(self, self.loss(self.policy(batch), batch))

    assert torch.equal(weights(Mine, optimizer=optimizer), weights(base, optimizer=optimizer))


def test_a_plugin_declares_widths_and_copies():
    class Committee(GradientAlgorithm):
        layers = Widths([4])
        voters = Copies(3)

        def setup(self):
            logs = self.logs.ensemble(self.voters)
            self.policy = FullyConnected(logs, self.layers, standardize=True)

        def epoch(self):
            pass

    settings = settings_for(Committee, LOG, layers=[5, 2], epochs=1)
    policy = train(Committee, [LOG], [0], [settings], CPU)
    assert policy.first.weight.shape == (3, 5, 6)
    assert trainer_of(Committee).count_weights(LOG.kind, settings) == 3 * (6 + 1) * 3
