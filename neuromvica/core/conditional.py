"""The density of each component given its partner, whose likelihood starts the training."""

import torch
from torch import Tensor

from neuromvica.core import spline
from neuromvica.core.adam import zeros
from neuromvica.core.moments import TINY, average


class Conditional:
    """own = location(partner) + scale(partner) · noise, for each pair and component.

    It starts as the linear regression of (pairs, time, k) `own` on `partner`. Unless `flexible`
    it stays one, with Gaussian noise. That favours no rotation of the components, so the encoders
    straighten out before they commit to one.
    """

    def __init__(self, own: Tensor, partner: Tensor, present: Tensor, flexible: bool) -> None:
        self.slope = average(own * partner, present) / (average(partner**2, present) + TINY)
        self.log_scale = average((own - self.slope * partner) ** 2, present).add(1e-6).log() / 2
        self.flexible, self.bumps = flexible, spline.bumps(own)
        self.weights = zeros(own, 7, *self.slope.shape)
        self.bends = zeros(own, own.shape[-1], len(self.bumps))
        self.parameters = [self.weights, self.bends]

    def cost(self, own: Tensor, partner: Tensor, log_slopes: Tensor) -> Tensor:
        """Minus the log density of every value, counting the `log_slopes` that encoded it."""
        weights = self.weights.unbind()
        residual = torch.addcmul(own, partner, weights[0] - self.slope)
        log_scale = self.log_scale + weights[1]
        if not self.flexible:
            return (residual / log_scale.exp()).square() / 2 + log_scale - log_slopes
        side, size = partner.tanh(), partner.square().log1p()
        residual = (residual + weights[2]).addcmul(side, weights[3]).addcmul(size, weights[4])
        log_scale = log_scale.addcmul(side, weights[5]).addcmul(size, weights[6])
        gaussian, stretch = spline.bend(residual / log_scale.exp(), self.bends @ self.bumps)
        return gaussian.square() / 2 + log_scale - log_slopes - stretch
