"""EconML's doubly robust policy forest, and the settings among which it is tuned."""

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression

from .peer_search import log_uniform, one_of


class EconmlLearners:
    """It takes no logged propensities, so it fits a model of the very form of the logger's."""

    title, package = "EconML", "econml"
    defaults = ({"max_depth": None, "min_samples_leaf": 5, "min_impurity_decrease": 0.0},)

    def __init__(self, log, seed, samples):
        self._log, self._seed = log, seed
        self._is_even = not np.ptp(log.log_propensity)

    def draw(self, rng):
        return {
            "max_depth": one_of(rng, 2, 3, 4, 6),
            "min_samples_leaf": round(log_uniform(rng, 20, 1000)),
            "min_impurity_decrease": one_of(rng, 0.0, 1e-4, 1e-3),
        }

    def fit(self, settings):
        from econml.policy import DRPolicyForest  # only the peers' environment has it

        log = self._log
        forest = DRPolicyForest(
            model_regression=HistGradientBoostingRegressor(max_depth=3, early_stopping=True),
            model_propensity=DummyClassifier() if self._is_even else LogisticRegression(),
            n_jobs=1,
            random_state=self._seed,
            **settings,
        ).fit(log.max_cost - log.cost, log.action.copy(), X=log.features.astype(float))
        return [lambda features: np.eye(log.space.size)[forest.predict(features.astype(float))]]
