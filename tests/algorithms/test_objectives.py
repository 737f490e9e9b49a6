"""Each method's objective, against enumeration or a value worked out on paper."""

import numpy as np
import pytest
import torch

from oplbench import UserError
from oplbench.algorithms import Adam
from oplbench.algorithms.methods.ips import Ips, percentile_clip
from oplbench.algorithms.methods.poem import Poem, lambda_star
from oplbench.algorithms.methods.references import Supervised
from oplbench.algorithms.methods.s2bl import WceS2bl
from oplbench.algorithms.methods.vrcrm import Vrcrm, divergence_bound
from oplbench.datasets import BanditLog, Categorical, MultiLabel
from support import all_actions, instantiate, probability_of

SPACES = [Categorical(4), MultiLabel(2)]
COUNTS = np.array([1, 2, 3, 6])
COSTS = np.array([1.0, 0.0, 0.5, 0.25])


def make_log(space, action, propensity, cost, context=None):
    context = np.zeros(len(cost), dtype=int) if context is None else np.array(context)
    return BanditLog(
        space=space,
        contexts=np.eye(context.max() + 1),
        context=context,
        action=action,
        log_propensity=np.log(propensity),
        cost=cost,
        max_cost=1,
    )


def exhaustive_log(space):
    """One context whose four actions appear exactly as often as the logger takes them."""
    rows = np.repeat(np.arange(4), COUNTS)
    return make_log(space, all_actions(space).numpy()[rows], COUNTS[rows] / 12, COSTS[rows])


def with_policy(method, log, **settings):
    """The method with fixed logits, their probabilities over all actions, and the whole log."""
    algorithm = instantiate(method, log, **settings)
    logits = torch.linspace(0.9, -0.4, log.space.size)
    with torch.no_grad():
        algorithm.policy.first.bias[0, :, 0] = logits
    policy = np.array([probability_of(log.space, logits, a) for a in all_actions(log.space)])
    (batch,) = algorithm.logs.in_order(rewarded=False)
    return algorithm, policy, batch


def loss_of(algorithm, batch):
    return algorithm.loss(algorithm.policy(batch), batch)


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize(("baseline", "shift"), [(0, 0), ("max", 1), ("mean", 1 / 3), (0.9, 0.9)])
def test_unclipped_ips_is_the_policys_true_cost(space, baseline, shift):
    algorithm, policy, batch = with_policy(Ips, exhaustive_log(space), clip=1e6, baseline=baseline)
    assert loss_of(algorithm, batch).item() == pytest.approx(policy @ COSTS - shift, abs=1e-6)


@pytest.mark.parametrize("space", SPACES)
def test_clipping_caps_each_actions_probability(space):
    algorithm, policy, batch = with_policy(Ips, exhaustive_log(space), clip=1.5, baseline=2)
    capped = np.minimum(policy, 1.5 * COUNTS / 12)
    assert (capped < policy).any()
    assert loss_of(algorithm, batch).item() == pytest.approx(capped @ (COSTS - 2))


def test_a_weight_too_large_for_float32_is_clipped_without_harm():
    log = make_log(Categorical(2), [0, 1], [1e-200, 0.5], [0.0, 0.0])
    algorithm, _, batch = with_policy(Ips, log, clip=10)
    (gradient,) = torch.autograd.grad(loss_of(algorithm, batch), algorithm.policy.first.bias)
    assert gradient.isfinite().all()


def test_percentile_clip():
    def clip(propensities):
        return percentile_clip(make_log(Categorical(2), [0] * 11, propensities, [0.0] * 11))

    assert clip(2.0 ** -np.arange(11)) == pytest.approx(2**8)
    assert clip([0.5] * 11) == pytest.approx(np.e)


def test_lambda_star_zeroes_the_loggers_objective():
    # Costs less their maximum are −1, −1, 0, 0: mean −1/2, deviation 1/√3, n = 4.
    log = make_log(Categorical(2), [0] * 4, [0.5] * 4, [0.0, 0.0, 1.0, 1.0])
    assert lambda_star(log) == pytest.approx(3**0.5)
    assert lambda_star(make_log(Categorical(2), [0] * 4, [0.5] * 4, [0.0] * 4)) == 0


@pytest.mark.parametrize("space", SPACES)
def test_poems_bound_touches_its_objective_at_the_anchor_and_lies_above_it_elsewhere(space):
    log = exhaustive_log(space)
    algorithm, policy, batch = with_policy(Poem, log, clip=2, kappa=0.3)
    lam, bias = 0.3 * lambda_star(log), algorithm.policy.first.bias

    def objective():
        u = algorithm.terms(algorithm.policy(batch), batch)
        return u.mean() + lam * u.std() / 12**0.5

    u = np.repeat((COSTS - 1) * np.minimum(policy * 12 / COUNTS, 2), COUNTS)
    algorithm.anchor()
    bound = loss_of(algorithm, batch)
    assert bound.item() == pytest.approx(u.mean() + lam * u.std(ddof=1) / 12**0.5, abs=1e-6)
    torch.testing.assert_close(*(torch.autograd.grad(y, bias) for y in (bound, objective())))
    generator = torch.Generator().manual_seed(0)
    for _ in range(20):
        bias.data.normal_(generator=generator)
        assert loss_of(algorithm, batch) > objective()


@pytest.mark.parametrize("space", SPACES)
def test_supervised_loss_is_the_cross_entropy(space):
    algorithm, policy, batch = with_policy(Supervised, exhaustive_log(space))
    assert loss_of(algorithm, batch).item() == pytest.approx(-COUNTS / 12 @ np.log(policy))


