"""Generated logs of a shop, as DataFrames."""

import numpy as np
import pandas as pd
from scipy.special import expit

from oplbench.common.validation import explained
from oplbench.datasets.readers.log_table import LogTable

ROLES = {"action": "item", "propensity": "p", "reward": "click"}
ITEMS = np.array(["café", "hat", "red shoe"])


def shop(rows=60, seed=0, sharpness=1.0):
    """A softmax logger that looks at age and price. Clicks depend on the city and the item."""
    rng = np.random.default_rng(seed)
    age, price = rng.integers(18, 80, rows), rng.lognormal(3, 1, rows).round(2)
    city = rng.integers(3, size=rows)
    logits = sharpness * np.column_stack([(age - 50) / 20, np.log(price) - 3, np.zeros(rows)])
    chances = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    item = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    return pd.DataFrame(
        {
            "age": age,
            "unit_price": price,
            "city": np.array(["Köln", "Paris", "São Paulo"])[city],
            "member": rng.random(rows) < 0.4,
            "item": ITEMS[item],
            "p": chances[np.arange(rows), item].round(9),
            "click": (rng.random(rows) < np.where(item == city, 0.6, 0.2)).astype(int),
        }
    )


def load(source, **options):
    """Through `log-table`. An option of None is left out."""
    where = "data" if isinstance(source, pd.DataFrame | dict) else "path"
    given = {key: value for key, value in (ROLES | options).items() if value is not None}
    with explained():
        return LogTable(**{where: source}, **given).load()


def column(data, name):
    """A column of the three logs, in the order of the user's rows."""
    logs = [data.train, data.validation, data.test]
    order = np.concatenate([log.context for log in logs]).argsort()
    return np.concatenate([getattr(log, name) for log in logs])[order]


def trial(chance=expit, rows=10_000):
    """Clicks depend on x alone, so no policy is better than another. `chance` is of treatment."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    treated = rng.random(rows) < chance(x)
    return pd.DataFrame(
        {
            "x": x,
            "item": np.where(treated, "treated", "control"),
            "p": np.where(treated, chance(x), 1 - chance(x)),
            "treatment": chance(x),
            "click": (rng.random(rows) < expit(-1 - x)).astype(int),
        }
    )


OFFERS = np.array(["card", "loan", "none"])


def bank(rows=3000, seed=0, *, barring=False, personal=0.0):
    """An even experiment. A loan earns 0.5, a card 0.3 (and `personal` more if x > 0), none 0.1.

    With `barring`, a third of the customers may not be offered a loan.
    """
    rng = np.random.default_rng(seed)
    x, may_borrow = rng.normal(size=rows).round(3), (rng.random(rows) < 2 / 3) | (not barring)
    item = np.where(may_borrow, rng.integers(3, size=rows), 2 * rng.integers(2, size=rows))
    chance = np.array([0.3, 0.5, 0.1])[item] + personal * (item == 0) * (x > 0)
    frame = pd.DataFrame(
        {
            "x": x,
            "item": OFFERS[item],
            "p": np.where(may_borrow, 1 / 3, 1 / 2),
            "click": (rng.random(rows) < chance).astype(int),
        }
    )
    offers = np.where(may_borrow, "card|loan|none", "card|none")
    return frame.assign(offers=offers) if barring else frame


def sampled(rows, share=0.25):
    """All the clicks, and so many of the other rows, with their weights."""
    kept = (rows["click"] > 0) | (np.random.default_rng(1).random(len(rows)) < share)
    return rows[kept].assign(w=np.where(rows["click"][kept], 1, 1 / share)).reset_index(drop=True)
