"""Stage C: train nonlinear encoders, and judge them on held-out time."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from neuromvica.core import spline
from neuromvica.core.conditional import Conditional
from neuromvica.core.critic import Critic, logistic_loss
from neuromvica.core.encoder import Encoder
from neuromvica.core.flow import Flow, descend
from neuromvica.core.information import z_score
from neuromvica.core.moments import leave_one_out_isc, spread_out
from neuromvica.core.pairing import Encoders, Pairing
from neuromvica.core.settings import Progress, Settings
from neuromvica.core.splits import Clock, Split

Z_BETTER = 3.0
_FEW = 25
MIN_GAIN = 0.02  # of the information, and in nats per component: less is not worth a nonlinear map
# A round must gain this, in nats of likelihood per component and as a share of the information, for
# another to follow. Information under _TELLING nats a component is too noisy to count.
_STALLED, _TELLING = 0.01, 0.2
_CONTRASTIVE_STEPS = 100
_SAMPLE = 4000  # samples for the linear unmixing between rounds
_SCORED = 4  # pairs of views that one contrastive step scores
_RIGID_ROUNDS = 2
_COOLING = 0.7


@dataclass(frozen=True)
class Candidate:
    """Encoders, with their (time,) and (k,) held-out information in nats."""

    encoders: Encoders
    by_sample: Tensor
    by_component: Tensor

    @property
    def nats(self) -> float:
        """The information of all components."""
        return float(self.by_component.sum())


class Round(NamedTuple):
    """One stretch of training, with its held-out information and negative log likelihood."""

    loss: str
    steps: int
    nats: float
    cost: float | None


@dataclass(frozen=True)
class Verdict:
    """The linear start, the best nonlinear encoders, the gain's z score, and the rounds."""

    linear: Candidate
    nonlinear: Candidate
    z: float
    rounds: list[Round]
    converged: bool

    @property
    def nonlinear_wins(self) -> bool:
        """Whether the gain is both more than noise and large enough to matter."""
        gain = self.nonlinear.nats - self.linear.nats
        return self.z > Z_BETTER and gain > MIN_GAIN * max(self.linear.nats, 1.0)