@pytest.mark.parametrize("space", SPACES)
def test_unbiased_wce_is_truncated_ips_plus_the_true_reverse_kl(space):
    settings = {"form": "unbiased", "lam": 0.7, "nu": 0.2}
    algorithm, policy, batch = with_policy(WceS2bl, exhaustive_log(space), **settings)
    logger = COUNTS / 12
    risk = (logger * policy / np.maximum(logger, 0.2)) @ (COSTS - 1)
    kl = logger @ np.log(logger / policy)
    assert loss_of(algorithm, batch).item() == pytest.approx(risk + 0.7 * kl, abs=1e-6)


def two_context_log(cost):
    """Two equally likely contexts under the loggers (0.8, 0.2) and (0.2, 0.8)."""
    action, propensity = [0, 0, 0, 0, 1, 0, 1, 1, 1, 1], [0.8] * 4 + [0.2] * 2 + [0.8] * 4
    return make_log(Categorical(2), action, propensity, cost, context=[0] * 5 + [1] * 5)


@pytest.mark.parametrize(("form", "favourite"), [("per-action", 16 / 17), ("unbiased", 0.8)])
def test_the_posters_wce_sharpens_the_logger_where_the_unbiased_form_clones_it(form, favourite):
    # Two rewards, both equal to the baseline: all that is learnt comes from rows without any.
    log = two_context_log([1.0, 1.0] + [np.nan] * 8)
    algorithm = instantiate(WceS2bl, log, form=form, lam=1, lr=0.05)
    for _ in range(300):
        algorithm.epoch()
    (batch,) = algorithm.logs.in_order(rewarded=False)
    found = algorithm.policy(batch).softmax(-1)[[0, 9], 0].diagonal()
    assert found.tolist() == pytest.approx([favourite] * 2, abs=1e-3)


def test_per_action_wce_on_paper():
    algorithm = instantiate(WceS2bl, two_context_log([0.0] * 10))
    (batch,) = algorithm.logs.in_order(rewarded=False)
    # Each action has five rows of mean propensity 0.68, and the policy is uniform.
    found = algorithm.regulariser(algorithm.policy(batch), batch)
    assert found.item() == pytest.approx(2 * 0.68 * np.log(2))


def test_on_label_sets_the_floor_is_a_quantile_of_the_propensities():
    for quantile, floor in ((0, 1 / 12), (0.4, 3 / 12), (1, 6 / 12)):
        algorithm = instantiate(WceS2bl, exhaustive_log(MultiLabel(2)), nu_quantile=quantile)
        assert algorithm.log_nu.exp().item() == pytest.approx(floor)


def test_wce_refuses_centred_costs():
    with pytest.raises(UserError, match="baseline: this method needs costs of at most 0"):
        instantiate(WceS2bl, exhaustive_log(Categorical(4)), baseline="mean")


def test_the_divergence_bound_is_tight_at_twice_the_weight_and_lower_elsewhere():
    fake_counts = np.array([4, 4, 3, 1])
    weight = torch.tensor(fake_counts / COUNTS)
    real, fake = (np.repeat(np.arange(4), counts) for counts in (COUNTS, fake_counts))
    d2 = (fake_counts**2 / COUNTS).sum() / 12
    assert divergence_bound(2 * weight[real], 2 * weight[fake]) == pytest.approx(d2 - 1)
    for critic in 2 * weight + torch.randn(20, 4, generator=torch.Generator().manual_seed(0)):
        assert divergence_bound(critic[real], critic[fake]) < d2 - 1


@pytest.mark.parametrize("space", SPACES)
def test_the_critic_finds_the_true_divergence(space):
    log = exhaustive_log(space)
    algorithm, policy, batch = with_policy(Vrcrm, log.select(np.tile(np.arange(12), 80)))
    solver, real = Adam(algorithm.critic.parameters(), torch.tensor([0.01])), batch.action
    bounds = []
    for _ in range(400):
        fake = algorithm.generate(batch, algorithm.logs.uniform(algorithm.noise, len(batch)))
        bounds.append(divergence_bound(*algorithm.critic(batch, space.encode(real), fake.detach())))
        solver.descend(-bounds[-1])
    truth = (policy**2 / (COUNTS / 12)).sum() - 1
    assert torch.cat(bounds[-150:]).mean().item() == pytest.approx(truth, rel=0.05)


def test_the_default_threshold_is_a_multiple_of_the_loggers_perplexity():
    uniform = make_log(Categorical(4), range(4), [0.25] * 4, COSTS)
    assert instantiate(Vrcrm, uniform, relative_threshold=0.5).threshold == pytest.approx(2)


@pytest.mark.parametrize("space", SPACES)
def test_vrcrm_keeps_the_true_divergence_near_its_threshold_and_is_ips_below_it(space):
    log = exhaustive_log(space).select(np.tile(np.arange(12), 40))

    def learn(method, **settings):
        shared = {"optimizer": "adam", "baseline": "mean", "lr": 0.02, "batch_size": 240}
        algorithm = instantiate(method, log, clip=100, **shared, **settings)
        for _ in range(200):
            algorithm.epoch()
        logits = algorithm.policy(algorithm.logs.in_order(rewarded=False)[0])[0, 0].detach()
        return np.array([probability_of(space, logits, action) for action in all_actions(space)])

    plain, held = learn(Ips), learn(Vrcrm, threshold=1, divergence_lr=0.01)
    assert np.array_equal(learn(Vrcrm, threshold=1e9), plain)
    # Left alone, IPS puts all mass on the free action, where d₂ − 1 = 5.
    assert (plain**2 @ (12 / COUNTS) - 1) > 4.5
    assert 0.5 < (held**2 @ (12 / COUNTS) - 1) < 1.3
    assert held @ COSTS < COUNTS / 12 @ COSTS
