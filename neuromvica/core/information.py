"""How much information a component shares with its partner, whatever its scalar distortion."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from neuromvica.core.moments import TINY, average, standardise
from neuromvica.core.products import argsort

N_PARAMETERS = 4  # beyond those of independence


def gaussian_scores(values: Tensor, present: Tensor) -> Tensor:
    """Replace each component's values by the Gaussian quantiles of their ranks."""
    rows = values.masked_fill(present == 0, torch.inf).mT.contiguous()
    ordered = rows.gather(-1, order := argsort(rows))
    places = torch.arange(values.shape[1], device=values.device)
    shares = ((places + 0.5) / present.sum(1, keepdim=True).clamp_min(1)).to(values.dtype)
    quantiles = torch.special.ndtri(torch.where(shares < 1, shares, 0.5)).expand_as(ordered)
    # Equal values share a rank: ranking them by time would look like shared signal.
    if (tied := (ordered[..., 1:] == ordered[..., :-1]) & ordered[..., 1:].isfinite()).any():
        quantiles = quantiles.gather(-1, (places * ~pad(tied, (1, 0))).cummax(-1)[0])
    return standardise(torch.empty_like(rows).scatter_(-1, order, quantiles).mT, present)


def pointwise_information(own: Tensor, partner: Tensor, present: Tensor) -> Tensor:
    """(pairs, time, k) log p(own | partner) - log p(own) in nats, zero where missing.

    Both are ranked, and `own` is modelled as a Gaussian whose mean and log variance follow its
    partner's value and size. So views that are uncorrelated but swell together count too. The mean
    over time is a lower bound on mutual information, once `optimism` is taken off.
    """
    own, partner = (gaussian_scores(x, present) for x in (own, partner))
    return scored_information(own, partner, present)


def scored_information(own: Tensor, partner: Tensor, present: Tensor) -> Tensor:
    """`pointwise_information` of values that are `gaussian_scores` already."""
    u, v = own.mT[:, :, None], partner.mT[:, :, None]
    mask = present.mT[:, None]
    design = torch.cat([torch.ones_like(v), v, (v * v + 0.25).sqrt()], -2) * mask
    inverse = torch.linalg.pinv(design @ design.mT, rtol=1e-5, hermitian=True)

    def fitted(targets: Tensor) -> Tensor:
        return (((targets * design).sum(-1)[..., None, :] @ inverse).mT * design).sum(-2, True)

    power = (u - fitted(u)).square() + 1e-8
    log_variance = ((power * mask).sum(-1, True) / mask.sum(-1, True).clamp_min(1) + TINY).log()
    for _ in range(3):  # Fisher scoring
        log_variance = log_variance + fitted(power / log_variance.exp() - 1).clamp(-1, 1)
    nats = (u * u - log_variance - power / log_variance.exp()) * mask * (u != 0).any(-1, True) / 2
    return nats[:, :, 0].mT


def information(pointwise: Tensor, present: Tensor, memory: int) -> Tensor:
    """(k,) nats that a view shares with its partner, less what fitting gains by chance."""
    counts = present.sum(1)
    optimism = N_PARAMETERS * (1 + memory) / (2 * counts.clamp_min(1))
    return ((average(pointwise, present)[:, 0] - optimism) * counts).sum(0) / counts.sum()


def z_score(gains: Tensor, memory: int) -> float:
    """How many standard errors the mean of (time,) dependent `gains` lies above zero."""
    length = 2 * memory + 1
    blocks = gains[: len(gains) // length * length].view(-1, length).mean(1)
    if len(blocks) < 4:
        return 0.0
    return float(blocks.mean() / (blocks.std() + TINY) * len(blocks) ** 0.5)


def negentropy(values: Tensor, present: Tensor) -> Tensor:
    """(views, k) nats of departure from a Gaussian, by Hyvärinen's two bounded functions."""
    u = standardise(values, present)
    bell = (u * u / -2).clamp_min(-30).exp()
    odd, even = average(u * bell, present), average(bell, present) - 0.5**0.5
    return (36 / (8 * 3**0.5 - 9) * odd.square() + 24 / (16 * 3**0.5 - 27) * even.square())[:, 0]
