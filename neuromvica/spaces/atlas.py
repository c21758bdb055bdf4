"""Label images, tied to parcel names by their look-up tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neuromvica.errors import InputError
from neuromvica.spaces.files import listing
from neuromvica.spaces.grid import Grid
from neuromvica.spaces.nifti import open_nifti
from neuromvica.spaces.tables import Table, read_table


@dataclass(frozen=True, eq=False)
class Atlas:
    """The voxels `ids` of `grid` that lie in a parcel, and each one's column."""

    grid: Grid
    ids: np.ndarray
    columns: np.ndarray


def read_atlas(image: Path, table: Path, names: Sequence[str]) -> Atlas:
    """Find the voxels of each named parcel.

    Parameters
    ----------
    image
        A 3-D NIfTI image of whole numbers, 0 for the background.
    table
        Its ``dseg.tsv``, with the columns ``index`` and ``name`` (or ``label``).
    names
        The parcels, in the order of the data's columns.
    """
    indices = _indices(read_table(table, timed=False), names)
    grid, labels = read_label_image(image)
    ids = np.flatnonzero(np.isin(labels, indices))
    if not len(ids):
        raise InputError(f"{image} holds none of the indices in {table}. Give a matching pair.")
    order = np.argsort(indices)
    return Atlas(grid, ids, order[np.searchsorted(indices[order], labels[ids])])


def read_label_image(image: Path) -> tuple[Grid, np.ndarray]:
    """The grid of a 3-D image of whole numbers, and those numbers, flat."""
    nifti = open_nifti(image)
    values = np.nan_to_num(nifti.only_volume())
    if np.abs(values - (labels := np.rint(values))).max() > 0.01:
        raise InputError(
            f"{image} holds fractions, so it is not a label image. If it was resampled, "
            "do that again with nearest-neighbour interpolation."
        )
    return nifti.grid, labels.astype(int)


def label_names(path: Path | None, labels: np.ndarray) -> dict[int, str]:
    """The name of each of an image's labels: from its ``dseg.tsv``, or else from its number."""
    listed = {}
    if path is not None:
        table = read_table(path, timed=False)
        names = table.strings("label" if table.find("label") else "name")
        listed = dict(zip(table.numbers(["index"])[:, 0].tolist(), names, strict=True))
    return {n: listed.get(n) or f"parcel{n}" for n in np.unique(labels).tolist() if n > 0}


def _indices(table: Table, names: Sequence[str]) -> np.ndarray:
    """The label of each name in the image."""
    # BIDS calls the column "name" and XCP-D "label"; some tables have both.
    columns = [column for column in ("name", "label") if table.find(column)] or ["name"]
    listed = max(map(table.strings, columns), key=lambda cells: len({*names} & {*cells}))
    if unknown := [name for name in names if listed.count(name) != 1]:
        raise InputError(
            f"{table.path} must list each parcel of the time series once, and does not for "
            f"{listing(map(repr, unknown))}. Correct the names, or choose another atlas with "
            "atlas= (--atlas)."
        )
    indices = table.numbers(["index"])[[listed.index(name) for name in names], 0]
    if len({*indices}) < len(names) or not np.all((indices > 0) & (indices == indices.round())):
        raise InputError(
            f"{table.path} has the indices {listing(f'{index:g}' for index in indices)}. Give each "
            "parcel its own whole number above 0, the one that it has in the label image."
        )
    return indices
