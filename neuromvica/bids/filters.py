"""The user's choices among files, as entity filters."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from neuromvica.bids.messages import FILTERS
from neuromvica.bids.names import NATIVE, BidsFile, canonical
from neuromvica.errors import InputError
from neuromvica.spaces.files import listing, read_json

Filters = dict[str, list[str | None]]
ANY = "*"
LONG_NAMES = {
    "sub": "subject",
    "ses": "session",
    "acq": "acquisition",
    "ce": "ceagent",
    "rec": "reconstruction",
    "dir": "direction",
}
SHORT_NAMES = {long: short for short, long in LONG_NAMES.items()} | {
    "segmentation": "seg",
    "resolution": "res",
    "density": "den",
    "description": "desc",
    "statistic": "stat",
}
OTHER_QUERIES = {"fmap", "sbref", "flair", "t1w", "t2w", "roi", "pet", "asl", "dwi"}


def make_filters(
    bids_filters: Mapping[str, Any] | str | os.PathLike[str] | None, **options: Any
) -> Filters:
    """Merge a filter dict or file with `options`, which are keyed by entity.

    Returns
    -------
    The allowed values of each entity, by short name. None stands for its absence.
    """
    source, content = FILTERS, bids_filters or {}
    if isinstance(content, str | os.PathLike):
        source, content = str(content), read_json(Path(content))
    filters = dict(_entry(key, value, source) for key, value in _query(content, source).items())
    for key, value in options.items():
        if value is None:
            continue
        _, values = _entry(key, value, "The selection")
        allowed = filters.get(key, [ANY])
        if ANY not in allowed and not {*values} <= {*allowed}:
            raise InputError(
                f"{source} limits {key} to {listing(allowed)}, but the options ask for "
                f"{listing(values)}. Choose it in one place."
            )
        filters[key] = values
    return filters


def passes(file: BidsFile, key: str, allowed: list[str | None]) -> bool:
    """Whether a file's value for an entity is among those allowed."""
    value = file.get(key)
    return value in allowed or (ANY in allowed and value is not None)


def _query(content: object, source: str) -> dict[str, Any]:
    """The part of an fMRIPrep filter that concerns BOLD runs, or all of a flat one."""
    if not isinstance(content, Mapping):
        raise InputError(f'{source} holds {content!r}. Give filters such as {{"session": "1"}}.')
    entries = {str(key).lower(): value for key, value in content.items()}
    bold = _query(entries.pop("bold"), source) if "bold" in entries else {}
    ignored = {*OTHER_QUERIES, "datatype"}
    return {key: value for key, value in entries.items() if key not in ignored} | bold


def _entry(key: str, value: Any, source: str) -> tuple[str, list[str | None]]:
    key = SHORT_NAMES.get(key, key)
    several = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    values = list(value) if several else [value]
    if not values or not all(item is None or isinstance(item, str | int) for item in values):
        raise InputError(
            f"{source} gives {value!r} for {LONG_NAMES.get(key, key)}. Give a label, a list of "
            'labels, "*" for any or null for none.'
        )
    return key, [_label(key, item) for item in values]


def _label(key: str, item: str | int | None) -> str | None:
    if item is None or (key, item) == ("space", NATIVE):
        return None
    if key == "extension":
        return "." + str(item).lstrip(".")
    return canonical(key, str(item).removeprefix(f"{key}-"))
