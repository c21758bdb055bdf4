"""What to load: `load_bids`'s arguments, checked before any file is opened."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from neuromvica.bids.confounds import parse_confounds
from neuromvica.bids.filters import Filters, make_filters
from neuromvica.bids.messages import TR, option
from neuromvica.bids.timing import check_tr
from neuromvica.bids.workers import Workers
from neuromvica.errors import InputError
from neuromvica.runtime.store import Folder, Scratch
from neuromvica.spaces.files import is_part_of

PathLike = str | os.PathLike[str]
PATHS = ("bids_dir", "raw_dir", "mask", "atlas", "segments", "work_dir")
MODALITIES = ("physio", "eyetrack", "stim", "eeg", "meg", "ieeg", "nirs")


@dataclass(frozen=True)
class Request:
    """See `load_bids`."""

    bids_dir: PathLike
    task: str | None = None
    space: str | None = None
    participant_label: str | Sequence[str] | None = None
    bids_filters: Mapping[str, Any] | PathLike | None = None
    raw_dir: PathLike | None = None
    confounds: str | Sequence[str] = "default"
    censor_fd: float | None = None
    smoothing_fwhm: float | None = None
    mask: PathLike | None = None
    atlas: PathLike | None = None
    tr: float | None = None
    segments: PathLike | None = None
    align_event: str | None = None
    pair: str | None = None
    trigger: str | None = None
    lags: str | Sequence[float] | None = None
    min_subjects: int = 2
    work_dir: PathLike | None = None
    nprocs: int | None = None
    verbose: bool = True

    def __post_init__(self) -> None:
        parse_confounds(self.confounds)
        if self.nprocs is not None and not (isinstance(self.nprocs, Integral) and self.nprocs > 0):
            raise InputError(f"{option('nprocs')} is {self.nprocs!r}. Give a whole number above 0.")
        if work := self.path("work_dir"):
            if work.is_file():
                raise InputError(f"{option('work_dir')} is {work}, a file. Choose a folder.")
            for dataset in filter(None, map(self.path, ("bids_dir", "raw_dir"))):
                if is_part_of(work, dataset):
                    raise InputError(
                        f"{option('work_dir')} is {work}, which is part of the input dataset "
                        f"{dataset}. Choose a folder outside it."
                    )
        if self.tr is not None:
            check_tr(self.tr, TR)
        for name, most in (("censor_fd", math.inf), ("smoothing_fwhm", 50)):
            value: Any = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) < most):
                raise InputError(
                    f"{option(name)} is {value!r}. Give millimetres from 0 to under {most}."
                )
        if self.pair not in (None, *MODALITIES):
            raise InputError(
                f"{option('pair')} is {self.pair!r}. Choose from {', '.join(MODALITIES)}."
            )
        if self.trigger is not None and self.pair not in MODALITIES[3:]:
            raise InputError(f"{option('trigger')} needs --pair eeg, meg, ieeg or nirs. Drop it.")

    @property
    def filters(self) -> Filters:
        """The choices among files."""
        chosen = {"sub": self.participant_label, "task": self.task, "space": self.space}
        return make_filters(self.bids_filters, **chosen)

    def workers(self) -> Workers:
        """What does the reading. Without a work folder, each has a store of its own."""
        folder = self.path("work_dir")
        return Workers(self.nprocs, self.verbose, Folder(folder) if folder else Scratch())

    def path(self, name: str) -> Path | None:
        """One of `PATHS`, made absolute."""
        value = getattr(self, name)
        return None if value is None else absolute(value)


def absolute(path: PathLike) -> Path:
    """Not resolved: the target of an annexed file's link has lost the entities in its name."""
    return Path(os.path.normpath(Path(path).expanduser().absolute()))
