"""Comon's linear ICA: sweeps of pairwise rotations on a cumulant contrast."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from neuromvica.core.settings import RankError


class Separation(NamedTuple):
    """(features, k) filters, (k, features) patterns, (k,) contrasts, and how the sweeps went."""

    filters: Tensor
    patterns: Tensor
    contrast: Tensor
    sweeps: int
    converged: bool


def separate(
    centred: Tensor, k: int | None, rounding: float, max_sweeps: int, tolerance: float
) -> Separation:
    """Unmix the first k principal components of (samples, features) data, or all that vary.

    `rounding` is the relative precision in which the data were stored.
    """
    # With nothing to discard, units must not decide which directions count as rounding error.
    sizes = centred.square().mean(0).sqrt()
    units = torch.where(sizes > 0, sizes, 1) if k in (None, len(sizes)) else torch.ones_like(sizes)
    white, values, axes = torch.linalg.svd(
        centred / units / len(centred) ** 0.5, full_matrices=False
    )
    rank = int((values > values[0] * max(10 * rounding, 1e-12)).sum())
    if rank < (k or 1):
        raise RankError(rank)
    k = k or rank
    white, values, axes = white[:, :k] * len(centred) ** 0.5, values[:k, None], axes[:k]
    rotation, sweeps, converged = jacobi_rotation(white[None], max_sweeps, tolerance)
    sources = white @ rotation
    contrast = (sources**3).mean(0).square() / 12 + ((sources**4).mean(0) - 3).square() / 48
    contrast, order = contrast.sort(descending=True)
    rotation = rotation[:, order]
    filters, patterns = (axes / values / units).T @ rotation, rotation.T @ (axes * values * units)
    return Separation(filters, patterns, contrast, sweeps, converged)


def jacobi_rotation(white: Tensor, max_sweeps: int, tolerance: float) -> tuple[Tensor, int, bool]:
    """Find the rotation that maximises the sum over components of k3²/12 + k4²/48.

    Parameters
    ----------
    white
        (sets, samples, k) whitened data. The contrast is summed over the sets.
    max_sweeps, tolerance
        Sweeps over all pairs end once no pair turns by more than `tolerance` radians.

    Returns
    -------
    The (k, k) rotation that multiplies the data from the right, the number of sweeps, and
    whether they converged.
    """
    k = white.shape[-1]
    rows = white.permute(2, 0, 1).contiguous()
    rotation = torch.eye(k, dtype=white.dtype, device=white.device)
    rounds = _disjoint_pairs(k, white.device)
    for sweep in range(1, max_sweeps + 1):
        largest = white.new_zeros(())
        for first, second in rounds:
            pair = torch.complex(rows[first], rows[second])
            angle = _best_angle(pair)
            turn = torch.polar(torch.ones_like(angle), -angle)[:, None]
            pair, axes = (
                pair * turn[:, None],
                torch.complex(rotation[first], rotation[second]) * turn,
            )
            rows[first], rows[second] = pair.real, pair.imag
            rotation[first], rotation[second] = axes.real, axes.imag
            largest = largest.maximum(angle.abs().max())
        if largest < tolerance:
            return rotation.T, sweep, True
    return rotation.T, max_sweeps, False


def _disjoint_pairs(k: int, device: torch.device) -> list[Tensor]:
    """A round-robin schedule, as one (2, pairs) tensor a round, so a round is one batch."""
    seats = list(range(k + k % 2))
    rounds = []
    for _ in range(len(seats) - 1):
        pairs = [(seats[i], seats[-1 - i]) for i in range(len(seats) // 2)]
        rounds.append([pair for pair in pairs if k not in pair])
        seats.insert(1, seats.pop())
    return [torch.tensor(pairs, device=device).T for pairs in rounds if pairs]


def _best_angle(pair: Tensor) -> Tensor:
    """The best angle for each of the (pairs, sets, samples) pairs, written z = a + ib.

    After a turn by t, the contrast is a constant plus Re(first·e^(-4it) + second·e^(-8it)).
    """
    square, radius = pair * pair, torch.addcmul(pair.real.square(), pair.imag, pair.imag)
    skew = (square * pair).mean(-1) * (radius * pair).mean(-1)
    quartic, tilt = (square * square).mean(-1), (square * radius).mean(-1)
    excess = 3 / 8 * radius.square().mean(-1) - 3
    first = (skew / 32 + excess * quartic / 96 + tilt * tilt / 192).sum(1, keepdim=True)
    second = (quartic * quartic / 3072).sum(1, keepdim=True)

    best, grid = torch.zeros_like(first.real), torch.linspace(-1, 1, 65).to(radius)
    for reach in (math.pi, math.pi / 32, math.pi / 1024):
        candidates = best + reach * grid
        phase = torch.polar(torch.ones_like(candidates), -candidates)
        best = candidates.gather(1, ((first + second * phase) * phase).real.argmax(1, keepdim=True))
    return best[:, 0] / 4
