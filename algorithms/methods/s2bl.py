"""Semi-supervised batch learning: truncated IPS plus a regulariser that needs no rewards."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor

from oplbench.algorithms.base import register
from oplbench.algorithms.gradient import Baseline, GradientAlgorithm
from oplbench.algorithms.packed.logs import Batch
from oplbench.algorithms.settings import Choice, Float
from oplbench.datasets.actions import MultiLabel
from oplbench.datasets.log import LogKind


@register
class WceS2bl(GradientAlgorithm):
    """Minimises mean(c·π/max(ν, p)) on rewarded rows, plus λ times a cross-entropy on all rows."""

    name = "wce-s2bl"
    citation = "Semi-supervised batch learning from logged data (poster), Algorithm 1"
    learns_without_costs = True

    baseline = Baseline("max", centred=False)
    form = Choice("per-action", ["per-action", "unbiased"]).when(
        space="multi-label", default="unbiased"
    )
    lam = Float(0.5, search=(0.02, 10), log=True, at_least=0).when(
        form="unbiased", default=0.1, search=(3e-3, 3)
    )
    # Among 2^L actions every propensity is tiny, so there ν is a quantile of them.
    nu = Float(1e-3, above=0, at_most=1, optional=True).when(space="multi-label", default=None)
    nu_quantile = Float(0.75, search=(0.1, 0.95), at_least=0, at_most=1).only_when(nu=None)

    def setup(self) -> None:
        self.rewarded = self.logs.batches("rewarded", self.batch_size, rewarded=True)
        if self.nu is None:
            ranked = self.logs.per_member([np.sort(log.log_propensity) for log in self.logs.each])
            rank = (self.nu_quantile * (ranked.shape[1] - 1)).round().long()
            self.log_nu: Tensor = ranked.gather(1, rank[:, None])[:, 0]
        else:
            self.log_nu = self.nu.log()

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        rewarded = next(self.rewarded)
        risk = self.truncated_ips(self.policy(rewarded), rewarded)
        return risk + self.lam * self.regulariser(logits, batch)

    def truncated_ips(self, logits: Tensor, batch: Batch) -> Tensor:
        return (batch.cost * (batch.log_prob(logits) - self.log_p(batch)).exp()).mean(0)

    def regulariser(self, logits: Tensor, batch: Batch) -> Tensor:
        if self.form == "unbiased":
            # KL(logger ‖ π), as the logged actions are the logger's samples.
            return (batch.log_propensity - batch.log_prob(logits)).mean(0)
        # The poster's Σₐ (1/mₐ) Σ −p·log π, where mₐ rows of the batch logged action a.
        logged = self.space.encode(batch.action)
        peers = (logged * logged.sum(0)).sum(-1)
        return (-self.log_p(batch).exp() * batch.log_prob(logits) / peers).sum(0)

    def log_p(self, batch: Batch) -> Tensor:
        """log max(ν, p)."""
        return batch.log_propensity.maximum(self.log_nu)

    @classmethod
    def declines(cls, log: LogKind, settings: Mapping[str, Any]) -> str | None:
        if settings["form"] == "per-action" and isinstance(log.space, MultiLabel):
            return "form: per-action needs actions that recur in a batch, and label sets rarely do"
        return super().declines(log, settings)
