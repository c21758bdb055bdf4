"""The algorithm as its theorems state it: an MLP for each component, one negative for each pair.

It is given every help that leaves it that algorithm: it starts from the linear fit, its encoders
are residual, and its components' networks run as one batched product.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, softplus


@dataclass(frozen=True)
class Tuning:
    """The baseline's settings. The rate falls to zero over `steps`."""

    rate: float = 0.003
    batch: int = 512
    encoder_width: int = 64
    score_width: int = 32
    steps: int = 8000


class Stack(nn.Module):
    """Several MLPs side by side, on (networks, samples, inputs)."""

    def __init__(self, networks: int, *widths: int, last_gain: float = 1.0) -> None:
        super().__init__()
        shapes = list(pairwise(widths))
        gains = [2**0.5] * (len(shapes) - 1) + [last_gain]
        self.weights = nn.ParameterList(
            gain * torch.randn(networks, a, b) / a**0.5
            for (a, b), gain in zip(shapes, gains, strict=True)
        )
        self.biases = nn.ParameterList(torch.zeros(networks, 1, b) for _, b in shapes)

    def forward(self, x: Tensor) -> Tensor:
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = torch.baddbmm(bias, leaky_relu(x, 0.1) if layer else x, weight)
        return x


def train(
    views: np.ndarray, tuning: Tuning, seed: int, every: int = 250
) -> Iterator[tuple[float, Callable[[np.ndarray], np.ndarray]]]:
    """Train on two (time, k) views. Every few steps, yield the seconds spent and the encoder."""
    torch.manual_seed(seed)
    data, k, wide = torch.tensor(views), views.shape[-1], tuning.encoder_width
    bend = Stack(2, k, wide, wide, k, last_gain=0.1)
    score = Stack(k, 2, tuning.score_width, tuning.score_width, 1, last_gain=0.1)
    skip = nn.Parameter(torch.eye(k).repeat(2, 1, 1))
    optimiser = torch.optim.Adam([skip, *bend.parameters(), *score.parameters()], fused=True)

    def encode(x: Tensor) -> Tensor:
        return x @ skip + bend(x)

    spent, started = 0.0, time.perf_counter()
    for step in count(1):
        optimiser.param_groups[0]["lr"] = tuning.rate * min(1, 2 * (1 - (step - 1) / tuning.steps))
        first, second = encode(data[:, torch.randint(data.shape[1], (tuning.batch,))])
        pairs = torch.stack([first.repeat(2, 1).T, torch.cat([second, second.roll(1, 0)]).T], -1)
        true, false = score(pairs).sum((0, 2)).chunk(2)
        optimiser.zero_grad()
        (softplus(-true) + softplus(false)).mean().backward()
        optimiser.step()
        if step % every == 0:
            spent += time.perf_counter() - started
            yield spent, lambda x: encode(torch.tensor(x)).detach().numpy()
            started = time.perf_counter()
        if step == tuning.steps:
            return
