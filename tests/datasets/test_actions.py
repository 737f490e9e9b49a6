"""Every closed form of the action spaces, against a sum over all actions."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from oplbench.datasets import Categorical, MultiLabel
from support import all_actions, probability_of

SPACES = [Categorical(4), MultiLabel(3)]


@st.composite
def policies(draw):
    space = draw(st.sampled_from([Categorical, MultiLabel]))(draw(st.integers(2, 4)))
    logits = st.lists(st.floats(-8, 8), min_size=space.size, max_size=space.size)
    return space, *(torch.tensor(draw(logits), dtype=torch.float64) for _ in range(2))


def enumerate_policy(space, logits):
    return np.array([probability_of(space, logits, action) for action in all_actions(space)])


@given(policies())
def test_log_prob_is_the_definition_and_sums_to_one(case):
    space, logits, _ = case
    found = space.log_prob(logits, all_actions(space)).exp().numpy()
    assert found == pytest.approx(enumerate_policy(space, logits))
    assert found.sum() == pytest.approx(1)


@given(policies())
def test_greedy_action_is_a_most_probable_one(case):
    space, logits, _ = case
    best = enumerate_policy(space, logits).max()
    assert probability_of(space, logits, space.greedy(logits)) == pytest.approx(best)


@given(policies())
def test_expected_cost(case):
    space, logits, other = case
    label = space.greedy(other)
    mistakes = [(action != label).sum().item() for action in all_actions(space)]
    assert space.cost(all_actions(space), label).tolist() == mistakes
    assert max(mistakes) == space.max_cost
    expected = enumerate_policy(space, logits) @ mistakes
    assert space.expected_cost(logits, label).item() == pytest.approx(expected)


@given(policies())
def test_divergences(case):
    space, logits, other = case
    p, q = enumerate_policy(space, logits), enumerate_policy(space, other)
    assert space.kl(logits, other).item() == pytest.approx((p * np.log(p / q)).sum(), abs=1e-9)
    assert space.log_d2(logits, other).exp().item() == pytest.approx((p**2 / q).sum())
    assert space.log_largest_weight(logits, other).exp().item() == pytest.approx((p / q).max())


@given(policies())
def test_logits_undo_probabilities(case):
    space, logits, _ = case
    again = space.logits(space.probabilities(logits))
    assert enumerate_policy(space, again) == pytest.approx(enumerate_policy(space, logits))


@pytest.mark.parametrize("space", SPACES)
def test_samples_follow_the_policy(space):
    logits = torch.linspace(-1, 1.5, space.size)
    uniform = torch.rand(40_000, space.size, generator=torch.Generator().manual_seed(0))
    drawn = space.encode(space.sample(logits, uniform))
    counts = [(drawn == space.encode(action)).all(1).sum() for action in all_actions(space)]
    assert chisquare(counts, 40_000 * enumerate_policy(space, logits)).pvalue > 0.01


@pytest.mark.parametrize("space", SPACES)
def test_straight_through_has_the_exact_value_and_the_soft_gradient(space):
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(50, space.size, generator=generator, requires_grad=True)
    uniform, direction = torch.rand(2, 50, space.size, generator=generator)
    hard, soft = (space.relaxed_sample(logits, uniform, 0.7, hard=h) for h in (True, False))
    assert torch.equal(hard, space.encode(space.sample(logits, uniform)))
    assert ((soft > 0) & (soft < 1)).all()
    through_hard, through_soft = (torch.autograd.grad(y, logits, direction) for y in (hard, soft))
    torch.testing.assert_close(through_hard, through_soft)
    torch.testing.assert_close(space.relaxed_sample(logits, uniform, 1e-5, hard=False), hard)


@pytest.mark.parametrize("space", SPACES)
def test_extreme_logits_and_noise_stay_finite(space):
    logits = torch.linspace(-3000, 3000, space.size)
    assert space.log_prob(logits, all_actions(space)).isfinite().all()
    assert space.log_d2(logits, -logits).isfinite()
    noise = torch.tensor([[0.0], [1.0]]).expand(2, space.size)
    assert space.relaxed_sample(logits, noise, 1, hard=False).isfinite().all()


@pytest.mark.parametrize("space", SPACES)
def test_a_deterministic_policy_has_probabilities_zero_and_one(space):
    actions = all_actions(space)
    logits = space.logits(space.encode(actions[1]))
    assert space.log_prob(logits, actions).exp().tolist() == np.eye(len(actions))[1].tolist()
    assert space.expected_cost(logits, actions[1]) == 0
    assert space.kl(logits, torch.zeros(space.size)).exp() == pytest.approx(len(actions))
