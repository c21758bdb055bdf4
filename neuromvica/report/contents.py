"""What goes in the maps and tables of the group, or of one subject."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from types import EllipsisType
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from neuromvica.runtime.lazy import Lazy
from neuromvica.spaces.channels import ChannelSpace
from neuromvica.views import Space, Views

if TYPE_CHECKING:
    from neuromvica.estimators import MultiViewICA


@dataclass(frozen=True, eq=False)
class Components:
    """The group's components, or one subject's.

    Attributes
    ----------
    space
        What the columns of `maps` are.
    series
        (time, k), with NaN rows for missing samples.
    maps
        (k, features), with NaN for absent features. None where subjects share no space.
    coverage
        (features,) the fraction of subjects that have each feature.
    rows
        Which of the views' samples `series` has.
    """

    space: Space
    series: np.ndarray
    maps: np.ndarray | None
    coverage: np.ndarray | None
    rows: np.ndarray | EllipsisType = ...


def fitted_components(model: "MultiViewICA", views: Views) -> Sequence[Components]:
    """The group's and then each subject's, for the views that a model was fitted on."""
    maps = model.group_maps_
    coverage = None if maps is None else reduce(np.add, map(_present, model.maps_)) / len(views)
    group = Components(views.spaces[0], model.shared_response_, maps, coverage)
    return _with_subjects(group, model, views, lambda view: model.maps_[view])


def applied_components(model: "MultiViewICA", views: Views) -> Sequence[Components]:
    """The group's and then each subject's, for views that a model was not fitted on."""
    space, layouts, maps = views.spaces[0], model.layouts_ or [], None
    if model.group_maps_ is not None and all(x.layout.matches(layouts[0]) for x in views.spaces):
        maps = space.layout.take(model.group_maps_, layouts[0])
    coverage = None if maps is None else _present(maps)
    group = Components(space, model.shared_response(views), maps, coverage)
    return _with_subjects(group, model, views, partial(_own_columns, model, views))


def _with_subjects(
    group: Components, model: "MultiViewICA", views: Views, maps_of: Callable[[int], np.ndarray]
) -> Sequence[Components]:
    """A subject's are made at each access, so that only one subject's maps are held."""
    series = model.transform(views)

    def make(view: int) -> Components:
        if view < 0:
            return group
        maps = maps_of(view)
        return Components(views.spaces[view], series[view], maps, _present(maps))

    return Lazy(make, range(-1, len(views)))


def paired_components(model: "MultiViewICA", views: Views) -> list[Components]:
    """The brain's maps with the whole shared response, and then each subject's rows of that."""
    assert views.joined is not None
    space, series = views.spaces[0], model.shared_response(views)
    maps = _own_columns(model, views, 0)
    rows = [views.joined.subjects == subject for subject in views.subjects]
    own = [Components(space, series[mask], None, None, mask) for mask in rows]
    return [Components(space, series, maps, _present(maps)), *own]


def channel_weights(model: "MultiViewICA", views: Views) -> tuple[pd.DataFrame, np.ndarray]:
    """The other modality's channel, band and lag, and its (features, k) patterns."""
    space = views.spaces[1]
    assert isinstance(space, ChannelSpace)
    return space.table, _own_columns(model, views, 1).T


def _own_columns(model: "MultiViewICA", views: Views, view: int) -> np.ndarray:
    """A view's maps, moved from the model's columns to those that it has now."""
    place = list(model.labels_ or ()).index(views.labels[view])
    return views.spaces[view].layout.take(model.maps_[place], (model.layouts_ or [])[place])


def _present(maps: np.ndarray) -> np.ndarray:
    return np.isfinite(maps).all(axis=0).astype(np.float32)
