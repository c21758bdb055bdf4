"""Monotone scalar functions: quadratic splines whose slope is positive at every knot.

The slope is continuous, which a likelihood's gradient needs, and constant beyond the end knots.
"""

from typing import Any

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


def chain(
    columns: Tensor, matrices: Tensor, biases: Tensor, tables: Tensor
) -> tuple[Tensor, Tensor]:
    """Pass (views, k, time) columns through blocks of an affine map and then scalar functions.

    The other arguments have one entry for each block. Returns the results, and the sums of the
    functions' log slopes.
    """
    # In units of cells, so that a value's whole part is its cell.
    return _Chain.apply(columns, matrices / WIDTH, (biases + REACH) / WIDTH + 1, tables)


def bend(values: Tensor, log_slopes: Tensor) -> tuple[Tensor, Tensor]:
    """Apply (k, knots) functions to (views, time, k) values. Also gives the log slopes there."""
    unit = values.new_ones(1, len(values), values.shape[-1]).diag_embed()
    tables = tabulate(log_slopes.exp()).expand(1, len(values), -1, -1, -1)
    results, logs = chain(values.mT, unit, torch.zeros_like(unit[..., :1]), tables)
    return results.mT, logs.mT


def unbend(values: Tensor, table: Tensor) -> Tensor:
    """Undo one block's functions, on (views, k, time) values."""
    cell = torch.searchsorted(table[..., 0, :, 1:].contiguous(), values.contiguous())
    start, slope, change = (part.gather(-1, cell) for part in table.unbind(-3))
    rise = (values - start) / WIDTH
    fraction = 2 * rise / (slope + (slope.square() + 2 * change * rise).clamp_min(0).sqrt())
    return (cell + fraction - 1) * WIDTH - REACH


def exact_sums(values: Tensor, cells: Tensor) -> Tensor:
    """The sum of each row's values in each cell, whatever the order in which they are added.

    A GPU adds in no fixed order, and training would magnify the rounding. Integers do not round.
    """
    unit = (values.abs().amax(-1, keepdim=True) * values.shape[-1] / 2**60).clamp_min(1e-37)
    return _sums((values / unit).long(), cells) * unit


def _sums(values: Tensor, cells: Tensor) -> Tensor:
    return values.new_zeros(*values.shape[:-1], CELLS + 2).scatter_add_(-1, cells, values)


class _Chain(torch.autograd.Function):
    """Most of training is spent here, and the written-out gradient takes a third of the calls."""

    @staticmethod
    def forward(
        ctx: Any, columns: Tensor, matrices: Tensor, biases: Tensor, tables: Tensor
    ) -> tuple[Tensor, Tensor]:
        inputs = columns.new_empty(len(tables) + 1, *columns.shape)
        inputs[0] = columns
        fractions, slopes, changes = columns.new_empty(3, len(tables), *columns.shape)
        cells = torch.empty_like(fractions, dtype=torch.long)
        blocks = (
            matrices,
            biases,
            *tables.unbind(-3),
            inputs[:-1],
            inputs[1:],
            fractions,
            cells,
            slopes,
            changes,
        )
        for matrix, bias, starts, firsts, seconds, x, y, fraction, cell, slope, change in zip(
            *blocks, strict=True
        ):
            torch.baddbmm(bias, matrix, x, out=fraction)
            fraction -= cell.copy_(fraction).clamp_(0, CELLS + 1)
            first = firsts.gather(-1, cell)
            torch.addcmul(first, torch.gather(seconds, -1, cell, out=change), fraction, out=slope)
            torch.addcmul(
                starts.gather(-1, cell), first.add_(slope), fraction, value=WIDTH / 2, out=y
            )
        ctx.save_for_backward(matrices, inputs, fractions, cells, slopes, changes)
        ctx.add_up = _sums if columns.is_cpu else exact_sums
        return inputs[-1].clone(), slopes.prod(0).log_()

    @staticmethod
    def backward(ctx: Any, by_output: Tensor, by_log: Tensor) -> tuple[Tensor, ...]:
        matrices, inputs, fractions, cells, slopes, changes = ctx.saved_tensors
        by_slope = by_log.contiguous() / slopes
        by_fraction, by_input = by_slope * changes, torch.empty_like(inputs)
        by_input[-1] = by_output
        blocks = zip(matrices.mT, slopes, by_fraction, by_input[:-1], by_input[1:], strict=True)
        for transposed, slope, by_position, by_x, by_y in reversed(list(blocks)):
            torch.bmm(transposed, by_position.addcmul_(by_y, slope, value=WIDTH), out=by_x)
        linear = torch.addcmul(by_slope, by_input[1:], fractions, value=WIDTH)
        quadratic = by_slope.add_(linear).mul_(fractions).div_(2)
        by_tables = torch.stack(
            [ctx.add_up(x, cells) for x in (by_input[1:], linear, quadratic)], -3
        )
        return by_input[0], by_fraction @ inputs[:-1].mT, by_fraction.sum(-1, True), by_tables
