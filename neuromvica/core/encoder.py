"""Invertible encoders: affine maps with monotone scalar functions between them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from neuromvica.core import spline

# Values that pass through the chain together: few enough for a CPU's cache, or plenty for a GPU.
_CHUNK = {True: 1 << 16, False: 1 << 22}


@dataclass(frozen=True)
class Encoder:
    """One chain for each view, stacked. A stack of one serves any number of views.

    Attributes
    ----------
    matrices, biases
        (blocks + 1, views, k, k) and (blocks + 1, views, k, 1), acting on column vectors.
    log_slopes
        (blocks, views, k, knots) the scalar functions. A linear encoder has no blocks.
    """

    matrices: Tensor
    biases: Tensor
    log_slopes: Tensor

    @classmethod
    def affine(cls, matrices: Tensor, origin: Tensor | None = None) -> "Encoder":
        """``(x - origin) @ matrices``, for (views, k, k) matrices and a (views, 1, k) origin."""
        n_views, k, _ = matrices.shape
        bias = matrices.new_zeros(n_views, 1, k) if origin is None else -origin @ matrices
        no_blocks = matrices.new_zeros(0, n_views, k, spline.CELLS + 1)
        return cls(matrices.mT[None], bias.mT[None], no_blocks)

    @classmethod
    def identity(cls, axes: Tensor) -> "Encoder":
        """A chain that does nothing yet, with blocks on (blocks, views, k, k) orthogonal axes."""
        matrices = torch.cat([axes[:1], axes[1:] @ axes[:-1].mT, axes[-1:].mT])
        straight = axes.new_zeros(*axes.shape[:3], spline.CELLS + 1)
        return cls(matrices, torch.zeros_like(matrices[..., :1]), straight)

    @property
    def width(self) -> int:
        """The number of inputs, and of outputs."""
        return self.matrices.shape[-1]

    @property
    def is_linear(self) -> bool:
        """Whether the chain is one affine map."""
        return len(self.log_slopes) == 0

    def then(self, other: "Encoder") -> "Encoder":
        """This encoder followed by `other`, as one chain."""
        joint = other.matrices[:1] @ self.matrices[-1:]
        bias = other.matrices[:1] @ self.biases[-1:] + other.biases[:1]
        return Encoder(
            torch.cat([self.matrices[:-1], joint, other.matrices[1:]]),
            torch.cat([self.biases[:-1], bias, other.biases[1:]]),
            torch.cat([self.log_slopes, other.log_slopes]),
        )

    def select(self, views: list[int]) -> "Encoder":
        """The chains of some views."""
        return Encoder(self.matrices[:, views], self.biases[:, views], self.log_slopes[:, views])

    def to(self, target: torch.device | torch.dtype) -> "Encoder":
        """The same encoder on another device, or in another precision."""
        return Encoder(self.matrices.to(target), self.biases.to(target), self.log_slopes.to(target))

    def encode(self, values: Tensor) -> Tensor:
        """Encode (views, time, k) values."""
        length = max(256, _CHUNK[values.is_cpu] // (len(values) * self.width))
        return torch.cat([self.encode_with_slopes(part)[0] for part in values.split(length, 1)], 1)

    def encode_with_slopes(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Also give the (views, time, k) sums of the scalar functions' log slopes."""
        matrices, biases, tables = (
            part.expand(-1, len(values), *part.shape[2:])
            for part in (self.matrices, self.biases, spline.tabulate(self.log_slopes.exp()))
        )
        columns, logs = spline.chain(values.mT, matrices[:-1], biases[:-1], tables)
        return torch.baddbmm(biases[-1], matrices[-1], columns).mT, logs.mT

    def decode(self, components: Tensor) -> Tensor:
        """The inverse of `encode`. Missing last components are taken to be zero."""
        columns = torch.nn.functional.pad(components, (0, self.width - components.shape[-1])).mT
        exact = self.to(torch.float64)  # flat stretches of a function magnify rounding errors
        inverses, tables = exact.matrices.inverse(), spline.tabulate(exact.log_slopes.exp())
        columns = inverses[-1] @ (columns - exact.biases[-1])
        for block in reversed(range(len(tables))):
            columns = inverses[block] @ (
                spline.unbend(columns, tables[block]) - exact.biases[block]
            )
        return columns.mT.to(components.dtype)

    def mean_jacobian(self, points: Tensor, k: int) -> Tensor:
        """(views, k, width): how `decode` moves with the first k components, on average."""

        def shifted(shift: Tensor) -> Tensor:
            return self.decode(points + shift).mean(1).sum(0)

        jacobian = torch.autograd.functional.jacobian(shifted, torch.zeros_like(points[:, :1]))
        return jacobian[:, :, 0, :k].permute(1, 2, 0)
