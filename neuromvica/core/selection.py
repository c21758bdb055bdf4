"""Choose stage A's penalties, and the number of components, on held-out time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import torch
from torch import Tensor

from neuromvica.core.moments import TINY, centre, paired, standardise
from neuromvica.core.reduction import ROUGH, Penalties, Reducer
from neuromvica.core.settings import Progress
from neuromvica.core.splits import Clock
from neuromvica.core.summary import Summary

PENALTIES = tuple(10 ** (step / 2) for step in range(-7, 8))
# Far above the usual 2 or 3, since folds share data and the penalties were chosen on them.
Z_SHARED = 4.0
_CLEARLY = 0.03  # the gain for which a common filter is given up, as it also steadies the fit
_PLAIN = (
    8.0  # a z score in one fold, beyond which that fold can rule out a fit with no common filter
)
_GPU_COPIES, _CPU_BATCH = 4, 2**24  # copies of a batch that must fit a card, and else its bytes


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

    @cached_property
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


class Trials:
    """Rough reductions to k dimensions on some folds, and what they find on the held-out blocks."""

    def __init__(
        self, selector: "Selector", k: int, reducers: Sequence[Reducer], progress: Progress
    ) -> None:
        self.selector, self.k, self.reducers, self.progress = selector, k, reducers, progress
        self._found: dict[Penalties, Evidence] = {}
        # The outputs are large, so only the best trial's are kept.
        self._best: tuple[Penalties, list[Tensor]] | None = None

    def evidence(self, penalties: Penalties) -> Evidence:
        """That of some penalties."""
        self._try([penalties])
        return self._found[penalties]

    def outputs(self, penalties: Penalties) -> list[Tensor]:
        """Each fold's reduced views, at all samples."""
        if self._best is not None and self._best[0] == penalties:
            return self._best[1]
        return self._fit([penalties])[0]

    def climb(self, make: Callable[[float], Penalties], *starts: int) -> tuple[float, float]:
        """See `climb`. `make` turns each of PENALTIES into those of a trial."""
        if self.selector.in_one_batch:
            self._try([make(penalty) for penalty in PENALTIES])
        return climb(lambda penalty: self.evidence(make(penalty)).score, starts)

    def _fit(self, batch: Sequence[Penalties]) -> list[list[Tensor]]:
        self.progress("Choosing penalties on held-out time", len(self._found) / 16)
        outputs: list[list[Tensor]] = [[] for _ in batch]
        for reducer in self.reducers:
            fits = reducer.fit(batch, self.k, ROUGH)
            for index, fit in enumerate(fits):
                outputs[index * len(batch) // len(fits)].append(fit.outputs)
        return outputs

    def _try(self, wanted: Sequence[Penalties]) -> None:
        new = [penalties for penalties in wanted if penalties not in self._found]
        for penalties, outputs in zip(new, self._fit(new) if new else (), strict=True):
            self._found[penalties] = found = self.selector.judge(outputs)
            if self._best is None or found.score > self._found[self._best[0]].score:
                self._best = penalties, outputs


class Selector:
    """Cross-validates reductions to at most k dimensions over the clock's folds.

    Attributes
    ----------
    in_one_batch
        Whether to try all PENALTIES at once, which a GPU does in the time of a few. The same one
        is chosen.
    """

    def __init__(self, summary: Summary, present: Tensor, clock: Clock, seed: int, k: int) -> None:
        self.present, self.can_pool, data = present, summary.common is not None, summary.data
        self.folds, self.coincidence = clock.folds(), clock.coincidence
        self._reducer = partial(Reducer, summary, present, seed=seed)
        # The bytes of the factors, and of a dozen sets of outputs of up to k dimensions.
        size = 4 * len(self.folds) * len(data) * (data.shape[2] ** 2 + 12 * k * data.shape[1])
        room = torch.cuda.mem_get_info(data.device)[0] / _GPU_COPIES if data.is_cuda else _CPU_BATCH
        self.in_one_batch = data.is_cuda and len(PENALTIES) * size < room
        trains = torch.stack([fold.train for fold in self.folds])
        self.reducers = [*map(self._reducer, trains.split(len(trains) if size < room else 1))]

    def judge(self, outputs: Sequence[Tensor]) -> Evidence:
        """What the first folds' reduced views find on their held-out blocks."""
        pairs = zip(outputs, self.folds, strict=False)
        blocks = [(own[:, fold.test], self.present[:, fold.test]) for own, fold in pairs]
        return evidence(blocks, self.coincidence)

    def search(self, k: int, progress: Progress) -> tuple[Penalties, Evidence, list[Tensor]]:
        """The best penalties for k dimensions, their evidence, and each fold's reduced views."""
        trials, pooled = Trials(self, k, self.reducers, progress), 0.0
        if self.can_pool:
            common, peak = trials.climb(lambda x: Penalties(x, math.inf), 2, 5, 8, 11)
            alone = trials.evidence(Penalties(common, math.inf)).score
            own = own_peak = math.inf
            for start in (7, 10):  # if neither beats no correction, no other does by much
                if trials.evidence(Penalties(common, PENALTIES[start])).score > alone:
                    own, own_peak = trials.climb(partial(Penalties, common), start)
                    break
            tried, chosen = Penalties(common, own), Penalties(peak, own_peak)
            pooled, outputs = trials.evidence(tried).score, trials.outputs(tried)
        if pooled <= 0 or self._may_win_apart(trials, tried, outputs):
            own, own_peak = trials.climb(partial(Penalties, None), 7, 10)
            apart = trials.evidence(Penalties(None, own)).score
            if not self.can_pool or apart > pooled + _CLEARLY * abs(pooled):
                tried, chosen = Penalties(None, own), Penalties(None, own_peak)
                outputs = trials.outputs(tried)
        return chosen, trials.evidence(tried), outputs

    def _may_win_apart(self, trials: Trials, pooled: Penalties, outputs: list[Tensor]) -> bool:
        """Whether a full search without the common filter is worth its time."""
        bar, plain = self.judge(outputs[:1]), Penalties(None, 1.0)
        if bar.z.max() < _PLAIN:
            return trials.evidence(plain).score > 0.9 * trials.evidence(pooled).score
        apart = len(self.reducers) == len(self.folds)
        reducer = self.reducers[0] if apart else self._reducer(self.folds[0].train[None])
        first = Trials(self, trials.k, [reducer], trials.progress)
        if first.evidence(plain).score < 0.9 * bar.score:
            return False
        own = first.climb(partial(Penalties, None), 7)[0]
        return first.evidence(Penalties(None, own)).score > bar.score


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
