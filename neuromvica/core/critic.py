"""The contrastive score, a sum over components, and its logistic loss over all pairs."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from neuromvica.core.flow import zeros
from neuromvica.core.moments import TINY, average

_BUMPS = 12
_LIMIT = 6.0  # values beyond it score as if they were there, so one spike cannot rule a batch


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

    def scores(self, own: Tensor, partner: Tensor, pairs: Tensor) -> Tensor:
        """(len(pairs), time, time) scores of each sample of `own` with each of `partner`."""
        a, b = (
            (x[pairs] * scale[pairs]).clamp(-_LIMIT, _LIMIT)
            for x, scale in zip((own, partner), self.scales, strict=True)
        )
        fisher = self.fisher[pairs]
        sinh, cosh = fisher.sinh(), fisher.cosh()
        singles = [(cosh.log() - (sinh * x).square()).sum(-1, keepdim=True) / 2 for x in (a, b)]
        mixed = torch.einsum("ptcf,cfg->ptcg", self._features(a), self.free)
        left = torch.cat([a * sinh * cosh, mixed.flatten(2)], -1)
        right = torch.cat([b, self._features(b).flatten(2)], -1)
        return torch.baddbmm(singles[0] + singles[1].mT, left, right.mT)

    def _features(self, values: Tensor) -> Tensor:
        y = values[..., None]
        bumps = (y - self.centres).square().mul(-2).clamp_min(-20).exp()
        return torch.cat([torch.ones_like(y), y / 2, y * y / 8, bumps], -1)


def logistic_loss(scores: Tensor, present: Tensor, neighbours: Tensor) -> Tensor:
    """(pairs, time) loss of telling each sample's true partner from the other samples'.

    With the offset of minus log(number of negatives), the best score is the log ratio of the joint
    density to the product of the marginals. (time, time) `neighbours` are no negatives.
    """
    negatives = present.mT * ~neighbours
    logits = scores - negatives.sum(-1, keepdim=True).clamp_min(1).log()
    loss = softplus(-logits.diagonal(0, 1, 2)) + (softplus(logits) * negatives).sum(-1)
    return loss * present[..., 0]
