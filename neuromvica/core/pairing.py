"""Who is compared with whom. This is all that sets the identifiable settings apart."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from neuromvica.core.encoder import Encoder
from neuromvica.core.fusion import Fusion, pair_correlations
from neuromvica.core.information import gaussian_scores, information, pointwise_information
from neuromvica.core.linear import Unmixing, unmix
from neuromvica.core.moments import average, mean_of_others, paired, standardise

Encoders = Sequence[Encoder]


@dataclass(frozen=True)
class Pairing:
    """Each view against the mean of the others, so that the cost is linear in the views.

    Attributes
    ----------
    inputs
        One (views, time, width) stack for each encoder. The first holds the components.
    present
        (views, time, 1) for all the stacks' views in turn.
    tied
        Whether the views' linear unmixing is one matrix, as when they are already aligned.
    one_encoder
        Whether the views have one encoder altogether, as when they are lags of one series.
    maps
        (features, k) the group's patterns for tied inputs, if the views share a space.
    doubt_maps
        Whether stage B must check them against the time courses.
    """

    inputs: Sequence[Tensor]
    present: Tensor
    tied: bool
    one_encoder: bool = False
    maps: Tensor | None = None
    doubt_maps: bool = True

    @property
    def k(self) -> int:
        """The number of components."""
        return self.inputs[0].shape[-1]

    @property
    def additive(self) -> bool:
        """Whether the views are separate noisy copies of a source, so that scalar maps apply."""
        return len(self.inputs) == 1 and not self.one_encoder

    def outputs(self, encoders: Encoders, samples: Tensor) -> Tensor:
        """(views, samples, k) every view's components."""
        stacks = zip(encoders, self.inputs, strict=True)
        joined = torch.cat([encoder.encode(x[:, samples])[..., : self.k] for encoder, x in stacks])
        return joined * self.present[:, samples]

    def pair(self, outputs: Tensor, samples: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(pairs, samples, k) components and their partners, and where both are present."""
        present = paired(self.present[:, samples])
        return outputs, mean_of_others(outputs * present, present), present

    def information(self, outputs: Tensor, samples: Tensor, memory: int) -> tuple[Tensor, Tensor]:
        """The nats that components share with their partners: (samples,) summed, and (k,) a view.

        Views are ranked and weighted before they are averaged, so that no rescaling or bending of
        single components can change the result.
        """
        present = self.present[:, samples]
        if len(outputs) > 2:
            outputs, n_independent = (
                gaussian_scores(outputs, present),
                present.sum((1, 2)) / (1 + memory),
            )
            outputs = (
                outputs * Fusion.fit(pair_correlations(outputs, present), n_independent).weights
            )
        own, partner, both = self.pair(outputs, samples)
        nats = pointwise_information(own, partner, both)
        return nats.sum((0, 2)), information(nats, both, memory)

    def unmix(
        self, encoders: Encoders, samples: Tensor, memory: int, precise: bool
    ) -> tuple[list[Encoder], Unmixing]:
        """Follow the encoders by stage B, fitted on some samples."""
        outputs, present = self.outputs(encoders, samples), self.present[:, samples]
        maps = self.maps if encoders[0].is_linear else None  # linear encoders start as the identity
        found = unmix(outputs, present, memory, self.tied, precise, maps, self.doubt_maps)
        matrices = found.matrices.to(outputs.dtype).expand(len(outputs), -1, -1)
        # Quantiles keep the bulk of a heavy-tailed component within the splines' reach.
        origin = average(outputs, present)
        sizes = ((outputs - origin) @ matrices).abs().masked_fill(present == 0, torch.nan)
        step = -(-len(samples) // 2000)
        scale = sizes[:, ::step].nanquantile(0.95, dim=1, keepdim=True).nan_to_num(1) / 1.96
        return self.follow(encoders, matrices / scale.clamp_min(1e-6), origin), found

    def follow(self, encoders: Encoders, matrices: Tensor, origin: Tensor) -> list[Encoder]:
        """Append ``(components - origin) @ matrices`` to each view's chain."""
        extended, first = [], 0
        for encoder, stack in zip(encoders, self.inputs, strict=True):
            own, spare = slice(first, first + encoder.matrices.shape[1]), encoder.width - self.k
            rest = (torch.arange(encoder.width) >= self.k).to(matrices).diag()
            last = pad(matrices[own], (0, spare, 0, spare)) + rest
            extended.append(encoder.then(Encoder.affine(last, pad(origin[own], (0, spare)))))
            first += len(stack)
        return extended

    def standardise(self, encoders: Encoders, samples: Tensor) -> list[Encoder]:
        """Give every component zero mean and unit variance on some samples."""
        outputs, present = self.outputs(encoders, samples), self.present[:, samples]
        scale = average(outputs * standardise(outputs, present), present).clamp_min(1e-6)
        return self.follow(encoders, (1 / scale[:, 0]).diag_embed(), average(outputs, present))


@dataclass(frozen=True)
class ReferencePairing(Pairing):
    """One noiseless view, the first, against each of the others.

    The second stack may be wider than k. Its encoders only predict the reference's components,
    with their first k outputs, and are free to discard the rest.
    """

    def pair(self, outputs: Tensor, samples: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        present = self.present[:, samples]
        return outputs[:1].expand_as(outputs[1:]), outputs[1:], present[:1] * present[1:]
