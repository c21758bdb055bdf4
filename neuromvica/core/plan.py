"""Decide how the views are reduced, and to how many dimensions."""

from dataclasses import asdict, replace
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from neuromvica.core.moments import centre, covariance, regress, standardise
from neuromvica.core.pairing import Pairing, ReferencePairing
from neuromvica.core.principal import Principal
from neuromvica.core.reduction import Penalties, Reducer, Reduction
from neuromvica.core.selection import Selector, Trials
from neuromvica.core.settings import Progress, RankError, Settings, silent
from neuromvica.core.splits import Clock, People, memory
from neuromvica.core.summary import Summary

_MAX_CONTEXT = 64  # dimensions of another view that may predict a reference


class Plan:
    """A way to reduce views. `pairing` may be called again, and `reduction` is its last result.

    Attributes
    ----------
    width
        The number of components that the encoders produce.
    k
        How many of those to keep, or how many correlation shows to be shared.
    order
        The views' positions, in the order in which the pairing stacks them.
    """

    width: int
    k: int
    reduction: Reduction

    def __init__(self, summary: Summary, present: Tensor, clock: Clock) -> None:
        self.summary, self.present, self.clock = summary, present, clock
        self.order = list(range(len(present)))
        self.record: dict[str, Any] = {}

    def pairing(self, train: Tensor) -> Pairing:
        """Reduce the views, learning from the samples in a (time,) mask."""
        raise NotImplementedError

    def out_of_fold(self, outputs: Tensor) -> Tensor | None:
        """Linear components as the folds' reductions give them, if the reduction can overfit."""
        return None

    @property
    def tested(self) -> Tensor:
        """(time,) the samples that `out_of_fold` gives."""
        return self.clock.usable

    def maps(self, outputs: Tensor, train: Tensor) -> Tensor | None:
        """The group's coarse (features, k) maps of components, if they are to guide stage B."""
        return None

    @property
    def pools(self) -> bool:
        """Whether held-out time showed that a feature means the same in all views."""
        return False

    def is_lossless(self, view: int) -> bool:
        """Whether a view's patterns come from its own components, and not the shared ones."""
        return True

    def _measure_memory(self, outputs: Tensor) -> None:
        self.clock = replace(self.clock, memory=memory(standardise(outputs, self.present)))


class Whitened(Plan):
    """Narrow views of one rank are only whitened, so the encoders see all that they hold."""

    def __init__(
        self, summary: Summary, present: Tensor, clock: Clock, principal: Principal, k: int
    ) -> None:
        super().__init__(summary, present, clock)
        self.width, self.k = int(principal.ranks[0]), k
        self.reduction = principal.whiten(self.width)
        self.record = {"method": "whitening"}

    def pairing(self, train: Tensor) -> Pairing:
        return Pairing([self.reduction.outputs], self.present, tied=False)


class Regressed(Plan):
    """Stage A. Unless given, its penalties and any automatic k are chosen on held-out time."""

    def __init__(
        self,
        summary: Summary,
        present: Tensor,
        clock: Clock,
        settings: Settings,
        progress: Progress,
        penalties: Penalties | None = None,
    ) -> None:
        super().__init__(summary, present, clock)
        _check_ranks(summary.widths.round().long(), settings.n_components or 1)
        self.seed, self.use_maps = settings.seed, settings.use_maps
        if penalties and settings.n_components:
            self.penalties = penalties
            self.k = self.width = settings.n_components
        else:
            self._choose(settings, progress)

    def _choose(self, settings: Settings, progress: Progress) -> None:
        limit = min(
            settings.max_components, most_components(self.summary, self.present, self.clock)
        )
        self.k = searched = settings.n_components or limit
        selector = Selector(self.summary, self.present, self.clock, self.seed, searched)
        self.penalties, evidence, self.folds = selector.search(searched, progress)
        self.record = {"method": "regression", "held_out": evidence.record()}
        if settings.n_components is None:
            self.k, self.record["most_components"] = evidence.n_shared, limit
            if 0 < self.k < searched:
                self.penalties, _, self.folds = selector.search(self.k, progress)
        self.width = self.k
        self.record["penalties"] = {
            name: str(value) if value == torch.inf else value
            for name, value in asdict(self.penalties).items()
        }
        if self.k:
            self._measure_memory(self.folds[0])
        self.splits = selector.folds

    @property
    def tied(self) -> bool:
        """Aligned views get a matrix each only where samples abound; otherwise that overfits."""
        return int(self.clock.usable.sum()) / (1 + self.clock.memory) < 100 * self.k

    def pairing(self, train: Tensor) -> Pairing:
        reducer = Reducer(self.summary, self.present, train[None], self.seed)
        (self.reduction,) = reducer.fit([self.penalties], self.k)
        outputs, present = self.reduction.outputs.double(), self.present.double()
        within = covariance(centre(outputs, present), present)
        scale = within.diagonal(0, 1, 2).add(1e-30).rsqrt()
        _check_ranks(
            (torch.linalg.eigvalsh(within * scale[:, None] * scale[..., None]) > 1e-8).sum(1),
            self.k,
        )
        inputs, doubt = self.reduction.outputs.contiguous(), self.use_maps is None
        maps = self.maps(inputs, train) if doubt or self.use_maps else None
        return Pairing([inputs], self.present, self.tied, maps=maps, doubt_maps=doubt)

    def maps(self, outputs: Tensor, train: Tensor) -> Tensor | None:
        scores, basis = self.summary.common, self.summary.basis
        if scores is None or not self.tied or scores.shape[-1] < 4 * self.k:
            return None
        present = self.present * train[:, None]
        # The views' centred scores are summed one at a time, as they are large.
        courses, group = (
            centre(outputs, present).sum(0),
            reduce(torch.add, map(centre, scores, present)),
        )
        maps = regress(courses, group).T
        return maps if basis is None else basis.on_blocks(maps)

    @property
    def tested(self) -> Tensor:
        return torch.stack([split.test for split in self.splits]).any(0)

    def out_of_fold(self, outputs: Tensor) -> Tensor:
        joined = torch.zeros_like(outputs)
        for reduced, split in zip(self.folds, self.splits, strict=True):
            train, test = (self.present * mask[:, None] for mask in (split.train, split.test))
            design, targets = centre(reduced, train), centre(outputs, train)
            if self.tied:
                design, targets = design.flatten(0, 1), targets.flatten(0, 1)
            joined += standardise(reduced @ regress(design, targets), test)
        return joined

    @property
    def pools(self) -> bool:
        return self.penalties.common is not None

    def is_lossless(self, view: int) -> bool:
        return False


