"""fMRIPrep's confounds tables: which apply, and what to take from them."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from neuromvica.bids.dataset import Dataset, companion
from neuromvica.bids.messages import CONFOUNDS, PARTICIPANTS, Log
from neuromvica.bids.names import BidsFile
from neuromvica.errors import InputError
from neuromvica.spaces.files import listing
from neuromvica.spaces.tables import Table, read_table

Confounds = str | list[str]  # "default", "none" or column names

# Each default column, and its name in the tables of fMRIPrep before 1.2.
DEFAULT_COLUMNS = {
    "trans_x": "X",
    "trans_y": "Y",
    "trans_z": "Z",
    "rot_x": "RotX",
    "rot_y": "RotY",
    "rot_z": "RotZ",
    "csf": "CSF",
    "white_matter": "WhiteMatter",
}
ALL_COSINES = "cosine"  # their number varies by run, so a list cannot name them
COSINE = re.compile(r"cosine_?\d+", re.IGNORECASE)
NON_STEADY = re.compile(r"non_?steady_?state_?outlier_?\d+", re.IGNORECASE)
DENOISED = re.compile(r"denoised|aroma|resid|clean|regressed", re.IGNORECASE)


def parse_confounds(confounds: str | Sequence[str]) -> Confounds:
    """Check the user's choice, and return it as a JSON value."""
    if isinstance(confounds, str):
        if confounds in ("default", "none"):
            return confounds
    elif isinstance(confounds, Sequence) and all(isinstance(name, str) for name in confounds):
        return list(dict.fromkeys(confounds)) or "none"
    raise InputError(
        f'{CONFOUNDS} is {confounds!r}. Give "default", "none" or a list of column names.'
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
    if first.suffix == "timeseries" or DENOISED.search(first.get("desc") or ""):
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


def read_confounds(path: Path, wanted: Confounds, n_volumes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a run's (time, confounds) regressors and its (time,) steady-state flags."""
    table = read_table(path, timed=True)
    if len(table) != n_volumes:
        raise InputError(
            f"{path} has {len(table)} rows, but its series has {n_volumes} volumes. Use the table "
            "that was made with the series; if volumes were cut, cut the same rows."
        )
    flags = table.numbers([*filter(NON_STEADY.fullmatch, table.names)])
    steady = np.nansum(flags, axis=1) == 0
    names = _columns(table, wanted)
    values = table.numbers(names).copy()
    if n_volumes > 1:
        # Differences between volumes are undefined at the first one.
        values[0] = np.where(np.isnan(values[0]), values[1], values[0])
    for row, column in np.argwhere(~np.isfinite(values) & steady[:, None]):
        raise InputError(
            f"{path}: line {[*table.rows][row]} has no finite value for {names[column]}. "
            f"Correct it, or list other columns with {CONFOUNDS}."
        )
    return values, steady


def _columns(table: Table, wanted: Confounds) -> list[str]:
    if wanted == "none":
        return []
    names = list(wanted)
    if wanted == "default":
        names = [table.find(new) or table.find(old) or new for new, old in DEFAULT_COLUMNS.items()]
    if wanted == "default" or ALL_COSINES in names:
        names = [name for name in names if name != ALL_COSINES and not COSINE.fullmatch(name)]
        names += filter(COSINE.fullmatch, table.names)
    if absent := [name for name in names if not table.find(name)]:
        raise InputError(
            f"{table.path} has no column {listing(absent)}; it has {listing(table.names)}. "
            f"List columns that every run has with {CONFOUNDS}."
        )
    return names
