"""Stage C: train nonlinear encoders, and judge them on held-out time."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from neuromvica.core.adam import Dice
from neuromvica.core.encoder import Encoder
from neuromvica.core.information import z_score
from neuromvica.core.moments import leave_one_out_isc
from neuromvica.core.pairing import Encoders, Pairing
from neuromvica.core.settings import Progress, Settings
from neuromvica.core.splits import Clock, Split
from neuromvica.core.training import Training

Z_BETTER = 3.0
_FEW = 25
MIN_GAIN = 0.02  # of the information, and in nats per component: less is not worth a nonlinear map
# A round must gain this, in nats of likelihood per component and as a share of the information, for
# another to follow. Information under _TELLING nats a component is too noisy to count.
_STALLED, _TELLING = 0.01, 0.2
_CONTRASTIVE_STEPS = 100
# With under _SCARCE independent samples a component, training mostly overfits at once. So it is
# first tried for the least number of steps on small batches, and begun in earnest only if it gains.
_SCARCE, _SMALL_BATCH = 20, 64
_LEAST_STEPS, _PROBE_STEPS = 30, 10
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
        self.n_independent = len(self.train) // (1 + clock.memory)
        self.batch = min(len(self.train), 256 if len(pairing.present) <= 4 else 128)
        self.rate = settings.learning_rate * min(1, 10 / pairing.k)  # a step's noise grows with k
        dice = Dice(settings.seed, self.train.device)
        self.training = Training(pairing, clock, self.train, self.batch, dice)
        self.sample = self.training.sample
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
        steps = min(max(8 * len(self.train) // self.batch, _LEAST_STEPS), 200, self._steps_left())
        best = deep = replace(start, encoders=self._deepen(linear))
        converged = True
        if not self._overfits_at_once(deep, steps, progress):
            best, converged = self._warm_up(deep, steps, progress)
        # From the linear start, a few steps show whether contrast finds what the likelihood missed.
        full, rate = min(steps, _CONTRASTIVE_STEPS), self.settings.learning_rate / 20
        steps = min(full, _PROBE_STEPS) if best is deep else full
        while True:
            progress("Contrastive training", 0)
            trained = self.training.contrast(best.encoders, steps, rate, progress)
            before, latest = best, self.judge(trained)
            self.rounds.append(Round("contrastive", steps, latest.nats, None))
            best, steps = latest if latest.nats > best.nats else best, full
            if not self._compare(before, latest, True).nonlinear_wins or self._steps_left() < steps:
                return self._compare(start, best, converged)

    def _overfits_at_once(self, start: Candidate, steps: int, progress: Progress) -> bool:
        """Whether samples are scarce, and a cheap first round loses on held-out time."""
        scarce = self.n_independent < _SCARCE * self.pairing.k
        if not (scarce and self._steps_left() >= 2 * steps and self._correlated(start.encoders)):
            return False
        progress("Trying nonlinear encoders", 0)
        brief = replace(self.training, batch=min(self.batch, _SMALL_BATCH))
        encoders, cost_at = brief.raise_likelihood(
            start.encoders, _LEAST_STEPS, self.rate, False, progress
        )
        nats = self.judge(encoders).nats
        self.rounds.append(Round("likelihood", _LEAST_STEPS, nats, float(cost_at(self.test))))
        return nats <= start.nats

    def _warm_up(self, start: Candidate, steps: int, progress: Progress) -> tuple[Candidate, bool]:
        """Raise the likelihood in ever longer rounds, and say whether it had stopped rising."""
        best, latest, lowest, k = start, start, torch.inf, self.pairing.k
        first = len(self.rounds)
        while steps > 0:
            done, before = len(self.rounds) - first, latest.nats
            progress(f"Training nonlinear encoders, round {done + 1}", 0)
            correlated = self._correlated(latest.encoders)
            flexible = done >= _RIGID_ROUNDS or not correlated
            rate = self.rate * _COOLING ** max(
                done - 2, 0
            )  # noise matters more as the fit sharpens
            encoders, cost_at = self.training.raise_likelihood(
                latest.encoders, steps, rate, flexible, progress
            )
            latest, cost = self.judge(encoders), float(cost_at(self.test))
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
        k = self.pairing.k
        blocks = self.settings.n_blocks or min(
            max(self.n_independent // (20 * k), 2), 8 if k <= 12 else 12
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

    def _realign(self, trained: Candidate) -> Candidate:
        """Gradients find the subspace but are slow to turn within it; linear ICA is not."""
        turned = self.judge(
            self.pairing.unmix(trained.encoders, self.sample, self.clock.memory, False)[0]
        )
        return turned if turned.nats > 0.9 * trained.nats else trained
