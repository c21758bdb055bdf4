"""The command, or the Python call, that repeats an analysis."""

import shlex
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

from neuromvica.estimators import Options

FOLDER = "reproduced"
_NO_EFFECT = ("bids_dir", "report", "nprocs", "work_dir", "dask_scheduler")
_IMPLIED = {"confounds": "default", "pooling": "auto", "device": "auto"}
_PYTHON_ONLY = {"pooling", "options", "bids_filters"}  # filters are on record, but not their file


class Reproduction(NamedTuple):
    """Some `code` in a `language`."""

    language: str
    code: str


def reproduction(settings: Mapping[str, Any]) -> Reproduction:
    """From the settings on record. The result goes in a new folder."""
    implied = {**_IMPLIED, "options": asdict(Options())}
    given = {
        key: value
        for key, value in settings.items()
        if key not in _NO_EFFECT and value not in (None, implied.get(key))
    }
    if given.keys() & _PYTHON_ONLY or [] in given.values():
        return Reproduction("python", _call(settings["bids_dir"], given))
    lines = [["neuromvica", settings["bids_dir"], FOLDER], *map(_words, given, given.values())]
    return Reproduction("shell", " \\\n    ".join(map(shlex.join, lines)))


def _words(key: str, value: Any) -> list[str]:
    option = "--" + key.replace("_", "-")
    words = [*map(str, value)] if isinstance(value, list) else [str(value)]
    if key == "lags" and isinstance(value, list):
        words = ["{:.15g}:{:.15g}".format(*value)]
    if any(word.startswith("-") for word in words):
        return [f"{option}={word}" for word in words]
    return [option, *words]


def _call(dataset: str, given: Mapping[str, Any]) -> str:
    arguments = [repr(dataset), repr(FOLDER)]
    for key, value in given.items():
        arguments.append(f"{key}={Options(**value) if key == 'options' else value!r}")
    names = "Options, analyze" if "options" in given else "analyze"
    body = "".join(f"    {argument},\n" for argument in arguments)
    return f"from neuromvica import {names}\n\nanalyze(\n{body})"
