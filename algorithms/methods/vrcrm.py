"""VRCRM: IPS, held near the logger by an adversarial estimate of their divergence."""

from itertools import islice

import torch
from torch import Tensor, nn

from oplbench.algorithms.base import register
from oplbench.algorithms.gradient import Baseline, GradientAlgorithm
from oplbench.algorithms.methods.ips import Ips
from oplbench.algorithms.packed.logs import Batch, PackedLogs
from oplbench.algorithms.packed.networks import ContextLayer, Dense
from oplbench.algorithms.packed.optimizers import Adam
from oplbench.algorithms.settings import Choice, Float, Int


@register
class Vrcrm(Ips):
    """After each IPS step, pushes a critic's lower bound on d₂ − 1 back under a threshold."""

    name = "vrcrm"
    citation = (
        "Wu and Wang, Variance regularized counterfactual risk minimization via variational "
        "divergence minimization, ICML 2018"
    )

    optimizer = GradientAlgorithm.optimizer
    # At higher rates the two players swing widely, and the search picks a lucky swing.
    lr = GradientAlgorithm.lr.when(model="mlp", optimizer="adam", default=2e-3, search=(1e-3, 3e-3))
    baseline = Baseline("mean")
    divergence_steps = Int(5, at_least=0, at_most=1000)
    # d₂ grows with the number of actions that the logger explores, so unless a threshold is
    # given, it is a multiple of the logger's perplexity.
    threshold = Float(None, at_least=0, optional=True)
    relative_threshold = Float(0.3, search=(0.03, 3), log=True, at_least=0).only_when(
        threshold=None
    )
    divergence_lr = Float(3e-4, search=(1e-4, 1e-3), log=True, above=0)
    gumbel = Choice("hard", ["hard", "soft"])
    gumbel_temperature = Float(1, above=0)
    critic_lr = Float(1e-2, above=0)
    critic_width = Int(64, at_least=1, at_most=65_536)

    def setup(self) -> None:
        super().setup()
        if self.threshold is None:
            entropy = self.logs.per_member([-log.log_propensity.mean() for log in self.logs.each])
            self.threshold = self.relative_threshold * entropy.exp()
        self.critic = Critic(self.logs, self.critic_width, standardize=self.standardize)
        self.critic_solver = Adam(self.critic.parameters(), self.critic_lr)
        self.divergence_solver = Adam(self.policy.parameters(), self.divergence_lr)
        self.real = self.logs.batches("divergence", self.batch_size, rewarded=False)
        self.noise = self.logs.random_streams("gumbel")

    def step(self, batch: Batch) -> None:
        """Algorithm 2."""
        super().step(batch)
        self.minimise_divergence()

    def minimise_divergence(self) -> None:
        """Algorithm 1. The critic moves first, since a stale one passes any threshold."""
        # Draw for every round now, so no member's stream depends on when its mates stop.
        batches = list(islice(self.real, self.divergence_steps))
        noises = [self.logs.uniform(self.noise, len(batch)) for batch in batches]
        above = torch.ones_like(self.threshold, dtype=torch.bool)
        for batch, noise in zip(batches, noises, strict=True):
            real, fake = self.space.encode(batch.action), self.generate(batch, noise)
            bound = divergence_bound(*self.critic(batch, real, fake.detach()))
            self.critic_solver.descend(-bound, where=above)
            if batch is batches[0]:
                self.record("critic_divergence", bound)
            above = above & (bound >= self.threshold)
            if not above.any():
                break
            (on_fake,) = self.critic(batch, fake)
            self.divergence_solver.descend(on_fake.mean(0), where=above)

    def generate(self, batch: Batch, noise: Tensor) -> Tensor:
        temperature, hard = self.gumbel_temperature[:, None], self.gumbel == "hard"
        return self.space.relaxed_sample(self.policy(batch), noise, temperature, hard=hard)


def divergence_bound(on_real: Tensor, on_fake: Tensor) -> Tensor:
    """F = E_π[T] − E_logger[f*(T)], where f(t) = t² − 1. At T = 2w it equals d₂ − 1."""
    return on_fake.mean(0) - (on_real.square() / 4 + 1).mean(0)


class Critic(nn.Module):
    """T(x, y): one hidden layer on the features and the encoded action."""

    def __init__(self, logs: PackedLogs, width: int, *, standardize: bool) -> None:
        super().__init__()
        self.context = ContextLayer(logs, width, "critic context", standardize=standardize)
        self.action = Dense(logs, logs.space.size, width, "critic action")
        self.output = Dense(logs, width, 1, "critic output")
        # T = 2 is right while the policy is the logger.
        nn.init.constant_(self.output.bias, 2)

    def forward(self, batch: Batch, *actions: Tensor) -> list[Tensor]:
        context = self.context(batch)
        return [self.output((context + self.action(y)).relu_())[..., 0] for y in actions]
