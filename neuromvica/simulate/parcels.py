"""A made-up atlas, and the parcel means of a scan."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from neuromvica.errors import InputError
from neuromvica.simulate.anatomy import Anatomy
from neuromvica.simulate.brain import Scan

MIN_COVERAGE = 0.5


def make_atlas(anatomy: Anatomy, count: int) -> np.ndarray:
    """(voxels,) labels from 1 to `count` for compact patches of grey matter, and 0 elsewhere."""
    grey = anatomy.grey > 0.4
    points = anatomy.positions[grey]
    if count > len(points):
        raise InputError(
            f"parcels is {count}, but only {len(points)} voxels of this size are grey matter. "
            "Ask for fewer parcels or smaller voxels."
        )
    # Each centre is the voxel farthest from those before it, which spreads them evenly.
    centres, distances = [], np.full(len(points), np.inf)
    for _ in range(count):
        centres.append(points[distances.argmax()])
        distances = np.minimum(distances, np.linalg.norm(points - centres[-1], axis=1))
    atlas = np.zeros(len(grey), np.int16)
    atlas[grey] = 1 + KDTree(centres).query(points)[1]
    return atlas


def atlas_table(atlas: np.ndarray) -> pd.DataFrame:
    """The index and name of each parcel."""
    indices = range(1, atlas.max() + 1)
    return pd.DataFrame({"index": indices, "name": [f"parcel{i:03d}" for i in indices]})


def parcel_series(scan: Scan, atlas: np.ndarray) -> pd.DataFrame:
    """(volumes, parcels) demeaned averages; NaN for a parcel that is mostly outside the mask."""
    columns = {}
    for index, name in atlas_table(atlas).itertuples(index=False):
        members = atlas == index
        if scan.mask[members].mean() < MIN_COVERAGE:
            columns[name] = np.full(len(scan.bold), np.nan)
        else:
            series = scan.bold[:, members & scan.mask].mean(axis=1, dtype=float)
            columns[name] = series - series.mean()
    return pd.DataFrame(columns)
