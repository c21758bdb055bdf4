"""How much information a component shares with its partner, whatever its scalar distortion."""

import torch
from torch import Tensor

from neuromvica.core.moments import TINY, average, standardise

N_PARAMETERS = 4  # beyond those of independence


def gaussian_scores(values: Tensor, present: Tensor) -> Tensor:
    """Replace each component's values by the Gaussian quantiles of their ranks."""
    ordered, order = values.masked_fill(present == 0, torch.inf).mT.sort()
    ordered = ordered.contiguous()
    # Equal values share their mean rank: ranking them by time would look like shared signal.
    twice = torch.searchsorted(ordered, ordered) + torch.searchsorted(ordered, ordered, right=True)
    ranks = torch.empty_like(ordered).scatter_(-1, order, twice.to(ordered.dtype) / 2).mT
    share = torch.where(present > 0, ranks / present.sum(1, keepdim=True).clamp_min(1), 0.5)
    return standardise(torch.special.ndtri(share), present)


def pointwise_information(own: Tensor, partner: Tensor, present: Tensor) -> Tensor:
    """(pairs, time, k) log p(own | partner) - log p(own) in nats, zero where missing.

    Both are ranked, and `own` is modelled as a Gaussian whose mean and log variance follow its
    partner's value and size. So views that are uncorrelated but swell together count too. The mean
    over time is a lower bound on mutual information, once `optimism` is taken off.
    """
    u, v = (gaussian_scores(x, present).mT[..., None].double() for x in (own, partner))
    mask = present[:, None].double()
    design = torch.cat([torch.ones_like(v), v, (v * v + 0.25).sqrt()], -1) * mask
    projector = torch.linalg.pinv(design.mT @ design, hermitian=True) @ design.mT
    power = (u - design @ (projector @ u)).square() + 1e-8
    log_variance = ((power * mask).sum(-2, keepdim=True) / mask.sum(-2, keepdim=True) + TINY).log()
    log_variance = log_variance.nan_to_num()
    for _ in range(4):  # Fisher scoring
        step = design @ (projector @ (power / log_variance.exp() - 1))
        log_variance = log_variance + step.clamp(-1, 1)
    nats = (u * u - log_variance - power / log_variance.exp()) * mask * (u != 0).any(-2, True) / 2
    return nats[..., 0].mT.to(own.dtype)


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
