"""An encoder as something to train."""

from typing import Any

import torch
from torch import Tensor

from neuromvica.core import spline
from neuromvica.core.adam import zeros
from neuromvica.core.encoder import Encoder

_SLOPE_RATE = 0.4  # how fast log slopes move, against the axes
_DOUBLINGS = 30  # enough for condition numbers into the thousands


class Flow:
    """Changes to an encoder, all starting at zero.

    A block's axes turn by V before its scalar functions and by V⁻¹ after them. Turning a block
    that is still straight then changes nothing, so it is free to find its axes. Training the
    matrices directly stalls.
    """

    def __init__(self, start: Encoder) -> None:
        self.start, self.bumps = start, _SLOPE_RATE * spline.bumps(start.matrices)
        self.unit = torch.eye(start.width).to(start.matrices)
        self.turns = zeros(start.matrices, *start.matrices.shape)
        self.shifts = zeros(start.matrices, *start.biases.shape)
        self.bends = zeros(start.matrices, *start.log_slopes.shape[:-1], len(self.bumps))
        self.parameters = [self.turns, self.shifts, self.bends]

    def current(self) -> tuple[Encoder, Tensor]:
        """The encoder, and (views,) numbers with the gradient of its matrices' log determinant."""
        turns = self.turns + self.unit
        matrices, biases = turns @ self.start.matrices, turns @ self.start.biases + self.shifts
        inverses = _Inverse.apply(turns)
        later = matrices[1:] @ inverses[:-1]
        encoder = Encoder(
            torch.cat([matrices[:1], later]),
            torch.cat([biases[:1], biases[1:] - later @ self.shifts[:-1]]),
            self.start.log_slopes + self.bends @ self.bumps,
        )
        # All turns but the last are undone, and d log|V| = trace(V⁻¹ dV).
        return encoder, (inverses[-1].detach().mT * turns[-1]).sum((1, 2))


def inverse_by_products(matrices: Tensor) -> Tensor:
    """Invert (..., k, k) matrices by the Newton-Schulz iteration, X ← 2X - XAX."""
    stack = matrices.flatten(0, -3)
    # This bounds the largest squared singular value, so the iteration converges.
    inverse = stack.mT / (stack.mT @ stack).abs().sum(1, keepdim=True).amax(2, keepdim=True)
    for _ in range(_DOUBLINGS):
        inverse = torch.baddbmm(inverse, inverse @ stack, inverse, beta=2, alpha=-1)
    return inverse.reshape(matrices.shape)


class _Inverse(torch.autograd.Function):
    """On CUDA torch may factorise a batch with MAGMA, which waits and cannot be captured."""

    @staticmethod
    def forward(ctx: Any, matrices: Tensor) -> Tensor:
        on_cpu = matrices.is_cpu
        inverse = torch.linalg.inv_ex(matrices)[0] if on_cpu else inverse_by_products(matrices)
        ctx.save_for_backward(inverse)
        return inverse

    @staticmethod
    def backward(ctx: Any, by_inverse: Tensor) -> Tensor:
        transposed = ctx.saved_tensors[0].mT
        return -(transposed @ by_inverse @ transposed)
