"""Named parcels of time-series tables as columns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import nibabel as nib
import numpy as np

from neuromvica.errors import InputError
from neuromvica.spaces.atlas import Atlas
from neuromvica.spaces.tables import read_table
from neuromvica.views import Layout

# A counter would pass for a perfectly shared parcel, and a row of data for a header.
NOT_A_PARCEL = re.compile(
    r"|unnamed.*|index|time|onset|seconds|volume|frame|n/a|nan|-\d+|-?\d*\.\d+(e[-+]?\d+)?", re.I
)


@dataclass(frozen=True, eq=False)
class ParcelSeries:
    """One file's parcel `names` and (time, parcels) float32 `values`, less their means."""

    names: list[str]
    values: np.ndarray

    @property
    def present(self) -> np.ndarray:
        """(time,) False for rows that are wholly missing."""
        return np.count_nonzero(~np.isnan(self.values), axis=1) > 0

    @property
    def patchy(self) -> list[str]:
        """The parcels that have values in some of the present rows, but not in all."""
        finite = np.isfinite(self.values[self.present])
        return np.compress(finite.any(axis=0) & ~finite.all(axis=0), self.names).tolist()


@dataclass(frozen=True, eq=False)
class ParcelSpace:
    """The parcels of one atlas.

    Attributes
    ----------
    name
        The atlas's name.
    feature_names
        The parcels, in the order of the columns.
    entities
        The BIDS entities that name the space, such as ``space`` and ``seg``.
    atlas
        The parcels' voxels, if they are known.
    """

    name: str
    feature_names: Sequence[str]
    entities: Mapping[str, str]
    atlas: Atlas | None = None

    extension = ".nii.gz"
    hemispheres = ()

    @cached_property
    def layout(self) -> Layout:
        """What the columns are."""
        return Layout(self.name, np.array(self.feature_names))

    @property
    def has_image(self) -> bool:
        """Whether there is an atlas to paint maps through."""
        return self.atlas is not None

    def to_image(self, maps: np.ndarray) -> nib.Nifti1Image:
        """Paint (features,) or (maps, features) values through the atlas, as a float32 image."""
        if self.atlas is None:
            raise InputError(
                f"No label image was found for the parcels of {self.name}. "
                "Give one with atlas= (--atlas)."
            )
        painted = maps[..., self.atlas.columns]
        return self.atlas.grid.image(self.atlas.ids, painted, self.entities.get("space"))

    def read(self, series: ParcelSeries, out: np.ndarray, rows: np.ndarray) -> None:
        """Copy a run into a matrix by parcel name, with NaN for the parcels that it lacks.

        Parameters
        ----------
        series
            The run.
        out
            (time, features) the matrix to fill.
        rows
            (volumes,) the row of `out` for each row of the run, or -1 to skip it.
        """
        column_of = {name: column for column, name in enumerate(self.feature_names)}
        columns, kept = np.array([column_of[name] for name in series.names]), rows >= 0
        out[rows[kept]] = np.nan
        out[np.ix_(rows[kept], columns)] = series.values[kept]


def read_parcel_series(path: Path) -> ParcelSeries:
    """Read a table with one row per volume and one named column per parcel."""
    table = read_table(path, timed=True)
    for name in filter(NOT_A_PARCEL.fullmatch, table.names):
        raise InputError(
            f"{path} has a column headed {name!r}, which is no parcel's name. The first line must "
            "name the parcels, and there must be no column of row numbers or times."
        )
    values = table.numbers(table.names)
    finite = np.isfinite(values)
    # Centred in float64, so that a large mean does not use up float32's digits.
    means = values.sum(axis=0, where=finite) / np.maximum(finite.sum(axis=0), 1)
    return ParcelSeries(table.names, (values - means).astype(np.float32))
