"""What goes in the maps and tables of the group, or of one subject."""

from dataclasses import dataclass
from pathlib import Path
from types import EllipsisType
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from neuromvica.report.files import write_image, write_table
from neuromvica.report.names import Kind, Names, component_names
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


def group_components(model: "MultiViewICA", views: Views) -> Components:
    """The shared response, and the group maps if there are any."""
    maps = model.group_maps_
    coverage = None if maps is None else np.mean([_present(own) for own in model.maps_], axis=0)
    return Components(views.spaces[0], model.shared_response_, maps, coverage)


def subject_components(model: "MultiViewICA", views: Views) -> list[Components]:
    """Each subject's own time courses and maps."""
    return [
        Components(space, series, maps, _present(maps))
        for space, series, maps in zip(
            views.spaces, model.transform(views), model.maps_, strict=True
        )
    ]


def applied_components(model: "MultiViewICA", views: Views) -> list[Components]:
    """The group's and then each subject's, for views that a model was not fitted on."""
    layouts, found = model.layouts_ or [], []
    for view, (space, series) in enumerate(zip(views.spaces, model.transform(views), strict=True)):
        maps = _own_columns(model, views, view)
        found.append(Components(space, series, maps, _present(maps)))
    space, group = views.spaces[0], None
    if model.group_maps_ is not None and all(x.layout.matches(layouts[0]) for x in views.spaces):
        group = space.layout.take(model.group_maps_, layouts[0])
    coverage = None if group is None else _present(group)
    return [Components(space, model.shared_response(views), group, coverage), *found]


def paired_components(model: "MultiViewICA", views: Views) -> list[Components]:
    """The brain's maps with the whole shared response, and then each subject's rows of that."""
    assert views.joined is not None
    space, series = views.spaces[0], model.shared_response(views)
    maps = _own_columns(model, views, 0)
    rows = [views.joined.subjects == subject for subject in views.subjects]
    own = [Components(space, series[mask], None, None, mask) for mask in rows]
    return [Components(space, series, maps, _present(maps)), *own]


def channel_weights(model: "MultiViewICA", views: Views) -> pd.DataFrame:
    """The other modality's patterns, by channel, band and lag."""
    space = views.spaces[1]
    assert isinstance(space, ChannelSpace)
    leading = {str(name): column.to_numpy() for name, column in space.table.items()}
    return by_component(leading, _own_columns(model, views, 1).T)


def _own_columns(model: "MultiViewICA", views: Views, view: int) -> np.ndarray:
    """A view's maps, moved from the model's columns to those that it has now."""
    place = list(model.labels_ or ()).index(views.labels[view])
    return views.spaces[view].layout.take(model.maps_[place], (model.layouts_ or [])[place])


def write_components(root: Path, names: Names, found: Components, views: Views) -> None:
    """Write the tables, and the images too unless there are no components."""
    clock = {"segment": views.runs[found.rows], "time": views.times[found.rows]}
    write_table(root / names.path(Kind.TIMESERIES), by_component(clock, found.series))
    if found.maps is None or found.coverage is None:
        return
    if found.space.feature_names is not None:
        features = {"name": np.array(found.space.feature_names), "coverage": found.coverage}
        write_table(root / names.path(Kind.WEIGHTS), by_component(features, found.maps.T))
    if found.space.has_image and len(found.maps):
        for kind, values in [(Kind.MAPS, found.maps), (Kind.COVERAGE, found.coverage)]:
            for path, image in images(names, kind, found.space, values):
                write_image(root / path, image)


def images(names: Names, kind: Kind, space: Space, maps: np.ndarray) -> list[tuple[str, Any]]:
    """The paths and images of some maps: one, or one for each hemisphere."""
    found = space.to_image(maps.astype(np.float32))
    parts = [found[side] for side in space.hemispheres] or [found]
    return list(zip(names.paths(kind), parts, strict=True))


def _present(maps: np.ndarray) -> np.ndarray:
    return np.isfinite(maps).all(axis=0).astype(np.float32)


def by_component(leading: dict[str, np.ndarray], values: np.ndarray) -> pd.DataFrame:
    """Some leading columns, then one for each column of (rows, k) values."""
    columns = dict(zip(component_names(values.shape[1]), values.T, strict=True))
    table = pd.DataFrame({**leading, **columns})
    return table if columns else table.iloc[:0]
