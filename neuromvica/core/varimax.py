"""The components whose maps are most compact. That optimum moves little with noise."""

import torch
from torch import Tensor

from neuromvica.core.moments import TINY

_STARTS, _ITERATIONS = 4, 100


def compact_axes(maps: Tensor, shared: Tensor) -> Tensor | None:
    """A (k, k) matrix with unit columns that unmixes white views, or None if no maps are compact.

    Parameters
    ----------
    maps
        (features, k) centred patterns of the views.
    shared
        (k, k) the covariance of the views' mean. Each direction is weighted by its deviation
        there, as in a regression of the mean on one view, so that weak ones do not dominate.
    """
    variances, axes = torch.linalg.eigh(shared)
    weighted = axes * variances.clamp_min(1e-3).sqrt()
    maps = maps @ weighted.inverse().T
    noise = torch.Generator().manual_seed(0)
    # Rotating finds some compactness in any maps, so Gaussian ones set the bar.
    gaussian = torch.randn(maps.shape, generator=noise).to(maps) @ torch.linalg.qr(maps)[1]
    starts = torch.linalg.qr(torch.randn(_STARTS, *shared.shape, generator=noise))[0].to(maps)
    (rotation, kurtosis), (_, chance) = _varimax(maps, starts), _varimax(gaussian, starts[:1])
    if not kurtosis - chance > 0.5 + 6 * (24 / maps.numel()) ** 0.5:
        return None
    matrix = weighted @ rotation
    return matrix / matrix.norm(dim=0)


def _varimax(maps: Tensor, rotations: Tensor) -> tuple[Tensor, Tensor]:
    """The best rotation from some starts, and the rotated maps' mean kurtosis."""
    maps = maps / (maps.square().mean() + TINY).sqrt()
    for _ in range(_ITERATIONS):
        turned = maps @ rotations
        power = turned.square()
        left, _, right = torch.linalg.svd(maps.T @ (turned * (power - power.mean(1, keepdim=True))))
        rotations, last = left @ right, rotations
        if (rotations - last).abs().max() < 1e-3:
            break
    best = power.var(1).sum(1).argmax()
    return rotations[best], (
        power[best].square().mean(0) / (power[best].mean(0) ** 2 + TINY)
    ).mean()
