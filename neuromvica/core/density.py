"""An adaptive density for each component, as its departure from a Gaussian."""

from dataclasses import dataclass

import torch
from torch import Tensor

from neuromvica.core.moments import TINY
from neuromvica.core.products import chunk_size

_PEAK = 0.04  # squared width of the sharpest peak that the density can have
_DAMPING = 25.0  # in samples


@dataclass(frozen=True)
class Density:
    """Minus the log density of a standardised u is a quadratic plus three weighted terms.

    The terms are √(u² + 1) for heavy or light tails, √(u² + 0.04) for a peak and u·√(u² + 1) for
    skew. The quadratic is constant in expectation, so it is not stored.

    Attributes
    ----------
    weights
        (3, k) the terms' weights, all zero for a Gaussian.
    curvature
        (k,) the expected second derivative, which is 1 for a Gaussian and larger otherwise.
    """

    weights: Tensor
    curvature: Tensor

    @classmethod
    def gaussian(cls, like: Tensor) -> "Density":
        """The Gaussian, for as many components as `like` has in its last dimension."""
        return cls(like.new_zeros(3, like.shape[-1]), like.new_ones(like.shape[-1]))

    @classmethod
    def fit(cls, values: Tensor, n_independent: float) -> "Density":
        """Fit (samples, k) centred values by score matching.

        Each component is shrunk towards the typical one, and that towards a Gaussian, by as much as
        chance would give in `n_independent` samples. A component that is still a mixture, and
        so looks Gaussian, thereby keeps a pull towards the sources.
        """
        rows = _unit(values).T[:, None].float().contiguous()
        parts = [
            _stein_moments(part)
            for part in rows.split(max(1, chunk_size(rows) // (8 * len(values))))
        ]
        signal, variance, spread = (torch.cat(x).to(values.dtype) for x in zip(*parts, strict=True))
        floor = 1e-6 * torch.eye(3).to(values)
        chance = (variance + floor) / n_independent
        typical = signal.median(0).values * signal.new_tensor([[1.0], [1.0], [0.0]])
        typical = _shrink(typical, chance.mean(0) / len(rows))
        signal = typical + _shrink(signal - typical, chance)
        weights = torch.linalg.solve(spread + _DAMPING * chance + floor, signal)
        return cls(weights[..., 0].T, 1 + (weights * signal).sum((1, 2)))

    def cost(self, values: Tensor) -> Tensor:
        """The terms' mean over (samples, k) centred values, summed over components."""
        u = _unit(values)
        square = u.square()
        tails, peak, skew = self.weights
        terms = (square + 1).sqrt() * torch.addcmul(tails, skew, u) + peak * (square + _PEAK).sqrt()
        return terms.sum() / len(u)


def _stein_moments(u: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For (k, 1, samples) values, the mean and covariance of the terms' Stein functions, and the
    covariance of their scores."""
    square = u * u
    wide, sharp = (square + 1).rsqrt_(), (square + _PEAK).rsqrt_()
    scores = torch.cat([u * wide, u * sharp, (2 * square + 1).mul_(wide)], 1)
    wide, sharp = wide.pow_(3), sharp.pow_(3)
    slopes = torch.cat([wide, sharp.mul_(_PEAK), square.mul_(2).add_(3).mul_(u).mul_(wide)], 1)
    # Stein's identity: these have zero mean if, and only if, the terms add nothing.
    linear = scores @ u.mT / u.shape[-1]
    scores.sub_(scores.mean(-1, keepdim=True)).addcmul_(linear, u, value=-1)
    stein = slopes.sub_(linear).addcmul_(u, scores, value=-1)
    stein -= (signal := stein.mean(-1, keepdim=True))
    return signal, stein @ stein.mT / u.shape[-1], scores @ scores.mT / u.shape[-1]


def _unit(values: Tensor) -> Tensor:
    return values * (values.square().mean(0) + TINY).rsqrt()


def _shrink(estimate: Tensor, covariance: Tensor) -> Tensor:
    """Shrink (..., 3, 1) estimates, to zero if they are within what chance commonly gives."""
    chi_square = estimate.mT @ torch.linalg.solve(covariance, estimate)
    return estimate * (1 - 7 / (chi_square + TINY)).clamp_min(0)
