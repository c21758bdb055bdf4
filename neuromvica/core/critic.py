"""The contrastive score, a sum over components, and its logistic loss over all pairs."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from neuromvica.core.adam import zeros
from neuromvica.core.moments import TINY, average

_BUMPS = 12
_LIMIT = 6.0  # values beyond it score as if they were there, so one spike cannot rule a batch
_AT_ONCE = 1 << 22  # scores that exist together, unless one pair of views has more


class Critic:
    """psi_c(a, b) = phi(a)ᵀ M_c phi(b), with phi = (1, y, y², Gaussian bumps).

    M_c is the log ratio of a Gaussian pair, which differs by pair of views and starts at the
    correlation of (pairs, time, k) `own` and `partner`, plus a free part that all pairs share.
    """

    def __init__(self, own: Tensor, partner: Tensor, present: Tensor) -> None:
        self.scales = [(average(x**2, present) + TINY).rsqrt() for x in (own, partner)]
        correlation = average(own * partner, present) * self.scales[0] * self.scales[1]
        self.fisher = correlation.clamp(-0.9999, 0.9999).atanh().requires_grad_()
        self.free = zeros(own, own.shape[-1], _BUMPS + 3, _BUMPS + 3)
        self.centres = torch.linspace(-3, 3, _BUMPS).to(own)
        self.parameters = [self.fisher, self.free]

    def factors(self, own: Tensor, partner: Tensor, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """Two (len(pairs), time, width) factors. ``left @ right.mT`` scores all pairs of times."""
        a, b = (
            (x.index_select(0, pairs) * scale[pairs]).clamp(-_LIMIT, _LIMIT)
            for x, scale in zip((own, partner), self.scales, strict=True)
        )
        fisher = self.fisher.index_select(0, pairs)
        sinh, cosh = fisher.sinh(), fisher.cosh()
        singles = [(cosh.log() - (sinh * x).square()).sum(-1, keepdim=True) / 2 for x in (a, b)]
        mixed = torch.einsum("ptcf,cfg->ptcg", self._features(a), self.free)
        ones = torch.ones_like(singles[0])
        left = torch.cat([a * sinh * cosh, mixed.flatten(2), singles[0], ones], -1)
        return left, torch.cat([b, self._features(b).flatten(2), ones, singles[1]], -1)

    def _features(self, values: Tensor) -> Tensor:
        y = values[..., None]
        bumps = (y - self.centres).square().mul(-2).clamp_min(-20).exp()
        return torch.cat([torch.ones_like(y), y / 2, y * y / 8, bumps], -1)


def logistic_loss(left: Tensor, right: Tensor, present: Tensor, neighbours: Tensor) -> Tensor:
    """The mean loss of telling each sample's true partner from the other samples'.

    With the offset of minus log(number of negatives), the best score is the log ratio of the joint
    density to the product of the marginals. (time, time) `neighbours` are no negatives.
    """
    return _AllPairs.apply(left, right, present, (~neighbours).to(left.dtype)) / present.numel()


class _AllPairs(torch.autograd.Function):
    """The gradient is taken as each block of scores is made, so no score is kept or made twice."""

    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, present: Tensor, apart: Tensor) -> Tensor:
        offsets = (present[..., 0] @ apart).clamp_min(1).log().neg()[..., None]
        total, by_left, by_right = left.new_zeros(()), [], []
        size = max(1, _AT_ONCE // apart.numel())
        parts = (x.split(size) for x in (left, right, present, offsets))
        for rows, columns, seen, offset in zip(*parts, strict=True):
            logits, negatives = torch.baddbmm(offset, rows, columns.mT), seen * seen.mT * apart
            true = -logits.diagonal(0, 1, 2)
            total = total + (softplus(logits) * negatives).sum()
            total = total + (softplus(true) * seen[..., 0]).sum()
            # Far below zero the slope would be subnormal, which is slow to multiply on a CPU.
            slopes = logits.clamp_min_(-40).sigmoid_().mul_(negatives)
            slopes.diagonal(0, 1, 2).sub_(true.sigmoid() * seen[..., 0])
            by_left.append(slopes @ columns)
            by_right.append(slopes.mT @ rows)
        ctx.save_for_backward(torch.cat(by_left), torch.cat(by_right))
        return total

    @staticmethod
    def backward(ctx: Any, by_total: Tensor) -> tuple[Tensor | None, ...]:
        by_left, by_right = ctx.saved_tensors
        return by_total * by_left, by_total * by_right, None, None
