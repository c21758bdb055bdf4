"""What goes in the statistics' tables and maps."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import nibabel as nib
import numpy as np
import pandas as pd

from neuromvica.report.contents import by_component, images
from neuromvica.report.files import write_image, write_table
from neuromvica.report.names import Kind, Names, component_name
from neuromvica.views import Space

if TYPE_CHECKING:
    from neuromvica.stats import Evaluation

_DIGITS = 6


@dataclass(frozen=True, eq=False)
class Statistics:
    """The group's tables by kind, entries for decomposition.json, and the source of any maps."""

    tables: Mapping[Kind, pd.DataFrame] = field(default_factory=dict)
    record: Mapping[str, Any] = field(default_factory=dict)
    evaluation: "Evaluation | None" = None

    def write(self, root: Path, names: Names, space: Space) -> None:
        """Write the tables, and the maps as images, as tables of named features, or as both."""
        for kind, table in self.tables.items():
            write_table(root / names.path(kind), _with_names(table), _DIGITS)
        found = self.evaluation
        if found is None:
            return
        for image, weights, maps in [
            (Kind.EFFECT, Kind.EFFECT_TABLE, found.effect_maps),
            (Kind.T, Kind.T_TABLE, found.t_maps),
            (Kind.P, Kind.P_TABLE, found.p_maps),
            (Kind.THRESHOLDED, Kind.THRESHOLDED_TABLE, found.thresholded_maps),
        ]:
            if maps is not None and space.feature_names is not None:
                table = by_component({"name": np.array(space.feature_names)}, maps.T)
                write_table(root / names.path(weights), table)
            if maps is not None and space.has_image:
                for path, part in images(names, image, space, maps):
                    write_image(root / path, _marked(image, part, found.record))


def _marked(kind: Kind, image: Any, record: Mapping[str, Any]) -> Any:
    if kind is Kind.P:
        # No p is zero, and the zeros around the brain would pass any threshold.
        is_gifti = isinstance(image, nib.GiftiImage)
        for values in [array.data for array in image.darrays] if is_gifti else [image.dataobj]:
            values[values == 0] = 1
    if isinstance(image, nib.Nifti1Image) and kind is Kind.T:
        image.header.set_intent("t test", (record["map_freedom"],))
    if isinstance(image, nib.Nifti1Image) and kind is Kind.P:
        image.header.set_intent("p value")
    return image


def _with_names(table: pd.DataFrame) -> pd.DataFrame:
    """Components by the names of their columns in the other files."""
    numbered = [column for column in table.columns if column.endswith("component")]
    return table.assign(
        **{name: table[name].map(component_name).where(table[name] >= 0) for name in numbered}
    )
