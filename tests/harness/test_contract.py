"""Every built-in passes the contract tests, and each check fails for a plugin that deserves it."""

import re
import sys

import pytest

from oplbench.algorithms.base import ALGORITHMS
from oplbench.common.plugins.own_code import is_built_in
from oplbench.testing import checks
from support import RELEASED_PLUGINS, ROOT, shell

PLUGINS = (ROOT / "docs/reference/plugins.md").read_text()
LOSS, STEP, FIT, ADAPTER = RELEASED_PLUGINS
LOSS = "import numpy as np, torch\n" + LOSS.replace("    lam =", "    epochs = EPOCHS\n    lam =")
LOSS = LOSS.replace("EPOCHS", "GradientAlgorithm.epochs.when(default=10)")
ROWS = (ROOT / "harness/starters/adapter.txt").read_text()
ROWS = ROWS.replace("$cls", "Rows").replace("$name", "'rows'")
WEIGHT, GREEDY = "w = batch.weight(logits, clip=1e6)", "np.eye(log.space.size)[costs.argmin(1)]"
BUILT_IN = [name for name, method in ALGORITHMS.all().items() if is_built_in(method)]
BUILT_IN.remove("always")  # no toy log names its actions
NO_CODE = ["logger", "auto", "given"]


def failures(found):
    failed = {}
    for check in found:
        try:
            check()
        except AssertionError as error:
            failed[str(check).split(" ", 1)[1]] = str(error)
    return failed


@pytest.fixture
def checks_of(tmp_path):
    def write(source, **settings):
        (tmp_path / "mine.py").write_text(source)
        return checks(tmp_path / "mine.py", settings)

    return write


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted({*BUILT_IN, "digits", "synthetic"} - {*NO_CODE}))
def test_a_built_in_passes(name):
    found = checks(name)
    assert len(found) >= 4
    assert failures(found) == {}


@pytest.mark.parametrize("name", NO_CODE)
def test_what_runs_no_code_of_its_own_has_no_check(name):
    assert checks(name) == []


@pytest.mark.parametrize(
    ("source", "count"), [(LOSS, 15), (STEP, 15), (FIT, 7), (ROWS, 4)], ids=[*"1234"]
)
def test_the_sound_plugins_that_the_faults_start_from_pass(checks_of, source, count):
    assert (len(found := checks_of(source)), failures(found)) == (count, {})


FAULTS = {
    "sign": (LOSS, "(batch.cost", "(-batch.cost", "learns", "check the sign"),
    "mean of a setting that is not searched": (
        LOSS.replace("search=(1, 1e4), log=True, ", "").replace("Float(100", "Float(1"),
        "(w**2 + self.lam)", "(w**2 + self.lam.max())", "packed", "differs by"
    ),
    "no step": (LOSS, "(batch.cost", "(0 * batch.cost", "learns", "greedy cost is"),
    "sharpens the logger": (
        LOSS, WEIGHT, "return -batch.log_prob(3 * logits).mean(0)", "learns", "leave the logger"
    ),
    "blind": (FIT, "predict(features)", "predict(0 * features)", "learns", "on the features"),
    "no clone": (LOSS, "    lam =", "    aim = 'logger'\n    lam =", "learns", "Imitate"),
    "no constant": (FIT, "alpha =", "aim = 'constant'; alpha =", "learns", "one action"),
    "unseeded loss": (
        LOSS, WEIGHT, f"{WEIGHT} * np.random.default_rng().random()", "repeats", "random_streams"
    ),
    "unseeded fit": (
        FIT, GREEDY, "np.random.default_rng().dirichlet([1] * 3, len(costs))", "repeats", "seed`"
    ),
    "NaN": (LOSS, WEIGHT, f"{WEIGHT} * (-logits[..., 0].abs()).log()", "probabilities", "is NaN"),
    "actions": (FIT, GREEDY, "costs.argmin(1)", "probabilities", r"shape \(200,\)"),
    "scores": (FIT, GREEDY, "-costs", "probabilities", "not scores"),
    "sum": (FIT, GREEDY, f"{GREEDY} / 2", "probabilities", "by its sum"),
    "no policy": (FIT, "return policy", "return models", "probabilities", "return a function"),
    "scalar loss": (LOSS, ".mean(0)", ".mean()", "probabilities", r"with \.mean\(0\)"),
    "scalar record": (STEP, ", largest)", ", largest.max())", "probabilities", "for each member"),
    "writes": (FIT, "models = {}", "log.cost[0] = 0", "log-unchanged", "line 18: .*a copy"),
    "writes through torch": (
        FIT,
        "models = {}",
        "models = {}; import torch; torch.from_numpy(log.cost).mul_(0.5)",
        "log-unchanged",
        "changed log.cost",
    ),
    "fits NaN": (FIT, "log.known & ", "", "missing-rewards", r"log\.select\(log\.known\)"),
    "mean of NaN": (
        LOSS, WEIGHT, f"{WEIGHT} * self.logs.each[0].cost.mean()", "missing-rewards", "Half"
    ),
    "every action": (
        FIT, "np.unique(log.action[log.known])", "range(3)", "never-logged", "line 21: .*No row"
    ),
    "per count": (
        LOSS,
        WEIGHT,
        f"{WEIGHT} * (40 / self.space.encode(batch.action).sum(0)).mean(-1)",
        "never-logged",
        "action's count",
    ),
    "mixes members": (LOSS, WEIGHT, f"{WEIGHT}; w = w / w.mean()", "packed", "members' axis"),
    "one setting for all": (LOSS, "self.lam", "self.lam[0]", "packed", "differs by"),
    "largest setting for all": (LOSS, "self.lam", "self.lam.max()", "packed", "differs by"),
    "first log for all": (
        LOSS, "(batch.cost", "((batch.cost + self.logs.each[0].cost.mean())", "packed", "logs.each"
    ),
    "global noise": (LOSS, WEIGHT, f"{WEIGHT}; w = w * torch.rand(w.shape)", "packed", "noise"),
    "setting as a number": (LOSS, "self.lam", "float(self.lam)", "packed", "a value for each"),
    "lock": (
        LOSS + "import threading; LOCK = threading.Lock()",
        "w = ",
        "w = LOCK and ",
        "reaches-workers",
        "inside its functions",
    ),
    "declines all": (FIT, 'log.space.kind != "categorical"', "True", "takes-a-log", "Mend"),
    "crashes": (ROWS, "if self.path:", "if 1 / 0:", "loads", "line 20: ZeroDivisionError"),
    "no data": (ROWS, "return LabelledData", "return dict", "loads", "not a dict"),
    "unseeded rows": (ROWS, "rng.permutation", "np.random.permutation", "repeats", "fixed seed"),
    "leak": (ROWS, "[train]", "", "test-rows-apart", "Split the rows"),
    "one label": (ROWS, "labels[train]", "0 * labels[train]", "makes-a-log", "same label"),
    "few rows": (ROWS, "(1000, 10)", "(5, 10)", "makes-a-log", "add rows"),
}  # fmt: skip


