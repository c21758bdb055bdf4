"""Monotone scalar functions: quadratic splines whose slope is positive at every knot.

The slope is continuous, which a likelihood's gradient needs, and constant beyond the end knots.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

REACH = 4.0
CELLS = 32
WIDTH = 2 * REACH / CELLS
_STIFFNESS = 25.0
_SCALES = (0.2, 0.5, 1.5)  # widths of the bumps that log slopes are built from


def knots(like: Tensor) -> Tensor:
    """The (CELLS + 1,) knots."""
    return torch.linspace(-REACH, REACH, CELLS + 1, dtype=like.dtype, device=like.device)


def bumps(like: Tensor) -> Tensor:
    """A (bumps, knots) basis for log slopes. With wide bumps, a few steps make a smooth change."""
    at = knots(like)
    rows = [(at - at[:: round(scale / WIDTH), None]) / scale for scale in _SCALES]
    return (-torch.cat(rows).square() / 2).exp()


def roughness(log_slopes: Tensor) -> Tensor:
    """Minus a view's log prior, for (blocks, views, k, knots) log slopes.

    It keeps the functions straight where no samples fall, so that new ones are not flung out.
    """
    return _STIFFNESS * log_slopes.diff().square().sum() / log_slopes.shape[1]


def tabulate(slopes: Tensor) -> Tensor:
    """From (..., k, knots) slopes, the (..., 3, k, cells + 2) polynomials through the origin."""
    heights = pad(((slopes[..., 1:] + slopes[..., :-1]) * (WIDTH / 2)).cumsum(-1), (1, 0))
    heights = heights - heights[..., CELLS // 2, None]
    start = torch.cat([heights[..., :1] - WIDTH * slopes[..., :1], heights], -1)
    slope = torch.cat([slopes[..., :1], slopes], -1)
    return torch.stack([start, slope, pad(slopes.diff(), (1, 1))], -3)


def bend(values: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    """Apply the functions to (..., k, time) values, and return the results and their slopes."""
    return _Bend.apply(values, table)


def unbend(values: Tensor, table: Tensor) -> Tensor:
    """The inverse of `bend`."""
    cell = torch.searchsorted(table[..., 0, :, 1:].contiguous(), values.contiguous())
    start, slope, change = _look_up(table, cell)
    rise = (values - start) / WIDTH
    fraction = 2 * rise / (slope + (slope.square() + 2 * change * rise).clamp_min(0).sqrt())
    return (cell + fraction - 1) * WIDTH - REACH


def _look_up(table: Tensor, cell: Tensor) -> list[Tensor]:
    return [part.gather(-1, cell) for part in table.unbind(-3)]


class _Bend(torch.autograd.Function):
    """Most of training is spent here, and the written-out gradient halves that time."""

    @staticmethod
    def forward(ctx, values: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[no-untyped-def]
        fraction = (values / WIDTH).add_(REACH / WIDTH + 1)
        cell = fraction.long().clamp_(0, CELLS + 1)
        fraction -= cell
        start, slope, change = _look_up(table, cell)
        end_slope = torch.addcmul(slope, change, fraction)
        ctx.save_for_backward(cell, fraction, end_slope, change)
        ctx.shape = table.shape
        return start.addcmul_(slope.add_(end_slope), fraction, value=WIDTH / 2), end_slope

    @staticmethod
    def backward(ctx, by_result: Tensor, by_slope: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[no-untyped-def]
        cell, fraction, end_slope, change = ctx.saved_tensors
        linear = torch.addcmul(by_slope, by_result, fraction, value=WIDTH)
        quadratic = (linear + by_slope).mul_(fraction).div_(2)
        by_table = by_result.new_zeros(ctx.shape)
        for part, gradient in zip(by_table.unbind(-3), (by_result, linear, quadratic), strict=True):
            part.scatter_add_(-1, cell, gradient)
        return (by_result * end_slope).addcmul_(by_slope, change, value=1 / WIDTH), by_table
