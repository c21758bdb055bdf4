"""Contiguous blocks of held-out time, kept clear of the training samples."""

from dataclasses import dataclass

import torch
from torch import Tensor

from neuromvica.core.moments import TINY, spread_out

N_FOLDS = 3
# Block a is tested with filters learnt on b, and b with those learnt on a, so a chance agreement
# between the two counts twice. That can double the variance of a sum over folds.
FOLD_VARIANCE = 2.0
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
    """

    runs: Tensor
    usable: Tensor
    memory: int

    @property
    def coincidence(self) -> float:
        """The share of pairs of views that are in step by accident, if each starts at random.

        Filters learn from those pairs, and do hold up on other time. So a mean correlation between
        views shows a response that the group shares only by as much as it exceeds this.
        """
        return (2 * self.memory + 1) / int(self.usable.sum())

    def folds(self, blocks: int = 1) -> list[Split]:
        """Splits that take turns to tile the usable samples, with some test `blocks` each."""
        fold = (self.usable.cumsum(0) - 1) * N_FOLDS * blocks // self.usable.sum() % N_FOLDS
        return [self._around(fold == index) for index in range(N_FOLDS)]

    def holdout(self, limit: int) -> Split:
        """Hold out a fifth of the samples, at most `limit`, in two blocks away from the ends."""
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
