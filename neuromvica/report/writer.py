"""Write the group's images and tables, or one subject's, each with its sidecar."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neuromvica.report.contents import Components
from neuromvica.report.files import write_json, write_matrix, write_table
from neuromvica.report.images import Meaning, write_maps
from neuromvica.report.names import Kind, Names, component_names
from neuromvica.report.sidecars import describe_columns, describe_file, describe_space
from neuromvica.views import Space, Views

_DIGITS = 6


@dataclass(frozen=True, eq=False)
class Writer:
    """Writes the files called `names` under `root`. `sources` are the inputs' BIDS URIs."""

    root: Path
    names: Names
    sources: list[str]
    _sidecars: dict[str, dict[str, Any]] = field(default_factory=dict)

    def components(self, found: Components, views: Views) -> None:
        """Write the time courses, and the maps if there are any."""
        clock = pd.DataFrame({"segment": views.runs[found.rows], "time": views.times[found.rows]})
        self.matrix(Kind.TIMESERIES, clock, found.series, SamplingFrequency=1 / views.tr)
        if found.maps is None or found.coverage is None:
            return
        self.weights(Kind.WEIGHTS, found.space, found.maps, coverage=found.coverage)
        if len(found.maps):
            self.image(Kind.MAPS, found.space, found.maps, Meaning())
            self.image(Kind.COVERAGE, found.space, found.coverage, Meaning("dimensionless"))

    def table(self, kind: Kind, table: pd.DataFrame) -> None:
        """Write a table of statistics."""
        write_table(self.root / self.names.path(kind), table, _DIGITS)
        self._describe(kind, describe_columns(kind, table.columns))

    def matrix(self, kind: Kind, leading: pd.DataFrame, values: np.ndarray, **more: Any) -> None:
        """Write some leading columns, then one for each component in (rows, k) values."""
        path, names = self.root / self.names.path(kind), component_names(values.shape[1])
        if names:
            write_matrix(path, leading, names, values)
        else:
            write_table(path, leading.iloc[:0])
        self._describe(kind, more | describe_columns(kind, [*leading, *names]))

    def weights(self, kind: Kind, space: Space, maps: np.ndarray, **columns: np.ndarray) -> None:
        """Write (k, features) maps as a table, if the features have names."""
        if space.feature_names is not None:
            self.matrix(kind, pd.DataFrame({"name": space.feature_names, **columns}), maps.T)

    def image(self, kind: Kind, space: Space, maps: np.ndarray, meaning: Meaning) -> None:
        """Write (k, features) or (features,) values as an image, if the space has any."""
        if not space.has_image:
            return
        names = component_names(len(maps)) if maps.ndim == 2 else [kind.name.lower()]
        write_maps([self.root / x for x in self.names.paths(kind)], space, maps, names, meaning)
        freedom = {"DegreesOfFreedom": meaning.parameters[0]} if meaning.parameters else {}
        self._describe(kind, {"MapNames": names, **freedom, **describe_space(space, self.sources)})

    def _describe(self, kind: Kind, fields: dict[str, Any]) -> None:
        for name in self.names.sidecars(kind):
            # An image whose name has no space shares its sidecar with its table.
            sidecar = self._sidecars.setdefault(name, describe_file(kind))
            sidecar |= fields
            write_json(self.root / name, {**sidecar, "Sources": self.sources})