class Trainer:
    """Trains a pairing's encoders on one side of a split, and scores them on the other."""

    def __init__(self, pairing: Pairing, clock: Clock, split: Split, settings: Settings) -> None:
        self.pairing, self.clock, self.settings = pairing, clock, settings
        self.train, self.test = split.train.nonzero()[:, 0], split.test.nonzero()[:, 0]
        self.sample = spread_out(self.train, _SAMPLE)
        self.batch = min(len(self.train), 256 if len(pairing.present) <= 4 else 128)
        self.random = torch.Generator().manual_seed(settings.seed)
        self.rounds: list[Round] = []

    def judge(self, encoders: Encoders) -> Candidate:
        """Score encoders on the held-out samples."""
        outputs = self.pairing.outputs(encoders, self.test)
        if not outputs.isfinite().all():
            lost = outputs.new_full((), -torch.inf)
            return Candidate(encoders, lost.expand(len(self.test)), lost.expand(self.pairing.k))
        return Candidate(encoders, *self.pairing.information(outputs, self.test, self.clock.memory))

    def run(self, linear: Encoders, progress: Progress) -> Verdict:
        """Warm up on the likelihood, then contrast, each for as long as held-out time gains."""
        start = self.judge(linear)
        steps = min(max(8 * len(self.train) // self.batch, 30), 200, self.settings.max_steps)
        best, converged = self._warm_up(
            replace(start, encoders=self._deepen(linear)), steps, progress
        )
        steps = min(steps, _CONTRASTIVE_STEPS)
        while True:
            progress("Contrastive training", 0)
            before, latest = best, self.judge(self._contrast(best.encoders, steps, progress))
            self.rounds.append(Round("contrastive", steps, latest.nats, None))
            best = latest if latest.nats > best.nats else best
            if not self._compare(before, latest, True).nonlinear_wins or self._steps_left() < steps:
                return self._compare(start, best, converged)

    def _warm_up(self, start: Candidate, steps: int, progress: Progress) -> tuple[Candidate, bool]:
        """Raise the likelihood in ever longer rounds, and say whether it had stopped rising."""
        best, latest, lowest, k = start, start, torch.inf, self.pairing.k
        while steps > 0:
            done, before = len(self.rounds), latest.nats
            progress(f"Training nonlinear encoders, round {done + 1}", 0)
            correlated = self._correlated(latest.encoders)
            flexible = done >= _RIGID_ROUNDS or not correlated
            # A step's noise grows with k, and matters more as the fit sharpens.
            rate = self.settings.learning_rate * min(1, 10 / k) * _COOLING ** max(done - 2, 0)
            encoders, cost = self._raise_likelihood(
                latest.encoders, steps, rate, flexible, progress
            )
            latest = self.judge(encoders)
            # The likelihood shows progress more sharply, but can rise with no gain in sharing.
            if latest.nats > start.nats:
                latest = self._realign(latest)
                best = latest if cost < lowest else best
            self.rounds.append(Round("likelihood", steps, latest.nats, cost))
            # Uncorrelated views show their gain late, and only to the likelihood at first.
            futile = not math.isfinite(cost) or (correlated and latest.nats <= start.nats)
            level = before > _TELLING * k and abs(latest.nats - before) < _STALLED * before
            if futile or (flexible and (level or cost > lowest - _STALLED * k)):
                return best, True
            lowest, steps = min(cost, lowest), min(2 * steps, max(400, 80 * k), self._steps_left())
        return best, False

    def _steps_left(self) -> int:
        return self.settings.max_steps - sum(done.steps for done in self.rounds)

    def _compare(self, old: Candidate, new: Candidate, converged: bool) -> Verdict:
        z = z_score(new.by_sample - old.by_sample, self.clock.memory)
        # On a few dozen samples the gain has heavy tails, and says little about the sources.
        z /= 1 + (_FEW * (1 + self.clock.memory) / len(self.test)) ** 2
        return Verdict(old, new, z, self.rounds, converged)

    def _deepen(self, linear: Encoders) -> list[Encoder]:
        """Append straight blocks on random axes, fewer where samples are scarce."""
        n_independent, k = len(self.train) // (1 + self.clock.memory), self.pairing.k
        blocks = self.settings.n_blocks or min(
            max(n_independent // (20 * k), 2), 8 if k <= 12 else 12
        )
        deeper = []
        for encoder in linear:
            noise = torch.randn(blocks, *encoder.matrices.shape[1:], generator=self.random)
            deeper.append(
                encoder.then(Encoder.identity(torch.linalg.qr(noise)[0].to(encoder.matrices)))
            )
        return deeper

    def _correlated(self, encoders: Encoders) -> bool:
        signs = self.pairing.outputs(encoders, self.sample).tanh()
        return float(leave_one_out_isc(signs, self.pairing.present[:, self.sample]).mean()) > 0.1

    def _pairs(self, encoders: Encoders, samples: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.pairing.pair(self.pairing.outputs(encoders, samples), samples)

    def _draw(self) -> Tensor:
        return self.train[torch.randint(len(self.train), (self.batch,), generator=self.random)]

    def _descend(
        self,
        encoders: Encoders,
        loss: Callable[[list[Flow]], Tensor],
        head: tuple[list[Tensor], float],
        rate: float,
        steps: int,
        progress: Progress,
    ) -> list[Encoder]:
        flows, done = [Flow(encoder) for encoder in encoders], iter(range(steps))

        def step() -> Tensor:
            progress(None, next(done) / steps)
            return loss(flows)

        descend(step, [head, *((flow.parameters, rate) for flow in flows)], steps)
        return [flow.current()[0] for flow in flows]

    def _raise_likelihood(
        self, encoders: Encoders, steps: int, rate: float, flexible: bool, progress: Progress
    ) -> tuple[list[Encoder], float]:
        """Train, and also give the held-out negative log likelihood of a view."""
        conditional = Conditional(*self._pairs(encoders, self.sample), flexible)
        n_independent = len(self.train) / (1 + self.clock.memory)

        def cost(encoders: Encoders, log_determinant: Tensor, samples: Tensor) -> Tensor:
            outputs, log_slopes = encoders[0].encode_with_slopes(self.pairing.inputs[0][:, samples])
            for encoder, stack in zip(encoders[1:], self.pairing.inputs[1:], strict=True):
                predicted = encoder.encode(stack[:, samples])
                outputs = torch.cat([outputs, predicted[..., : self.pairing.k]])
            own, partner, present = self.pairing.pair(outputs, samples)
            costs = conditional.cost(own, partner, log_slopes).sum(-1) - log_determinant[:, None]
            return (costs * present[..., 0]).sum() / present.sum().clamp_min(1)

        def loss(flows: list[Flow]) -> Tensor:
            current, log_determinants = zip(*(flow.current() for flow in flows), strict=True)
            prior = torch.stack([spline.roughness(e.log_slopes) for e in current]).sum()
            return cost(current, log_determinants[0], self._draw()) + prior / n_independent

        head = (conditional.parameters, rate)
        trained = self._descend(encoders, loss, head, rate, steps, progress)
        log_determinant = torch.linalg.slogdet(trained[0].matrices)[1].sum(0)
        return trained, float(cost(trained, log_determinant, self.test))

    def _realign(self, trained: Candidate) -> Candidate:
        """Gradients find the subspace but are slow to turn within it; linear ICA is not."""
        turned = self.judge(
            self.pairing.unmix(trained.encoders, self.sample, self.clock.memory, False)[0]
        )
        return turned if turned.nats > 0.9 * trained.nats else trained

    def _contrast(self, encoders: Encoders, steps: int, progress: Progress) -> list[Encoder]:
        """Train the score alone, then the encoders with it."""
        own, partner, present = self._pairs(encoders, self.sample)
        critic, n_pairs = Critic(own, partner, present), len(own)

        def losses(pairs: tuple[Tensor, Tensor, Tensor], samples: Tensor, chosen: Tensor) -> Tensor:
            scores = critic.scores(pairs[0], pairs[1], chosen)
            return logistic_loss(scores, pairs[2][chosen], self.clock.neighbours(samples))

        def choose() -> Tensor:
            return torch.randperm(n_pairs, generator=self.random)[:_SCORED].to(self.train.device)

        def frozen() -> Tensor:
            rows = torch.randint(len(self.sample), (self.batch,), generator=self.random)
            pairs = own[:, rows], partner[:, rows], present[:, rows]
            return losses(pairs, self.sample[rows], choose()).mean()

        def free(flows: list[Flow]) -> Tensor:
            samples = self._draw()
            pairs = self._pairs([flow.current()[0] for flow in flows], samples)
            return losses(pairs, samples, choose()).mean()

        descend(frozen, [(critic.parameters, 0.01)], steps // 2)
        rate = self.settings.learning_rate / 20
        return self._descend(encoders, free, (critic.parameters, 0.003), rate, steps, progress)
