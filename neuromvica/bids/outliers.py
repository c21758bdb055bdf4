"""XCP-D's censored volumes, put back in their place in time."""

from pathlib import Path

import numpy as np

from neuromvica.bids.dataset import Dataset, companion
from neuromvica.bids.names import BidsFile
from neuromvica.errors import InputError
from neuromvica.spaces.tables import read_table


def find_outliers(dataset: Dataset, files: list[BidsFile]) -> dict[BidsFile, Path | None]:
    """Return the outliers table of each series. Where one may be needed, all must have one."""
    tables = {file: companion(file, dataset.beside(file, "outliers", [".tsv"])) for file in files}
    lacking = [file for file, table in tables.items() if table is None]
    if lacking and (dataset.from_xcpd or len(lacking) < len(files)):
        raise InputError(
            f"{lacking[0].path} has no *_outliers.tsv beside it. XCP-D can delete high-motion "
            "volumes, and only that table says when the others were acquired. Restore it."
        )
    return tables


def read_outliers(path: Path, n_stored: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the (stored,) acquired position of each stored volume, and (acquired,) good flags.

    Flagged volumes were either deleted or interpolated; the series' length shows which.
    """
    table = read_table(path, timed=True)
    flags = table.numbers([table.find("denoising") or "framewise_displacement"])[:, 0]
    if not np.isin(flags, (0, 1)).all():
        raise InputError(f"{path} holds flags other than 0 and 1. Restore XCP-D's own table.")
    good = flags == 0
    if n_stored not in (len(good), good.sum()):
        raise InputError(
            f"{path} lists {len(good)} volumes, of which {good.sum()} are not outliers, but its "
            f"series has {n_stored}. Use the table that was made with the series."
        )
    return np.arange(n_stored) if n_stored == len(good) else np.flatnonzero(good), good
