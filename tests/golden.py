"""Golden numbers: a result for each built-in method, filed under its trial's key.

A key holds every version, so a number may change only with its key. `make golden` runs this file,
which adds the new keys and drops the old, and refuses to give an old key another number.
"""

import json
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

import oplbench
from made_up_logs import ROLES, shop
from support import KINDS, toy_data, write_libsvm

FILE = Path(__file__).parent / "data/golden.json"
CAMPAIGNS = [*KINDS, "networks", "real"]
EDITIONS = [1, 2]
BRIEF = {"epochs": 2, "cost_epochs": 1, "surrogate_epochs": 1, "ensemble": 2}
NUMBERS = ["score", "mean_weight", "expected_cost", "greedy_cost", "by_snips_score"]
MLP = {"model": "mlp", "hidden": [8], "epochs": 2}


def every_method():
    methods = oplbench.catalogue().query("kind == 'algorithm' and origin == 'built-in'")
    methods = methods[methods["name"] != "auto"]
    return [
        {"name": name, **({"epochs": 2} if "epochs" in settings else {})}
        | {key: BRIEF[key] for key in BRIEF if key in settings and name != "direct"}
        for name, settings in zip(methods["name"], methods["settings"], strict=True)
    ]


def campaign(name, folder):
    keys = {"name": name, "seeds": 1, "search": {"trials": 1}}
    if name == "real":
        log = {"name": "shop", "adapter": "log-table", "data": shop(300), **ROLES}
        return keys | {"datasets": log, "algorithms": ["logger", {"name": "ips", "epochs": 2}]}
    toy = {"name": "toy", **write_libsvm(folder, toy_data(name if name in KINDS else KINDS[0]))}
    if name in KINDS:
        return keys | {"datasets": toy, "logging": {"fraction": 0.2}, "algorithms": every_method()}
    algorithms = [{"name": name, **MLP} for name in ("ips", "vrcrm", "wce-s2bl")]
    algorithms.append({"name": "snips", "optimizer": "sgd", **MLP})
    logging = {"model": "mlp", "fraction": 0.2, "temperature": 3, "reward_rate": 0.5}
    return keys | {"datasets": toy, "logging": logging, "algorithms": algorithms}


def measure(name, folder, edition):
    """For each trial's key, what it is and its numbers."""
    lake, keys = folder / "lake", campaign(name, folder) | {"defaults": edition}
    table = oplbench.run(keys, lake=lake, ray=False, progress=False).table
    found = {}
    for trial in oplbench.Lake(lake).trials(name).to_dict("records"):
        numbers = [trial[column] for column in NUMBERS]
        if name == "real":
            estimates = oplbench.table(name, lake=lake, metrics="dr_reward").frame
            for frame in (table.frame, estimates):
                numbers += frame.loc[frame["algorithm"] == trial["algorithm"], "mean"].tolist()
        kept = [round(number, 6) for number in numbers if not np.isnan(number)]
        found[trial["key"]] = [f"{trial['algorithm']} on {name}", *kept]
    return found


def changed(found, stored):
    """Those with the same key and other numbers. The margin is for other processors' rounding."""
    return [
        what
        for key, (what, *numbers) in found.items()
        if key in stored and not np.allclose(numbers, stored[key][1:], rtol=1e-3, atol=1e-4)
    ]


if __name__ == "__main__":
    stored, found = json.loads(FILE.read_text()), {}
    for edition, name in product(EDITIONS, CAMPAIGNS):
        with tempfile.TemporaryDirectory() as folder:
            found |= measure(name, Path(folder), edition)
    if wrong := changed(found, stored):
        sys.exit(f"Other numbers under the same key, so raise a version first: {', '.join(wrong)}")
    lines = [f"{json.dumps(key)}: {json.dumps(stored.get(key, own))}" for key, own in found.items()]
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
