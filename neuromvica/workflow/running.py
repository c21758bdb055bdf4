"""What every job needs around it: its settings on record, its warnings and its threads."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from neuromvica.bids.request import PATHS, Request
from neuromvica.errors import NeuromvicaWarning
from neuromvica.report.files import as_json
from neuromvica.spaces.files import read_json


def on_record(request: Request, more: Mapping[str, Any]) -> dict[str, Any]:
    """A request and more settings as JSON values, alike however paths and labels were spelled."""
    settings = {**vars(request), **more, "device": str(more["device"])}
    del settings["verbose"], settings["min_subjects"]
    for key in (*PATHS, "model"):
        if settings.get(key) is not None:
            settings[key] = Path(settings[key]).expanduser().resolve()
    if isinstance(filters := settings["bids_filters"], str | Path):
        settings["bids_filters"] = read_json(Path(filters))
    if (labels := settings["participant_label"]) is not None:
        labels = [labels] if isinstance(labels, str) else labels
        settings["participant_label"] = sorted({str(x).removeprefix("sub-") for x in labels})
    return as_json(settings)


@contextmanager
def noting_warnings(noted: list[str]) -> Iterator[None]:
    """Note our warnings whatever the caller's filters say, then pass all on to those filters."""
    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", NeuromvicaWarning)
            yield
    finally:
        for warning in {str(w.message): w for w in caught}.values():
            if issubclass(warning.category, NeuromvicaWarning):
                noted.append(str(warning.message))
            warnings.warn(warning.message, stacklevel=4)


@contextmanager
def thread_limit(nprocs: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(min(nprocs or before, cpu_count()))
    try:
        with threadpool_limits(nprocs and min(nprocs, cpu_count())):
            yield
    finally:
        torch.set_num_threads(before)
