"""A fitted model, from reduced views to components and back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from neuromvica.core.encoder import Encoder
from neuromvica.core.fusion import Fusion


@dataclass(frozen=True)
class Coder:
    """One view's part of a model.

    Attributes
    ----------
    filters, patterns
        (features, width) into the reduced space, and (width, features) out of it, in data units.
    deviations
        (features,) the training data's standard deviations, 0 for a flat or absent feature.
    encoder
        From the reduced space to the components, which are its first outputs.
    points
        (points, width) a sample of the encoder's outputs, over which maps are averaged. It is
        empty where the components themselves meet the patterns, so that those are the maps.
    """

    filters: Tensor
    patterns: Tensor
    deviations: Tensor
    encoder: Encoder
    points: Tensor

    def encode(self, filtered: Tensor) -> Tensor:
        """(time, width) outputs for centred data times the filters, on their device."""
        if not self.encoder.width:
            return filtered
        return self.encoder.to(filtered.device).encode(filtered[None])[0]

    def decode(self, components: Tensor) -> Tensor:
        """(time, features) centred data for (time, k) components."""
        if len(self.points):
            components = self.encoder.decode(components[None])[0]
        return components @ self.patterns

    def turned(self, turn: Tensor) -> "Coder":
        """The same coder with its first outputs multiplied by a (k, k) signed permutation."""
        whole = torch.block_diag(turn, torch.eye(self.encoder.width - len(turn)))
        encoder = self.encoder.then(Encoder.affine(whole[None]))
        if len(self.points):
            return replace(self, encoder=encoder, points=self.points @ whole)
        return replace(self, encoder=encoder, patterns=turn.T @ self.patterns)

    def maps(self, k: int, held: tuple[int, float] | None = None) -> Tensor:
        """(k, features) the decoder's mean Jacobian, with any (component, value) `held`."""
        if not len(self.points):
            return self.patterns
        points = self.points[None].clone()
        if held is not None:
            points[..., held[0]] = held[1]
        return self.encoder.mean_jacobian(points, k)[0] @ self.patterns


@dataclass(frozen=True)
class Model:
    """Each view's coder, and the way to their (k,) `scale`d average, which has unit variance."""

    coders: Sequence[Coder]
    fusion: Fusion
    scale: Tensor

    @property
    def k(self) -> int:
        """The number of components."""
        return len(self.scale)

    def fuse(self, views: list[int], outputs: Tensor, present: Tensor) -> Tensor:
        """(time, k) the shared response of some views' components, NaN where none is present."""
        shared = self.fusion.select(views).posterior_mean(outputs, present) * self.scale
        return shared.masked_fill(present.sum(0) == 0, torch.nan)
