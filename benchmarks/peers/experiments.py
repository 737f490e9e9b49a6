"""Randomised experiments as logs: Hillstrom's, and simulated ones whose truth is known."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

ARMS = np.array(["control", "a", "b", "c"])
ROLES = {"action": "arm", "propensity": "p", "reward": "reward"}
EFFECTS = {
    "no signal": lambda x: [0.2, 0.5, 0.35],
    "a segment": lambda x: [0.2, 0.5, 0.2 + 0.9 * (x["x0"] > 0.5) * (x["region"] != "north")],
    "smooth": lambda x: [0.2 + 0.4 * x["x0"], 0.3 - 0.3 * x["x1"], 0.25 * (x["x2"] + x["x3"])],
    "uneven logger": lambda x: [0.6 * np.sign(x["x0"] * x["x1"]), 0.3, 0.5 * np.sin(2 * x["x2"])],
}
"""Each arm's log odds of a reward, over the control's."""


def people(rows, rng):
    frame = pd.DataFrame(rng.normal(size=(rows, 8)).round(3)).add_prefix("x")
    return frame.assign(region=rng.choice(["north", "south", "east", "west"], rows))


def chances(kind, frame):
    """Of a reward and of being logged, for each row and arm."""
    shared = (-2 + 0.5 * frame["x4"] + 0.3 * (frame["x5"] > 0)).to_numpy()[:, None]
    effects = np.column_stack(np.broadcast_arrays(np.zeros(len(frame)), *EFFECTS[kind](frame)))
    taste = frame[["x0", "x2", "x4", "x6"]].to_numpy() * 0.7 * (kind == "uneven logger")
    return expit(shared + effects), softmax(taste, axis=1)


def simulated(kind, rows, seed):
    frame = people(rows, rng := np.random.default_rng(seed))
    reward, logger = chances(kind, frame)
    taken = np.arange(rows), (np.log(logger) + rng.gumbel(size=logger.shape)).argmax(1)
    rewarded = 1 * (rng.random(rows) < reward[taken])
    return frame.assign(arm=ARMS[taken[1]], p=logger[taken], reward=rewarded)


def hillstrom(seed):
    """Any seed but 0 shuffles the rows, and so gives another split."""
    folders = os.environ.get("OPLBENCH_DATA", ".").split(os.pathsep)
    paths = [path for x in folders for path in Path(x).glob("hillstrom/hillstrom.csv*")]
    if not paths:
        raise SystemExit("this needs hillstrom/hillstrom.csv in a folder of OPLBENCH_DATA")
    frame = pd.read_csv(paths[0]).drop(columns=["conversion", "spend"]).assign(p=1 / 3)
    frame = frame.rename(columns={"segment": "arm", "visit": "reward"})
    return frame.sample(frac=1, random_state=seed, ignore_index=True) if seed else frame
