"""fMRIPrep's confounds tables: which apply, and what to take from them."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from neuromvica.bids.dataset import Dataset, companion
from neuromvica.bids.messages import CONFOUNDS, PARTICIPANTS, Log
from neuromvica.bids.names import BidsFile
from neuromvica.bids.strategies import STRATEGIES, Confounds, good_volumes, regressors
from neuromvica.errors import InputError
from neuromvica.spaces.files import listing
from neuromvica.spaces.tables import read_table

DENOISED = re.compile(r"denoised|aroma|resid|clean|regressed", re.IGNORECASE)


def parse_confounds(confounds: str | Sequence[str]) -> Confounds:
    """Check the user's choice, and return it as a JSON value."""
    if isinstance(confounds, str):
        if confounds in STRATEGIES:
            return confounds
    elif isinstance(confounds, Sequence) and all(isinstance(name, str) for name in confounds):
        return list(dict.fromkeys(confounds)) or "none"
    raise InputError(
        f"{CONFOUNDS} is {confounds!r}. Give one of {', '.join(STRATEGIES)}, or a list of columns."
    )


def find_confounds(dataset: Dataset, file: BidsFile) -> Path | None:
    """Return the confounds table of a series, if it has one."""
    tables = [
        table
        for suffix in ("timeseries", "regressors")
        for table in dataset.beside(file, suffix, [".tsv"])
        if table.get("desc") == "confounds"
    ]
    return companion(file, tables)


def applicable_confounds(
    wanted: Confounds, tables: dict[BidsFile, Path | None], log: Log
) -> Confounds:
    """Return the regression to carry out on the series, given the table that each has."""
    first = next(iter(tables))
    lacking = [file.path for file, table in tables.items() if table is None]
    if wanted == "none":
        return wanted
    if "parcel" in (first.format or "") or DENOISED.search(first.get("desc") or ""):
        found = f"Series such as {first.path.name} are taken to be denoised already"
        if wanted != "default":
            raise InputError(f"{found}, and are never denoised twice. Drop {CONFOUNDS}.")
        # Confounds that travel with the series suggest that the user expects a regression.
        tell = log.note if len(lacking) == len(tables) else log.warn
        tell(f"{found}, so no confounds are regressed.")
        return "none"
    if len(lacking) == len(tables) and wanted == "default":
        log.warn(
            "No selected scan has a confounds table, so the data are only z-scored. Unless they "
            "were denoised before, motion and drift remain in them."
        )
        return "none"
    if lacking:
        raise InputError(
            f"There is no *_desc-confounds_timeseries.tsv for {listing(lacking, 3)}. Restore it, "
            f'leave the subject out with {PARTICIPANTS}, or set {CONFOUNDS} to "none".'
        )
    return wanted


def read_confounds(
    path: Path, wanted: Confounds, n_volumes: int, censor_fd: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return a run's (time, confounds) regressors, and the (time,) volumes that count."""
    table = read_table(path, timed=True)
    if len(table) != n_volumes:
        raise InputError(
            f"{path} has {len(table)} rows, but its series has {n_volumes} volumes. Use the table "
            "that was made with the series; if volumes were cut, cut the same rows."
        )
    steady = good_volumes(table, wanted, censor_fd)
    names, values = regressors(table, wanted)
    if n_volumes > 1:
        # Differences between volumes are undefined at the first one.
        values[0] = np.where(np.isnan(values[0]), values[1], values[0])
    for row, column in np.argwhere(~np.isfinite(values) & steady[:, None]):
        raise InputError(
            f"{path}: line {[*table.rows][row]} has no finite value for {names[column]}. "
            f"Correct it, or list other columns with {CONFOUNDS}."
        )
    return values, steady
