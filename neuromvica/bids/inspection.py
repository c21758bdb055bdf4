"""What would be loaded and how it would be aligned, without reading a series of images."""

import warnings
from dataclasses import dataclass
from typing import Any

import pandas as pd

from neuromvica.bids.placement import place
from neuromvica.bids.request import PathLike, Request
from neuromvica.bids.segments import lay_out
from neuromvica.bids.survey import Survey
from neuromvica.errors import DataWarning, InputError


@dataclass(frozen=True, eq=False)
class Inspection:
    """What `inspect_bids` found.

    Attributes
    ----------
    runs
        A row for each run: its subject, file, volumes, missing volumes, TR and features. With
        `pair`, also the other recordings, and the second in each at which the run starts.
    segments
        A row for each stretch of a run that is used: its segment and that segment's ``length`` in
        samples, its subject and file, its ``onset`` in the run, and the ``samples`` that it fills.
    method, problem
        What the alignment goes by, or else why there is none.
    exclusions, notices
        What is left out, and all else that loading would say.
    """

    runs: pd.DataFrame
    segments: pd.DataFrame
    method: str | None
    problem: str | None
    exclusions: list[dict[str, Any]]
    notices: list[str]


def inspect_bids(bids_dir: PathLike, **options: Any) -> Inspection:
    """Plan what `load_bids` would do with the same arguments. Offsets in the data are not seen."""
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        survey = Survey.of(Request(bids_dir, **options), headers_only=True)
        method, problem, rows, partners = None, None, [], None
        try:
            placement = place(survey)
            if survey.request.pair:
                from neuromvica.bids.paired import find_partners  # slow to import

                partners = find_partners(survey)
            segments = [] if partners else lay_out(placement.pieces, survey.runs, survey.log)
            rows = [
                {"segment": segment.name, "length": len(segment.times), **showing.record()}
                for segment in segments
                for showing in segment.showings
            ]
            method = placement.method
        except InputError as error:
            problem = str(error)
    runs = pd.DataFrame(
        {
            "subject": run.subject,
            "file": run.file.path.name,
            "volumes": len(run),
            "missing": int((~run.kept).sum()),
            "tr": run.tr,
            "features": len(run.recording.space.layout.ids),
        }
        for run in survey.runs
    )
    if partners:
        runs["paired"] = [
            ", ".join(f"{x.path.name} @{x.clock['start']:g}" for x in partners.get(run, ())) or None
            for run in survey.runs
        ]
    return Inspection(runs, pd.DataFrame(rows), method, problem, **vars(survey.log))
