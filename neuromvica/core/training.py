"""Stage C's two losses, on a pairing's training samples. Nothing here reads from the device."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from neuromvica.core import spline
from neuromvica.core.adam import Descent, Dice
from neuromvica.core.conditional import Conditional
from neuromvica.core.critic import Critic, logistic_loss
from neuromvica.core.encoder import Encoder
from neuromvica.core.flow import Flow
from neuromvica.core.moments import spread_out
from neuromvica.core.pairing import Encoders, Pairing
from neuromvica.core.settings import Progress
from neuromvica.core.splits import Clock

_SAMPLE = 4000  # samples that start a density or a score, and for the linear unmixing
_SCORED = 4  # pairs of views that one contrastive step scores


@dataclass(frozen=True)
class Training:
    """Trains encoders on batches of the (n,) sample numbers in `train`."""

    pairing: Pairing
    clock: Clock
    train: Tensor
    batch: int
    dice: Dice

    @property
    def sample(self) -> Tensor:
        """Some of the training samples, evenly spread."""
        return spread_out(self.train, _SAMPLE)

    def raise_likelihood(
        self, encoders: Encoders, steps: int, rate: float, flexible: bool, progress: Progress
    ) -> tuple[list[Encoder], Callable[[Tensor], Tensor]]:
        """Trained encoders, and a view's negative log likelihood as a function of the samples."""
        conditional = Conditional(*self.pairs(encoders, self.sample), flexible)
        flows = [Flow(encoder) for encoder in encoders]
        n_independent = len(self.train) / (1 + self.clock.memory)

        def loss(samples: Tensor) -> Tensor:
            current, volumes = zip(*[flow.current() for flow in flows], strict=True)
            prior = torch.stack([spline.roughness(e.log_slopes) for e in current]).sum()
            return self._cost(conditional, current, volumes[0], samples) + prior / n_independent

        groups = [(conditional.parameters + [p for flow in flows for p in flow.parameters], rate)]
        Descent(loss, groups, [self._draw(steps)]).run(progress)
        trained = [flow.current()[0] for flow in flows]
        volume = torch.linalg.slogdet(trained[0].matrices)[1].sum(0)
        return trained, partial(self._cost, conditional, trained, volume)

    def contrast(
        self, encoders: Encoders, steps: int, rate: float, progress: Progress
    ) -> list[Encoder]:
        """Train the score alone, then the encoders with it."""
        sample = self.sample
        pairs = self.pairs(encoders, sample)
        critic, flows = Critic(*pairs), [Flow(encoder) for encoder in encoders]

        def frozen(rows: Tensor, chosen: Tensor) -> Tensor:
            own, partner, present = (x.index_select(1, rows) for x in pairs)
            return self._mistakes(critic, own, partner, present, sample[rows], chosen)

        rows = self.dice.batches(steps // 2, self.batch, len(sample))
        chosen = self.dice.subsets(steps // 2, _SCORED, len(pairs[0]))
        Descent(frozen, [(critic.parameters, 0.01)], [rows, chosen]).run()
        self.together(critic, flows, steps, rate).run(progress)
        return [flow.current()[0] for flow in flows]

    def together(self, critic: Critic, flows: list[Flow], steps: int, rate: float) -> Descent:
        """The contrastive steps that move both the score and the encoders."""

        def loss(samples: Tensor, chosen: Tensor) -> Tensor:
            pairs = self.pairs([flow.current()[0] for flow in flows], samples)
            return self._mistakes(critic, *pairs, samples, chosen)

        groups = [(critic.parameters, 0.003), *((flow.parameters, rate) for flow in flows)]
        samples = self._draw(steps)
        return Descent(
            loss, groups, [samples, self.dice.subsets(steps, _SCORED, len(critic.fisher))]
        )

    def pairs(self, encoders: Encoders, samples: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Components and their partners, and where both are present."""
        return self.pairing.pair(self.pairing.outputs(encoders, samples), samples)

    def _draw(self, steps: int) -> Tensor:
        return self.train[self.dice.batches(steps, self.batch, len(self.train))]

    def _cost(
        self, conditional: Conditional, encoders: Encoders, volume: Tensor, samples: Tensor
    ) -> Tensor:
        inputs = [stack.index_select(1, samples) for stack in self.pairing.inputs]
        outputs, log_slopes = encoders[0].encode_with_slopes(inputs[0])
        for encoder, stack in zip(encoders[1:], inputs[1:], strict=True):
            outputs = torch.cat([outputs, encoder.encode(stack)[..., : self.pairing.k]])
        own, partner, present = self.pairing.pair(outputs, samples)
        costs = conditional.cost(own, partner, log_slopes).sum(-1) - volume[:, None]
        return (costs * present[..., 0]).sum() / present.sum().clamp_min(1)

    def _mistakes(
        self,
        critic: Critic,
        own: Tensor,
        partner: Tensor,
        present: Tensor,
        samples: Tensor,
        chosen: Tensor,
    ) -> Tensor:
        left, right = critic.factors(own, partner, chosen)
        return logistic_loss(left, right, present[chosen], self.clock.neighbours(samples))
