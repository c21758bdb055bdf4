"""Contiguous blocks of held-out time, kept clear of the training samples."""

from dataclasses import dataclass

import torch
from torch import Tensor

from neuromvica.core.moments import TINY, spread_out

N_FOLDS = 3
# Block a is tested with filters learnt on b, and b with those learnt on a, so a chance agreement
# between the two counts twice. That can double the variance of a sum over folds.
FOLD_VARIANCE = 2.0
_PLENTY = 3000
_LEAST = 8  # samples on either side of a split
_FADED = 0.2  # autocorrelation below which two samples count as separate


@dataclass(frozen=True)
class Split:
    """(time,) boolean masks. Samples in neither are the gap between them."""

    train: Tensor
    test: Tensor


def memory(series: Tensor) -> int:
    """How many following samples a sample of (..., time, k) centred series still resembles."""
    length = series.shape[-2]
    power = torch.fft.rfft(series, 2 * length, dim=-2).abs().square()
    spectrum = power.movedim(-2, 0).flatten(1).mean(1)
    autocovariance = torch.fft.irfft(spectrum)[: length // 12 + 1]
    return int((autocovariance[1:] / (autocovariance[0] + TINY) > _FADED).cumprod(0).sum())


@dataclass(frozen=True)
class People:
    """(time,) each sample's subject, and how far it is through a stimulus that they may share."""

    groups: Tensor
    phases: Tensor | None


@dataclass(frozen=True)
class Clock:
    """The time axis.

    Attributes
    ----------
    runs
        (time,) integer label of each sample's run.
    usable
        (time,) whether at least two views have the sample.
    memory
        Samples of one run that are at most this far apart are dependent.
    people
        Whose each sample is, if subjects are joined along time.
    """

    runs: Tensor
    usable: Tensor
    memory: int
    people: People | None = None

    @property
    def coincidence(self) -> float:
        """The share of pairs of views that are in step by accident, if each starts at random.

        Filters learn from those pairs, and do hold up on other time. So a mean correlation between
        views shows a response that the group shares only by as much as it exceeds this.
        """
        return (2 * self.memory + 1) / int(self.usable.sum())

    def folds(self, blocks: int = 1) -> list[Split]:
        """Splits that take turns to tile the usable samples, with some test `blocks` each.

        Where subjects are joined these are the `crossed` splits, or with many samples a few.
        """
        if (crossed := self.crossed()) is not None:
            turns = [row[index % len(row)] for index, row in enumerate(crossed)]
            turns = turns if self.usable.sum() > _PLENTY else [x for row in crossed for x in row]
            # Once parts are taken away, some subjects may have nothing left of some stimulus.
            if all(min(x.train.sum(), x.test.sum()) >= _LEAST for x in turns):
                return turns
        fold = (self.usable.cumsum(0) - 1) * N_FOLDS * blocks // self.usable.sum() % N_FOLDS
        return [self._around(fold == index) for index in range(N_FOLDS)]

    def crossed(self) -> list[list[Split]] | None:
        """For joined subjects, splits that hold out some subjects, and some of any stimulus.

        Subjects who saw one stimulus agree with anything that is timed by it, so a new subject at
        a known moment is no test. A row has the splits of one part of the stimulus.
        """
        if self.people is None:
            return None
        known, phases = self.people.groups[self.usable].unique(), self.people.phases
        teams = torch.bucketize(self.people.groups, known) % N_FOLDS
        sides = [teams == team for team in range(min(len(known), N_FOLDS))]
        by_team = [Split(self.usable & ~side, self.usable & side) for side in sides]
        if phases is None:
            return [[split] for split in by_team] if len(known) > 1 else None
        ordered = phases[self.usable].sort().values
        parts = torch.bucketize(phases, ordered[:: -(-len(ordered) // N_FOLDS)][1:].contiguous())
        by_time = [self._around(parts == part) for part in range(N_FOLDS)]
        if len(known) == 1:
            return [[split] for split in by_time]
        return [[Split(a.train & b.train, a.test & b.test) for b in by_team] for a in by_time]

    def holdout(self, limit: int) -> Split:
        """Hold out a fifth of the samples, at most `limit`, in two blocks away from the ends."""
        if self.people is not None:
            split = self.folds()[0]
            return Split(split.train, split.test & (split.test.cumsum(0) <= limit))
        total = int(self.usable.sum())
        into_half = (self.usable.cumsum(0) - 1) % -(-total // 2) - total // 5
        return self._around((into_half >= 0) & (into_half < min(total // 5, limit) // 2))

    def thin(self, mask: Tensor, limit: int) -> tuple[Tensor, int]:
        """At most `limit` evenly spaced samples of a (time,) mask, and the memory among them."""
        samples = spread_out(mask.nonzero()[:, 0], limit)
        return samples, self.memory * len(samples) // int(mask.sum())

    def neighbours(self, samples: Tensor) -> Tensor:
        """For (..., n) sample numbers, the (..., n, n) mask of dependent pairs."""
        runs = self.runs[samples]
        close = (samples.unsqueeze(-1) - samples.unsqueeze(-2)).abs() <= self.memory
        return close & (runs.unsqueeze(-1) == runs.unsqueeze(-2))

    def _around(self, test: Tensor) -> Split:
        near = test.clone()
        # Twice the memory, as the autocorrelation has only faded at the memory itself.
        for lag in range(1, min(2 * self.memory, int(self.usable.sum()) // 12) + 1):
            same_run = self.runs[lag:] == self.runs[:-lag]
            near[lag:] |= test[:-lag] & same_run
            near[:-lag] |= test[lag:] & same_run
        return Split(self.usable & ~near, self.usable & test)
