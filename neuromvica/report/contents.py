"""What goes in the maps and tables of the group, or of one subject."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from neuromvica.report.files import write_image, write_table
from neuromvica.report.names import Kind, Names, component_names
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
    """

    space: Space
    series: np.ndarray
    maps: np.ndarray | None
    coverage: np.ndarray | None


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
    labels, layouts, found = list(model.labels_ or ()), model.layouts_ or [], []
    for label, space, series in zip(
        views.labels, views.spaces, model.transform(views), strict=True
    ):
        view = labels.index(label)
        maps = space.layout.take(model.maps_[view], layouts[view])
        found.append(Components(space, series, maps, _present(maps)))
    space, group = views.spaces[0], None
    if model.group_maps_ is not None and all(x.layout.matches(layouts[0]) for x in views.spaces):
        group = space.layout.take(model.group_maps_, layouts[0])
    coverage = None if group is None else _present(group)
    return [Components(space, model.shared_response(views), group, coverage), *found]


def write_components(root: Path, names: Names, found: Components, views: Views) -> None:
    """Write the tables, and the images too unless there are no components."""
    clock = {"segment": views.runs, "time": views.times}
    write_table(root / names.path(Kind.TIMESERIES), by_component(clock, found.series))
    if found.maps is None or found.coverage is None:
        return
    if found.space.feature_names is not None:
        features = {"name": np.array(found.space.feature_names), "coverage": found.coverage}
        write_table(root / names.path(Kind.WEIGHTS), by_component(features, found.maps.T))
    if found.space.has_image and len(found.maps):
        for kind, values in [(Kind.MAPS, found.maps), (Kind.COVERAGE, found.coverage)]:
            write_image(root / names.path(kind), found.space.to_image(values.astype(np.float32)))


def _present(maps: np.ndarray) -> np.ndarray:
    return np.isfinite(maps).all(axis=0).astype(np.float32)


def by_component(leading: dict[str, np.ndarray], values: np.ndarray) -> pd.DataFrame:
    """Some leading columns, then one for each column of (rows, k) values."""
    columns = dict(zip(component_names(values.shape[1]), values.T, strict=True))
    table = pd.DataFrame({**leading, **columns})
    return table if columns else table.iloc[:0]