class Referenced(Plan):
    """A noiseless view is whitened, and the others' principal components predict it."""

    def __init__(
        self, summary: Summary, present: Tensor, clock: Clock, settings: Settings, reference: int
    ) -> None:
        super().__init__(summary, present, clock)
        principal = Principal(summary, present)
        self.order.insert(0, self.order.pop(reference))
        rank = int(principal.ranks[reference])
        self.k = self.width = settings.n_components or min(rank, settings.max_components)
        if rank < self.k:
            raise RankError(rank, reference)
        n_independent = int(clock.usable.sum()) // (1 + clock.memory)
        others = int(principal.ranks[self.order[1:]].max())
        self.reduction = principal.whiten(
            max(self.k, min(others, _MAX_CONTEXT, n_independent // 8))
        )
        self.white = self.reduction
        self.record = {"method": "reference"}

    def pairing(self, train: Tensor) -> Pairing:
        present, white = self.present[self.order], self.white.outputs[self.order]
        both = present[:1] * present[1:] * train[:, None]
        # Each other view's first k inputs predict the reference, and the rest complete a basis.
        slopes = regress(centre(white[1:], both), centre(white[:1, :, : self.k], both))
        left, values, right = torch.linalg.svd(slopes)
        turns = left.new_zeros(len(present), *left.shape[1:])
        turns[self.order[0], range(self.k), range(self.k)] = 1
        predicting = left[..., : self.k] * values.clamp_min(0.02)[:, None] @ right
        turns[self.order[1:]] = torch.cat([predicting, left[..., self.k :]], -1)
        self.reduction = Reduction(self.white.outputs @ turns, None, self.white.individual @ turns)
        inputs = self.reduction.outputs[self.order]
        return ReferencePairing([inputs[:1, :, : self.k], inputs[1:]], present, tied=True)

    def is_lossless(self, view: int) -> bool:
        return view == self.order[0]


def most_components(summary: Summary, present: Tensor, clock: Clock) -> int:
    """The most components that the folds can estimate and test."""
    narrowest, shortest = round(float(summary.widths.min())), int(present.sum(1).min())
    return max(1, min(narrowest, shortest // 2, int(clock.usable.sum()) // 8))


def make_plan(
    summary: Summary,
    present: Tensor,
    runs: Tensor,
    people: People | None,
    settings: Settings,
    reference: int | None,
    progress: Progress,
) -> Plan:
    """Choose the plan that suits the views' ranks and the number of samples."""
    columns = summary.data[..., :: -(-summary.data.shape[-1] // 32)]
    usable = present[..., 0].sum(0) > 1
    clock = Clock(runs, usable, memory(standardise(columns, present)), people)
    if reference is not None:
        return Referenced(summary, present, clock, settings, reference)
    principal = _narrow(summary, present, clock, settings)
    if principal is not None:
        width, k = int(principal.ranks[0]), settings.n_components
        if k == width:
            return Whitened(summary, present, clock, principal, k)
        white = Summary(principal.whiten(width).outputs, False, principal.ranks.float(), None, None)
        selector = Selector(white, present, clock, settings.seed, width)
        evidence = Trials(selector, width, selector.reducers, silent).evidence(
            Penalties(None, 0.01)
        )
        # Where more dimensions are shared than asked for, the rest may be functions of the first k.
        if k is None or evidence.n_shared <= k:
            plan = Whitened(summary, present, clock, principal, k or evidence.n_shared)
            plan.record["held_out"] = evidence.record()
            return plan
    return Regressed(summary, present, clock, settings, progress)


def _check_ranks(ranks: Tensor, k: int) -> None:
    if ranks.min() < k:
        raise RankError(int(ranks.min()), int(ranks.argmin()))


def _narrow(
    summary: Summary, present: Tensor, clock: Clock, settings: Settings
) -> Principal | None:
    if summary.is_gram:
        return None
    rank = int(Principal(summary, present, slice(1)).ranks[0])
    if rank < (settings.n_components or 1):
        raise RankError(rank)
    n_independent = int(present.sum(1).min()) / (1 + clock.memory)
    plenty = rank <= settings.max_components and n_independent >= 20 * rank
    if not (plenty or rank == settings.n_components):
        return None
    principal = Principal(summary, present)
    return principal if (principal.ranks == rank).all() else None
