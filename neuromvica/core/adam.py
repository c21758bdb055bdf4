"""Training steps that never wait for the host: batches, rates and counters live on the device."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor

from neuromvica.core.replay import captured, compiled
from neuromvica.core.settings import Progress, silent

Bits = TypeVar("Bits", int, Tensor)
_WARM_UP = 20
_FAST, _SLOW = 0.9, 0.99  # how Adam's averages of the gradient and of its square decay
_WORTH_CAPTURING = 20  # steps; checking and capturing cost as much as five plain ones
# Parameters times samples seen. Compiling takes about a minute, which shorter runs cannot regain.
_WORTH_COMPILING = 3e13


class Dice:
    """Random numbers made on a device by hashing a counter, so that all devices get the same."""

    def __init__(self, seed: int, device: torch.device) -> None:
        self.key, self.device, self.used = _scramble(seed + 1), device, 0

    def batches(self, steps: int, size: int, among: int) -> Tensor:
        """(steps, size) numbers below `among`."""
        counter = torch.arange(self.used, self.used + steps * size, device=self.device)
        self.used += steps * size
        return _scramble(_scramble(counter) ^ self.key).view(steps, size) % among

    def subsets(self, steps: int, size: int, among: int) -> Tensor:
        """(steps, at most size) numbers below `among`, all different within a step."""
        return self.batches(steps, among, 1 << 32).argsort(stable=True)[:, :size]


class Descent:
    """Adam on (parameters, learning rate) groups. The rates rise, hold, and fall to zero.

    Each step passes `loss` one row of each of the (steps, ...) `batches`, the samples first.
    """

    def __init__(
        self,
        loss: Callable[..., Tensor],
        groups: Sequence[tuple[list[Tensor], float]],
        batches: Sequence[Tensor],
    ) -> None:
        self.loss, self.batches, self.steps = loss, batches, len(batches[0])
        self.parameters = [parameter for group, _ in groups for parameter in group]
        self.sizes = [len(group) for group, _ in groups]
        self.means, self.powers = ([torch.zeros_like(p) for p in self.parameters] for _ in range(2))
        # The fused kernel reads the count and the rate as float32, whatever the parameters are.
        self.count = batches[0].new_zeros((), dtype=torch.float32)
        done = torch.arange(self.steps, dtype=torch.float32, device=self.count.device)
        pace = torch.minimum((done + 1) / _WARM_UP, 2 * (1 - done / self.steps)).clamp_max(1)
        self.rates = torch.stack([pace * peak for _, peak in groups], 1)

    def run(self, progress: Progress = silent) -> None:
        """Take all the steps."""
        work = sum(p.numel() for p in self.parameters) * self.batches[0].numel()
        step = self.prepared(work > _WORTH_COMPILING)
        for done in range(self.steps):
            progress(None, done / self.steps)
            step()

    def prepared(self, compile_loss: bool) -> Callable[[], None]:
        """The fastest form of `step` that proves to agree with it. No step is used up."""
        if not self.count.is_cuda or self.steps < _WORTH_CAPTURING:
            return self.step
        state = [self.count, *self.parameters, *self.means, *self.powers]
        if compile_loss:
            self.loss = compiled(self.loss, self.gradients, self.step, state)
        return captured(self.step, state)

    def gradients(self, loss: Callable[..., Tensor]) -> list[Tensor]:
        """The gradient of a loss on the coming step's batch."""
        with torch.enable_grad():
            value = loss(*map(self._row, self.batches))
            found = torch.autograd.grad(value, self.parameters, materialize_grads=True)
        return [gradient.contiguous() for gradient in found]

    def step(self) -> None:
        """Take one step. It calls the kernel itself, as torch.optim takes seconds to import."""
        gradients, rates, first = self.gradients(self.loss), self._row(self.rates), 0
        self.count.add_(1)
        for size, rate in zip(self.sizes, rates.unbind(), strict=True):
            own, first = slice(first, first + size), first + size
            torch._fused_adam_(
                [parameter.detach() for parameter in self.parameters[own]],
                gradients[own],
                self.means[own],
                self.powers[own],
                [],
                [self.count] * size,
                lr=rate,
                beta1=_FAST,
                beta2=_SLOW,
                weight_decay=0.0,
                eps=1e-10,
                amsgrad=False,
                maximize=False,
            )

    def _row(self, table: Tensor) -> Tensor:
        return table.index_select(0, self.count.long()[None])[0]


def zeros(like: Tensor, *shape: int) -> Tensor:
    """A new parameter."""
    return like.new_zeros(shape).requires_grad_()


def _scramble(x: Bits) -> Bits:
    """A one-to-one mixing of the low 32 bits, whose products fit in 63."""
    x = x & 0xFFFFFFFF
    for _ in range(2):
        x = (x ^ (x >> 16)) * 0x45D9F3B & 0xFFFFFFFF
    return x ^ (x >> 16)
