"""A view's maps, drawn towards the group's by as much as they are uncertain."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from neuromvica.core.model import Coder
from neuromvica.core.moments import TINY, reciprocal, regress
from neuromvica.core.stream import Stream

_SAMPLED = 2000  # features that the sampling error is measured on
_BLOCKS = 8
_LEAST_OWN = 0.1  # so that differences between views are scaled down, and never erased


def sampling_error(courses: Tensor, view: Stream, rows: Tensor) -> Tensor:
    """(k,) the mean squared error of regressing a view on centred courses.

    A jackknife over blocks of the (time,) `rows`, so that autocorrelation counts.
    """
    courses, values = courses[rows], view.whole(-(-len(view.columns) // _SAMPLED)).values[rows]
    blocks = list(zip(courses.tensor_split(_BLOCKS), values.tensor_split(_BLOCKS), strict=True))
    grams = torch.stack([s.T @ s for s, _ in blocks]).double()
    crosses = torch.stack([s.T @ x for s, x in blocks]).double()
    fits = torch.linalg.pinv(grams.sum(0) - grams, hermitian=True) @ (crosses.sum(0) - crosses)
    return ((fits - fits.mean(0)).square().mean((0, 2)) * (_BLOCKS - 1)).to(values.dtype)


def towards_group(maps: Tensor, errors: Tensor, group: Tensor, varies: Tensor) -> Tensor:
    """The James-Stein estimate of one view's (k, features) standardised maps.

    The target is the `group` map at the view's own strength, which is therefore kept. `varies`
    marks the (features,) that the view has.
    """
    group = group * varies
    target = group * (maps * group).sum(1, True) / (group.square().sum(1, True) + TINY)
    own = maps - target
    share = 1 - errors[:, None] / (own.square().mean(1, True) + TINY)
    return target + own * share.clamp_min(_LEAST_OWN)


def pooled(coder: Coder, errors: Tensor, group: Tensor) -> Coder:
    """A linear coder with its maps drawn `towards_group`."""
    maps = towards_group(standard_maps(coder), errors, group, coder.deviations > 0)
    return replace(coder, patterns=maps * coder.deviations)


def standard_maps(coder: Coder) -> Tensor:
    """A coder's (k, features) maps, in standard deviations of each feature."""
    return coder.maps(coder.encoder.width) * reciprocal(coder.deviations)


def standard_filters(coder: Coder) -> Tensor:
    """The (k, features) filters for standardised features that come closest to a coder."""
    matrix = coder.encoder.matrices[0, 0]
    if len(coder.points):
        reduced = coder.encoder.decode(coder.points[None])[0]
        matrix = regress(reduced - reduced.mean(0), coder.points).T
    return matrix @ coder.filters.T * coder.deviations


def group_mean(coders: Sequence[Coder], values: Callable[[Coder], Tensor]) -> Tensor:
    """The mean of the coders' (k, features) values, over those in which each feature varies."""
    total = counts = torch.zeros(())
    for coder in coders:
        total, counts = total + values(coder), counts + (coder.deviations > 0)
    return total / counts.clamp_min(1)
