"""All that names, headers and tables say about a selection. No series of images is read."""

import warnings
from dataclasses import dataclass
from typing import Any

from neuromvica.bids.confounds import (
    applicable_confounds,
    find_confounds,
    parse_confounds,
)
from neuromvica.bids.dataset import Dataset
from neuromvica.bids.formats import open_recordings
from neuromvica.bids.messages import Log, option
from neuromvica.bids.names import BidsFile
from neuromvica.bids.outliers import find_outliers
from neuromvica.bids.request import Request, absolute
from neuromvica.bids.runs import Run, plan_run
from neuromvica.bids.selection import select
from neuromvica.bids.strategies import Confounds
from neuromvica.bids.timing import run_timing
from neuromvica.bids.workers import Workers
from neuromvica.errors import DataWarning, InputError
from neuromvica.spaces.files import listing


@dataclass(frozen=True, eq=False)
class Survey:
    """The selected runs, and the regression that they will get.

    `sources` are the datasets that may hold events and other modalities: any raw one, then theirs.
    """

    request: Request
    sources: list[Dataset]
    runs: list[Run]
    confounds: Confounds
    log: Log
    workers: Workers

    @classmethod
    def of(cls, request: Request, headers_only: bool = False) -> "Survey":
        """Select and open the runs. With `headers_only`, no mask is computed from voxels."""
        log, workers = Log(), request.workers()
        dataset, files = _select(request, log)
        sources = [*_raw(request, files), dataset]
        recordings = open_recordings(dataset, files, request, workers, log, headers_only)
        tables = {r.file: find_confounds(dataset, r.file) for r in recordings}
        applied = applicable_confounds(parse_confounds(request.confounds), tables, log)
        outliers, runs = find_outliers(dataset, list(tables)), []
        for recording in recordings:
            timing, file = run_timing(sources, recording, request.tr, log), recording.file
            cleaning = applied, request.censor_fd, tables[file], outliers[file]
            runs.append(plan_run(recording, timing, *cleaning))
        lost = dict.fromkeys((run.subject for run in runs), 0)
        for run in runs:
            lost[run.subject] += int((~run.kept).sum())
        if counts := [f"{subject} ({count})" for subject, count in lost.items() if count]:
            log.note(f"Non-steady or censored volumes are missing samples: {listing(counts)}.")
        return cls(request, sources, runs, applied, log, workers)

    @property
    def entities(self) -> dict[str, str]:
        """The task, and the session if there is only one."""
        first, *others = (run.file for run in self.runs)
        one_session = all(file.agrees(first, ("ses",)) for file in others)
        return first.pick("ses", "task") if one_session else first.pick("task")

    @property
    def cleaning(self) -> dict[str, Any]:
        """The settings that a model must be given data with, as JSON values."""
        sizes = {name: getattr(self.request, name) for name in ("censor_fd", "smoothing_fwhm")}
        chosen = {name: float(size) if size else None for name, size in sizes.items()}
        return {"confounds": self.confounds, **chosen, "standardize": "zscore_per_run"}

    def provenance(self, runs: list[Run]) -> dict[str, Any]:
        """Where some runs came from, and all that was left out or noted, as JSON values."""
        root, sources = self.sources[-1].root, dict[str, list[str]]()
        for run in runs:
            own = sources.setdefault(run.subject, [])
            for path in run.sources:
                name = (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
                own += [name] * (name not in own)
        return {
            "dataset": str(root),
            "raw_dataset": str(self.sources[0].root) if len(self.sources) > 1 else None,
            "sources": sources,
            "missing_volumes": {
                run.file.path.name: missing.tolist()
                for run in runs
                if len(missing := (~run.kept).nonzero()[0])
            },
            "exclusions": self.log.exclusions,
            "notices": self.log.notices,
        }


def selected_task(request: Request) -> str:
    """The task that would be loaded, from file names alone, or the error that would be raised."""
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return _select(request, Log())[1][0].entities["task"]


def _select(request: Request, log: Log) -> tuple[Dataset, list[BidsFile]]:
    least = 1 if request.pair else request.min_subjects
    return select(absolute(request.bids_dir), request.filters, log, least)


def _raw(request: Request, files: list[BidsFile]) -> list[Dataset]:
    if (root := request.path("raw_dir")) is None:
        return []
    subjects = sorted({file.subject for file in files})
    if not any((root / subject).is_dir() for subject in subjects) and not any(root.glob("task-*")):
        raise InputError(
            f"{option('raw_dir')} is {root}, which has no folder such as {subjects[0]}. Give the "
            "root of the raw BIDS dataset."
        )
    return [Dataset(root, subjects, files[0].entities["task"])]