@pytest.mark.filterwarnings("ignore:The given NumPy array")
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_fails_its_check_which_says_what_to_mend(checks_of, fault):
    source, old, new, name, message = FAULTS[fault]
    assert old in source
    own = [check for check in checks_of(source.replace(old, new)) if check.name == name]
    assert own
    for check in own:
        with pytest.raises(AssertionError, match=message):
            check()


def test_missing_rewards_are_not_blamed_for_a_fault_that_shows_without_them(checks_of):
    failed = failures(checks_of(FIT.replace("argmin", "argmax")))
    assert failed["missing-rewards on classes"] == failed["learns on classes"]


def test_every_check_has_a_fault_that_fails_it(checks_of):
    names = {check.name for check in checks_of(LOSS + ROWS)}
    assert names | {"takes-a-log"} == {name for *_, name, _ in FAULTS.values()}


@pytest.mark.parametrize("needs", ["log.sparse", "log.image_shape", "log.reward_rate < 1"])
def test_a_method_is_tried_on_the_kind_of_log_that_it_takes(checks_of, needs):
    source = FIT.replace('!= "categorical"', f'!= "categorical" or not ({needs})')
    source = source.replace("models = {}", f"models = {{}}; assert {needs.replace('.', '.kind.')}")
    assert (len(found := checks_of(source)), failures(found)) == (7, {})


def test_an_adapter_is_given_its_options(classes):
    options = {key: classes[key] for key in ("train", "test")}
    assert failures(checks("libsvm", options)) == {}
    assert [*failures(checks("libsvm", options | {"test": options["train"]}))] == [
        "test-rows-apart"
    ]


@pytest.mark.slow
def test_the_documented_pytest_file_and_that_checks_need_neither_pytest_nor_ray(tmp_path):
    (tmp_path / "test_mine.py").write_text(re.search(r"```py\n(.*?)```", PLUGINS, re.DOTALL)[1])
    (tmp_path / "my_method.py").write_text(LOSS.replace("self.lam", "self.lam[0]"))
    printed = shell(sys.executable, "-m", "pytest", cwd=tmp_path).stdout
    assert "2 failed, 13 passed" in printed
    assert "test_contract[shrunk-ips packed on classes]" in printed
    program = "import sys, oplbench.testing as t; t.checks('ips')[0](); print(*sys.modules)"
    loaded = shell(sys.executable, "-c", program, check=True).stdout.split()
    assert {"torch", "pytest", "ray"} & {*loaded} == {"torch"}
