"""Choose stage A's penalties, and the number of components, on held-out time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from neuromvica.core.moments import TINY, centre, paired, standardise
from neuromvica.core.reduction import FINE, ROUGH, Penalties, Reducer
from neuromvica.core.settings import Progress
from neuromvica.core.splits import Clock
from neuromvica.core.summary import Summary

PENALTIES = tuple(10 ** (step / 2) for step in range(-7, 8))
# Far above the usual 2 or 3, since folds share data and the penalties were chosen on them.
Z_SHARED = 4.0
_CLEARLY = 0.03  # the gain for which a common filter is given up, as it also steadies the fit


@dataclass(frozen=True)
class Evidence:
    """Held-out evidence that each of k dimensions is shared, beyond the ones before it.

    Attributes
    ----------
    correlation, error, z
        (k,) the mean correlation between two views, its standard error, and how many of those it
        is beyond coincidence.
    """

    correlation: Tensor
    error: Tensor
    z: Tensor

    def record(self) -> dict[str, list[float]]:
        """The curves, as JSON values."""
        return {"correlation": self.correlation.tolist(), "z": self.z.tolist()}

    @property
    def score(self) -> float:
        """What the penalties maximise. Dimensions near chance count less, as they add noise."""
        trust = self.correlation.abs() / (self.correlation.abs() + self.error)
        return float((self.correlation.clamp(-0.1, 0.999999).atanh() * trust).sum())

    @property
    def n_shared(self) -> int:
        """The number of leading dimensions that best separates shared from unshared ones."""
        votes = (self.z.clamp(0, 2 * Z_SHARED) - Z_SHARED).cumsum(0)
        return int(votes.argmax()) + 1 if votes.max() > 0 else 0


def evidence(blocks: Sequence[tuple[Tensor, Tensor]], coincidence: float) -> Evidence:
    """Pool the (outputs, present) of held-out blocks. See `Clock.coincidence`."""
    products, variances, pairs = (
        torch.stack(parts).sum(0) for parts in zip(*(_agreement(*b) for b in blocks), strict=True)
    )
    chance = (variances + TINY).sqrt()
    return Evidence(products / pairs, chance / pairs, (products - coincidence * pairs) / chance)


def _agreement(outputs: Tensor, present: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Products summed over pairs of views, their variance by chance, and their number."""
    present = paired(present)
    length, k = outputs.shape[1:]
    outputs = standardise(outputs, present)
    # A late dimension can repeat an early one in held-out data, so remove what came before it.
    earlier = torch.linalg.qr(outputs.sum(0)[:, : length // 2])[0]
    novel = centre(outputs - earlier @ (earlier.T @ outputs).triu(1), present)
    novel = standardise(novel, present) * (novel.square().sum(1, keepdim=True) > 1e-6 * length)
    # That removal can turn disagreement into agreement, so the lower of the two counts.
    products = torch.minimum(
        *(x.sum(0).square().sum(0) - x.square().sum((0, 1)) for x in (outputs, novel))
    )
    # Shifting each view in time at random gives this variance, whatever the autocorrelation.
    power = torch.fft.rfft(novel, dim=1).abs().square() / length
    variances = 4 * (power.sum(0).square() - power.square().sum(0)).sum(0)
    spent = torch.arange(k, device=outputs.device).clamp_max(length // 2)
    counts = present.sum(0)
    return products, variances * length / (length - spent), (counts * (counts - 1)).sum()


class Selector:
    """Cross-validates reductions over the clock's folds."""

    def __init__(self, summary: Summary, present: Tensor, clock: Clock, seed: int) -> None:
        self.present, self.can_pool = present, summary.common is not None
        self.folds, self.coincidence = clock.folds(), clock.coincidence
        self.reducers = [Reducer(summary, present, fold.train, seed) for fold in self.folds]

    def outputs(self, penalties: Penalties, k: int, alternations: int = FINE) -> list[Tensor]:
        """Each fold's reduced views, at all samples."""
        return [reducer.fit(penalties, k, alternations).outputs for reducer in self.reducers]

    def assess(self, penalties: Penalties, k: int) -> Evidence:
        """What the folds' reductions find on their held-out blocks."""
        pairs = zip(self.outputs(penalties, k, ROUGH), self.folds, strict=True)
        blocks = [(out[:, fold.test], self.present[:, fold.test]) for out, fold in pairs]
        return evidence(blocks, self.coincidence)

    def search(self, k: int, progress: Progress) -> tuple[Penalties, Evidence]:
        """The best penalties for k dimensions, with or without a common filter."""

        @cache
        def trial(common: float | None, individual: float) -> Evidence:
            progress("Choosing penalties on held-out time", trial.cache_info().currsize / 16)
            return self.assess(Penalties(common, individual), k)

        found: list[tuple[Penalties, Evidence]] = []
        if self.can_pool:
            common, peak = climb(lambda penalty: trial(penalty, math.inf).score, (2, 5, 8, 11))
            own, own_peak = climb(lambda penalty: trial(common, penalty).score, (8,))
            found.append((Penalties(peak, math.inf), trial(common, math.inf)))
            found.append((Penalties(peak, own_peak), trial(common, own)))
        pooled = max((evidence.score for _, evidence in found), default=0)
        if pooled <= 0 or trial(None, 1.0).score > 0.9 * pooled:
            own, own_peak = climb(lambda penalty: trial(None, penalty).score, (7, 10))
            if not found or trial(None, own).score > pooled + _CLEARLY * abs(pooled):
                return Penalties(None, own_peak), trial(None, own)
        return max(found, key=lambda candidate: candidate[1].score)


def climb(score: Callable[[float], float], starts: Sequence[int]) -> tuple[float, float]:
    """Walk along PENALTIES from the best of `starts`, for as long as the score clearly rises.

    Returns the best of them, and the peak of a parabola through it and its neighbours.
    """
    best = start = max(starts, key=lambda index: score(PENALTIES[index]))
    for step in (-1, 1):
        while 0 <= best + step < len(PENALTIES):
            here = score(PENALTIES[best])
            if score(PENALTIES[best + step]) <= here + 1e-3 * abs(here):
                break
            best += step
        if best != start:
            break
    if not 0 < best < len(PENALTIES) - 1:
        return PENALTIES[best], PENALTIES[best]
    low, middle, high = map(score, PENALTIES[best - 1 : best + 2])
    shift = (high - low) / max(2 * (2 * middle - low - high), 2 * abs(high - low), TINY)
    return PENALTIES[best], PENALTIES[best] * (PENALTIES[1] / PENALTIES[0]) ** shift
