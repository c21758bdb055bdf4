"""An encoder as something to train, and the optimiser loop."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from neuromvica.core import spline
from neuromvica.core.encoder import Encoder

_SLOPE_RATE = 0.4  # how fast log slopes move, against the axes
_WARM_UP = 20
_FAST, _SLOW = 0.9, 0.99  # how Adam's averages of the gradient and of its square decay


class Flow:
    """Changes to an encoder, all starting at zero.

    A block's axes turn by V before its scalar functions and by V⁻¹ after them. Turning a block
    that is still straight then changes nothing, so it is free to find its axes. Training the
    matrices directly stalls.
    """

    def __init__(self, start: Encoder) -> None:
        self.start, self.bumps = start, _SLOPE_RATE * spline.bumps(start.matrices)
        self.turns = zeros(start.matrices, *start.matrices.shape)
        self.shifts = zeros(start.matrices, *start.biases.shape)
        self.bends = zeros(start.matrices, *start.log_slopes.shape[:-1], len(self.bumps))
        self.parameters = [self.turns, self.shifts, self.bends]

    def current(self) -> tuple[Encoder, Tensor]:
        """The encoder, and the (views,) change in the log determinant of its matrices."""
        turns = self.turns + torch.eye(self.start.width).to(self.turns)
        matrices, biases = turns @ self.start.matrices, turns @ self.start.biases + self.shifts
        later = matrices[1:] @ torch.linalg.inv_ex(turns[:-1])[0]
        encoder = Encoder(
            torch.cat([matrices[:1], later]),
            torch.cat([biases[:1], biases[1:] - later @ self.shifts[:-1]]),
            self.start.log_slopes + self.bends @ self.bumps,
        )
        return encoder, torch.linalg.slogdet(turns[-1])[1]


def zeros(like: Tensor, *shape: int) -> Tensor:
    """A new parameter."""
    return like.new_zeros(shape).requires_grad_()


def descend(
    loss: Callable[[], Tensor], rates: Iterable[tuple[list[Tensor], float]], steps: int
) -> None:
    """Run Adam on (parameters, learning rate) groups; rates rise, hold, and fall to zero.

    The update is written out because torch's optimisers import its compiler, which takes longer
    than most fits.
    """
    peaks, parameters = zip(*((rate, p) for group, rate in rates for p in group), strict=True)
    moments = [(torch.zeros_like(p), torch.zeros_like(p)) for p in parameters]
    for step in range(1, steps + 1):
        with torch.enable_grad():
            gradients = torch.autograd.grad(loss(), parameters, materialize_grads=True)
        pace = min(1, step / _WARM_UP, 2 * (1 - (step - 1) / steps))
        pace *= (1 - _SLOW**step) ** 0.5 / (1 - _FAST**step)
        for parameter, gradient, (mean, power), peak in zip(
            parameters, gradients, moments, peaks, strict=True
        ):
            mean.lerp_(gradient, 1 - _FAST)
            power.lerp_(gradient.square(), 1 - _SLOW)
            parameter.data.addcdiv_(mean, power.sqrt().add_(1e-10), value=-peak * pace)
