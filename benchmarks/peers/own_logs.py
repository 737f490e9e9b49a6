"""`auto` beside EconML's and Open Bandit Pipeline's learners, on experiments without labels.

Every side gets the same training rows and number of trials, and is chosen on the same validation
rows. A value is a mean reward: exact on a simulated log, and SNIPS on Hillstrom's test rows.
"""

import argparse
import logging
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import oplbench
from oplbench.harness.campaign.schema import Resources
from oplbench.harness.execution.limits import confined
from oplbench.harness.search.cells import resolve

from . import experiments
from .econml_learners import EconmlLearners
from .open_bandit_learners import OpenBanditLearners
from .peer_search import Budget, Problem, best_trial

ROWS, NEW_ROWS, SAMPLES = 20_000, 50_000, 60_000
PEERS = {peer.title: peer for peer in (EconmlLearners, OpenBanditLearners)}
LOGS = ["Hillstrom", *experiments.EFFECTS]


class Judge:
    def __init__(self, kind, log, data):
        self._names = list(data.action_names)
        if kind == "Hillstrom":
            self.rows = log.iloc[data.test.context]
            logged = self.rows["arm"].to_numpy()[:, None] == np.array(self._names)
            self._counts, self._reward = logged, logged * self.rows[["reward"]].to_numpy()
            self.logger = self.rows["reward"].mean()
        else:
            self.rows = experiments.people(NEW_ROWS, np.random.default_rng(2**31))
            reward, logger = experiments.chances(kind, self.rows)
            self._reward = reward[:, [experiments.ARMS.tolist().index(x) for x in self._names]]
            self._counts, self.logger = np.ones_like(reward), (reward * logger).sum(1).mean()

    def value(self, probabilities):
        return (probabilities * self._reward).sum() / (probabilities * self._counts).sum()


def ours(campaign, method, judge):
    with tempfile.TemporaryDirectory() as lake:
        oplbench.run(campaign | {"algorithms": [method]}, lake=lake, ray=False, progress=False)
        try:
            policy = oplbench.export("c", Path(lake, "policy"), lake=lake)
        except oplbench.UserError as error:
            if "kept the logger" not in str(error):
                raise
            return judge.logger
    return judge.value(policy.probabilities(judge.rows).to_numpy())


def theirs(peer, task, trials, judge):
    """Tuned by the plain rule, with the logger to fall back on."""
    problem = Problem(task, 0, None)
    with confined(Resources()):
        found = best_trial(peer, problem, Budget(trials, SAMPLES))
    if found.score >= problem.score(None):
        return judge.logger
    return judge.value(found.policy.probabilities(task.data.encoder.encode(judge.rows)))


def compared(kind, seed, sides, trials):
    log = (
        experiments.hillstrom(seed)
        if kind == "Hillstrom"
        else experiments.simulated(kind, ROWS, seed)
    )
    entry = {"name": "log", "adapter": "log-table", "data": log, **experiments.ROLES}
    campaign = {"name": "c", "datasets": [entry], "seeds": 1, "search": {"trials": trials}}
    (cell,) = resolve(oplbench.Campaign(**campaign, algorithms=["logger"]))
    task = replace(cell.task, measures=replace(cell.task.measures, favours_constant=False))
    judge = Judge(kind, log, task.data)
    yield {"log": kind, "seed": seed, "side": "logger", "value": judge.logger, "seconds": 0}
    for side in sides:
        start = time.process_time()
        value = (
            theirs(PEERS[side], task, trials, judge)
            if side in PEERS
            else ours(campaign, side, judge)
        )
        seconds = time.process_time() - start
        yield {"log": kind, "seed": seed, "side": side, "value": value, "seconds": seconds}


def main():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.peers.own_logs", description=__doc__
    )
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=LOGS)
    parser.add_argument("--sides", nargs="+", default=["constant", "auto", *PEERS])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="develop on others")
    parser.add_argument("--trials", type=int, default=16)
    parser.add_argument("--csv", type=Path, default=Path("own-logs.csv"), help="of every run")
    given, runs = parser.parse_args(), []
    logging.getLogger("oplbench").setLevel(logging.ERROR)
    for seed in given.seeds:
        for kind in given.logs:
            runs += compared(kind, seed, given.sides, given.trials)
            pd.DataFrame(runs).to_csv(given.csv, index=False)
    for column in ("value", "seconds"):
        print(pd.DataFrame(runs).pivot_table(column, "log", "side", sort=False).round(4), "\n")


if __name__ == "__main__":
    main()
