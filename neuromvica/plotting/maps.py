"""Functions that plot a model's maps."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from neuromvica.errors import InputError
from neuromvica.estimators.arguments import check_count
from neuromvica.plotting import brain, checks
from neuromvica.plotting.anatomy import Anatomy
from neuromvica.plotting.axes import draw
from neuromvica.plotting.modality import Modality
from neuromvica.spaces.channels import ChannelSpace
from neuromvica.views import Space, Views

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from neuromvica.estimators import MultiViewICA


def plot_slices(
    maps: MultiViewICA | np.ndarray,
    views: Views,
    component: int = 0,
    *,
    view: int | str | None = None,
    outline: np.ndarray | None = None,
    vmax: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Axial slices of one map, with the left on the left, over a template if it is in MNI space.

    Parameters
    ----------
    maps
        A fitted model, or (k, features) values such as an evaluation's ``thresholded_maps``.
    views
        The data, for their space.
    component
        Which of the maps to show.
    view
        The position or label of a subject whose map to show. By default it is the group's.
    outline
        (k, features) booleans to draw a line around, such as ``evaluation.p_maps <= 0.05``.
    vmax
        The end of the colour scale. By default it is the same for all of the components.
    ax
        Where to draw. By default, on a new figure.
    """
    return _painted(brain.slices, "voxels", maps, views, component, view, outline, vmax, ax)


def plot_surface(
    maps: MultiViewICA | np.ndarray,
    views: Views,
    component: int = 0,
    *,
    view: int | str | None = None,
    outline: np.ndarray | None = None,
    vmax: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One map on the inflated cortex, for MNI152, fsaverage or fsLR 32k. See `plot_slices`."""
    needed = "cortex in MNI152, fsaverage or fsLR 32k space"
    return _painted(brain.surface, needed, maps, views, component, view, outline, vmax, ax)


def plot_weights(
    maps: MultiViewICA | np.ndarray,
    views: Views,
    component: int = 0,
    *,
    view: int | str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One map's largest parcels as bars, which needs no atlas. See `plot_slices`."""
    values, space = _maps(maps, views, component, view)
    size = np.nanmax(np.abs(values))
    return draw(brain.weights(values[component], space.feature_names, size), ax)


def plot_modality(
    model: MultiViewICA, views: Views, component: int = 0, *, ax: Axes | None = None
) -> Axes:
    """The other modality's weights by channel, band and lag, for a model of paired `views`."""
    return draw(_modality(model, views, component).weights(component), ax)


def plot_topography(
    model: MultiViewICA, views: Views, component: int = 0, *, ax: Axes | None = None
) -> Axes:
    """Each band's weights over the scalp at its strongest lag, for EEG, MEG or NIRS."""
    picture = _modality(model, views, component).topographies(component)
    if picture is None:
        raise InputError("Too few sensors have a known position. Use plot_modality.")
    return draw(picture, ax)


def plot_coverage(views: Views, *, ax: Axes | None = None) -> Axes:
    """The share of the features that each subject has, for `views` from `load_bids`."""
    if "coverage" not in views.provenance:
        raise InputError("Coverage is known for Views of subjects from load_bids. Pass those.")
    shares = {label: views.provenance["coverage"][label] for label in views.labels}
    return draw(checks.subject_coverage(shares), ax)


def check_component(component: int, k: int) -> None:
    """Raise an `InputError` unless a result of `k` components has this one."""
    if not k:
        raise InputError("There is no component to plot, as nothing was shared.")
    check_count("component", component, 0, k - 1)


def _maps(
    maps: Any, views: Views, component: int, view: int | str | None
) -> tuple[np.ndarray, Space]:
    """(k, features) values in the columns of a view's space, and that space."""
    if not isinstance(views, Views):
        raise InputError("Maps are drawn in the space of Views from load_bids. Pass those.")
    place = views._position(view or 0)
    space = views.spaces[place]
    if hasattr(maps, "maps_"):
        labels, label = list(maps.labels_ or views.labels), views.labels[place]
        own = view is not None or views.joined is not None
        if (label not in labels) if own else (maps.group_maps_ is None):
            raise InputError(f"The model has no such maps. Pass view= one of {', '.join(labels)}.")
        values = maps.maps_[labels.index(label)] if own else maps.group_maps_
        layout = maps.layouts_[labels.index(label) if own else 0] if maps.layouts_ else space.layout
        if not space.layout.matches(layout):
            raise InputError(f"The model is not in {space.layout.name}. Pass its own views.")
        maps = space.layout.take(values, layout) if maps.layouts_ else values
    values = np.atleast_2d(np.asarray(maps, np.float32))
    if values.shape[1:] != space.layout.ids.shape:
        raise InputError(
            f"maps has shape {values.shape}. Pass a fitted model, or (components, "
            f"{len(space.layout.ids)}) values."
        )
    check_component(component, len(values))
    return values, space


def _painted(
    layout: Callable[[Anatomy], brain.Sheet | None],
    needed: str,
    maps: Any,
    views: Views,
    component: int,
    view: int | str | None,
    outline: np.ndarray | None,
    vmax: float | None,
    ax: Axes | None,
) -> Axes:
    values, space = _maps(maps, views, component, view)
    if (sheet := layout(Anatomy.of(space))) is None:
        raise InputError(f"{space.layout.name} has no {needed} to draw. Use plot_weights.")
    marked = None if outline is None else _maps(outline, views, component, view)[0][component] > 0
    return draw(sheet.picture(values[component], brain.map_scale(values, vmax), marked), ax)


def _modality(model: MultiViewICA, views: Views, component: int) -> Modality:
    values, space = _maps(model, views, component, -1)
    if not isinstance(space, ChannelSpace):
        raise InputError("These views have no other modality. Load them with pair=.")
    return Modality(space, values)
