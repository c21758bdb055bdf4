"""Whether a view follows a shared response, and with what delay."""

from typing import NamedTuple

import torch
from torch import Tensor

from neuromvica.core.moments import TINY

Z_FOLLOWS = 3.0
_Z_ANYWHERE = 5.0  # for a peak found by searching all lags
_NEAR = 3


class Timing(NamedTuple):
    """(views,) agreement at no lag, in standard deviations of chance, and the samples by which
    each view is late. That is NaN where no lag agrees clearly."""

    z: Tensor
    lag: Tensor


def timing(own: Tensor, partner: Tensor) -> Timing:
    """Cross-correlate (views, time, k) standardised components, which are zero where missing."""
    length = own.shape[1]
    cross = (torch.fft.rfft(own, dim=1) * torch.fft.rfft(partner, dim=1).conj()).sum(-1)
    curve = torch.fft.irfft(cross, length)
    # Most lags are wrong ones, so their median size measures chance.
    z = curve / (1.4826 * curve.abs().median(1, keepdim=True).values + TINY)
    peak = z.argmax(1, keepdim=True)
    low, middle, high = (z.gather(1, (peak + step) % length)[:, 0] for step in (-1, 0, 1))
    lag = (peak[:, 0] + length // 2) % length - length // 2
    clear = middle > torch.where(lag.abs() <= _NEAR, Z_FOLLOWS, _Z_ANYWHERE)
    between = (high - low) / (2 * (2 * middle - low - high) + TINY)
    return Timing(z[:, 0], torch.where(clear, lag + between, torch.nan))
