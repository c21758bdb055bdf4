"""Named choices of confounds: which columns they regress, and which volumes they censor."""

import re

import numpy as np

from neuromvica.bids.messages import CONFOUNDS
from neuromvica.errors import InputError
from neuromvica.spaces.files import listing, read_json
from neuromvica.spaces.tables import Table

Confounds = str | list[str]  # a strategy, or column names

MOTION = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]
TISSUE = ["csf", "white_matter"]
# These stand for several columns each, as their number varies by run.
COSINES, COMPCOR = "cosine", "a_comp_cor"
_EXPANSIONS = ("", "_derivative1", "_power2", "_derivative1_power2")
_MOTION_24, _TISSUE_8 = ([a + b for a in names for b in _EXPANSIONS] for names in (MOTION, TISSUE))
# The last three are nilearn's.
STRATEGIES = {
    "none": [],
    "motion": [*MOTION, COSINES],
    "default": [*MOTION, *TISSUE, COSINES],
    "gsr": [*MOTION, *TISSUE, "global_signal", COSINES],
    "simple": [*_MOTION_24, *TISSUE, COSINES],
    "scrubbing": [*_MOTION_24, *_TISSUE_8, COSINES],
    "compcor": [*_MOTION_24, COMPCOR, COSINES],
}
_SCRUB_FD, _SCRUB_DVARS, _SCRUB_LEAST = 0.5, 1.5, 5
_COSINE = re.compile(r"cosine_?\d+", re.IGNORECASE)
_COMPCOR = re.compile(r"a_?comp_?cor_?\d+", re.IGNORECASE)
_NON_STEADY = re.compile(r"non_?steady_?state_?outlier_?\d+", re.IGNORECASE)


def regressors(table: Table, wanted: Confounds) -> tuple[list[str], np.ndarray]:
    """The names and (time, confounds) values of a choice. Absent expansions are computed."""
    names = STRATEGIES[wanted] if isinstance(wanted, str) else wanted
    several = {COSINES: [*filter(_COSINE.fullmatch, table.names)]}
    if COMPCOR in names:
        several[COMPCOR] = _compcor(table)
    names = list(dict.fromkeys(one for name in names for one in several.get(name, [name])))
    bases = [
        name if _find(table, name) else re.sub("_derivative1|_power2", "", name) for name in names
    ]
    values = _numbers(table, bases)
    for column, name, base in zip(values.T, names, bases, strict=True):
        if name != base and "_derivative1" in name:
            column[:] = np.diff(column, prepend=np.nan)
        if name != base and "_power2" in name:
            column **= 2
    return names, values


def good_volumes(table: Table, wanted: Confounds, censor_fd: float | None) -> np.ndarray:
    """(time,) False for volumes that are non-steady, or that moved too much."""
    good = np.ones(len(table), dtype=bool)
    if censor_fd or wanted == "scrubbing":
        good &= ~(_numbers(table, ["framewise_displacement"])[:, 0] > (censor_fd or _SCRUB_FD))
    if wanted == "scrubbing":
        good &= ~(_numbers(table, ["std_dvars"])[:, 0] > _SCRUB_DVARS)
        stretches = np.cumsum(~good)
        if not good.all():
            good &= np.bincount(stretches, good)[stretches] >= _SCRUB_LEAST
    flags = table.numbers([*filter(_NON_STEADY.fullmatch, table.names)])
    return good & (np.nansum(flags, axis=1) == 0)


def _compcor(table: Table) -> list[str]:
    """The anatomical components of the combined mask. Old tables have only those."""
    names, sidecar = [*filter(_COMPCOR.fullmatch, table.names)], table.path.with_suffix(".json")
    if len(names) > 6 or sidecar.exists():
        masks = {k: v.get("Mask") for k, v in read_json(sidecar).items() if isinstance(v, dict)}
        names = [name for name in names if masks.get(name) == "combined"]
    return names or ["a_comp_cor_00 of the combined mask"]


def _find(table: Table, name: str) -> str | None:
    """A column, by its name or by the CamelCase one of fMRIPrep before 1.2."""
    return table.find(name) or table.find(name.removeprefix("trans_").replace("_", ""))


def _numbers(table: Table, names: list[str]) -> np.ndarray:
    if absent := dict.fromkeys(name for name in names if not _find(table, name)):
        raise InputError(
            f"{table.path} has no column {listing(absent)}; it has {listing(table.names)}. "
            f"List columns that every run has with {CONFOUNDS}."
        )
    return table.numbers([_find(table, name) or name for name in names]).copy()
