"""An adaptive density for each component, as its departure from a Gaussian."""

from dataclasses import dataclass

import torch
from torch import Tensor

from neuromvica.core.moments import TINY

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
        u = _unit(values).T[:, None].float().contiguous()
        wide, sharp = (u * u + 1).sqrt(), (u * u + _PEAK).sqrt()
        scores = torch.cat([u / wide, u / sharp, wide + u * u / wide], 1)
        slopes = torch.cat([1 / wide**3, _PEAK / sharp**3, u * (2 * u * u + 3) / wide**3], 1)
        # Stein's identity: these have zero mean if, and only if, the terms add nothing.
        linear = (scores * u).mean(-1, keepdim=True)
        scores = scores - scores.mean(-1, keepdim=True) - linear * u
        stein = slopes - linear - u * scores
        signal = stein.mean(-1, keepdim=True)
        stein, signal = stein - signal, signal.to(values.dtype)
        floor = 1e-6 * torch.eye(3).to(values)
        chance = ((stein @ stein.mT).to(values.dtype) / u.shape[-1] + floor) / n_independent
        spread = (scores @ scores.mT).to(values.dtype) / u.shape[-1]
        typical = signal.median(0).values * signal.new_tensor([[1.0], [1.0], [0.0]])
        typical = _shrink(typical, chance.mean(0) / len(u))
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


def _unit(values: Tensor) -> Tensor:
    return values * (values.square().mean(0) + TINY).rsqrt()


def _shrink(estimate: Tensor, covariance: Tensor) -> Tensor:
    """Shrink (..., 3, 1) estimates, to zero if they are within what chance commonly gives."""
    chi_square = estimate.mT @ torch.linalg.solve(covariance, estimate)
    return estimate * (1 - 7 / (chi_square + TINY)).clamp_min(0)
