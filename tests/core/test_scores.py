"""Shared information, the contrastive score and the fusion, against closed forms."""

import math

import pytest
import torch
from torch.distributions import MultivariateNormal, Normal

from neuromvica.core.critic import Critic, logistic_loss
from neuromvica.core.fusion import Fusion, pair_correlations
from neuromvica.core.information import information, pointwise_information


def gaussian_pair(r, n=20_000):
    torch.manual_seed(0)
    a, b = torch.randn(2, 1, n, 1)
    return a, r * a + math.sqrt(1 - r * r) * b, torch.ones(1, n, 1)


def nats(own, partner, present):
    return float(information(pointwise_information(own, partner, present), present, 0))


@pytest.mark.parametrize("r", [0, 0.5, 0.95])
def test_information_is_that_of_a_gaussian_pair_however_each_is_bent(r):
    a, b, present = gaussian_pair(r)
    assert nats(a, b, present) == pytest.approx(-math.log(1 - r * r) / 2, abs=0.015)
    assert nats(a.exp(), b**3, present) == pytest.approx(nats(a, b, present), abs=1e-4)


def test_information_sees_views_that_only_swell_together():
    a, b, present = gaussian_pair(0)
    size = torch.randn_like(a).exp()
    assert nats(a * size, b * size, present) > 0.08


def test_ties_and_missing_samples_are_not_shared_signal():
    a, b, present = gaussian_pair(0)
    assert abs(nats(a.clamp_min(1), b.clamp_min(1), present)) < 0.002
    a[:, :5000] = b[:, :5000] = present[:, :5000] = 0
    assert abs(nats(a, b, present)) < 0.002


def test_the_score_starts_as_the_gaussian_log_ratio():
    a, b, present = gaussian_pair(0.8, 400_000)
    left, right = Critic(a, b, present).factors(a[:, :5], b[:, :5], torch.tensor([0]))
    scores = left @ right.mT
    grid = torch.cartesian_prod(a[0, :5, 0], b[0, :5, 0])
    joint = MultivariateNormal(torch.zeros(2), torch.tensor([[1, 0.8], [0.8, 1]])).log_prob(grid)
    expected = joint - Normal(0, 1).log_prob(grid).sum(1)
    torch.testing.assert_close(scores.flatten(), expected, atol=0.05, rtol=0.02)


def test_the_loss_is_least_at_the_log_ratio_and_ignores_neighbours():
    a, b, present = gaussian_pair(0.8, 1000)
    left, right = Critic(a, b, present).factors(a, b, torch.tensor([0]))
    scores = (left @ right.mT).detach()
    near = (torch.arange(1000)[:, None] - torch.arange(1000)).abs()

    def loss(values):
        return logistic_loss(values, torch.eye(1000)[None], present, near <= 2)

    assert all(loss(scores) < loss(x) for x in (scores + 0.3, scores - 0.3, scores / 2, scores * 2))
    assert loss(scores + 9 * (near == 2)) == loss(scores) != loss(scores + 9 * (near == 3))


def test_the_loss_in_blocks_has_the_value_and_gradient_of_the_whole(device, monkeypatch):
    monkeypatch.setattr("neuromvica.core.critic._AT_ONCE", 200)
    torch.manual_seed(0)
    left, right = (torch.randn(3, 9, 4).to(device, torch.double).requires_grad_() for _ in "lr")
    present, times = (torch.rand(3, 9, 1) < 0.8).to(left), torch.arange(9, device=device)
    near = (times[:, None] - times).abs() <= 1
    negatives = present.mT * ~near
    logits = left @ right.mT - negatives.sum(-1, True).log()
    whole = -logits.diagonal(0, 1, 2).sigmoid().log() - (negatives * (-logits).sigmoid().log()).sum(
        -1
    )
    losses = logistic_loss(left, right, present, near), (whole * present[..., 0]).mean()
    torch.testing.assert_close(*((x, *torch.autograd.grad(x, (left, right))) for x in losses))


def test_fusion_finds_each_views_loading_despite_missing_samples():
    torch.manual_seed(0)
    loadings, present = torch.tensor([0.9, 0.7, 0.5, 0.0])[:, None, None], torch.ones(4, 20_000, 1)
    present[0, :8000] = present[1, -8000:] = 0
    views = loadings * torch.randn(20_000, 1) + (1 - loadings**2).sqrt() * torch.randn(4, 20_000, 1)
    fusion = Fusion.fit(pair_correlations(views * present, present), present.sum((1, 2)))
    torch.testing.assert_close(fusion.loadings, loadings, atol=0.03, rtol=0)
