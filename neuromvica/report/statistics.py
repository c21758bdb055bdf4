"""What goes in the statistics' tables and maps."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

from neuromvica.report.images import Meaning
from neuromvica.report.names import Kind, component_name
from neuromvica.report.writer import Writer
from neuromvica.views import Space

if TYPE_CHECKING:
    from neuromvica.stats import Evaluation


@dataclass(frozen=True, eq=False)
class Statistics:
    """The group's tables by kind, entries for decomposition.json, and the source of any maps."""

    tables: Mapping[Kind, pd.DataFrame] = field(default_factory=dict)
    record: Mapping[str, Any] = field(default_factory=dict)
    evaluation: "Evaluation | None" = None

    def write(self, writer: Writer, space: Space) -> None:
        """Write the tables, and the maps as images, as tables of named features, or as both."""
        for kind, table in self.tables.items():
            writer.table(kind, _with_names(table))
        found = self.evaluation
        if found is None:
            return
        student = Meaning("t test", (found.record.get("map_freedom", 0),))
        for image, table_kind, maps, meaning in [
            (Kind.EFFECT, Kind.EFFECT_TABLE, found.effect_maps, Meaning()),
            (Kind.T, Kind.T_TABLE, found.t_maps, student),
            # Zeros around the brain would pass any threshold of p.
            (Kind.P, Kind.P_TABLE, found.p_maps, Meaning("p value", blank=1)),
            (Kind.THRESHOLDED, Kind.THRESHOLDED_TABLE, found.thresholded_maps, Meaning()),
        ]:
            if maps is not None:
                writer.weights(table_kind, space, maps)
                writer.image(image, space, maps, meaning)


def _with_names(table: pd.DataFrame) -> pd.DataFrame:
    """Components by the names of their columns in the other files."""
    numbered = [column for column in table.columns if column.endswith("component")]
    return table.assign(
        **{name: table[name].map(component_name).where(table[name] >= 0) for name in numbered}
    )
