"""The participant level: all the work on a subject that needs no other subject."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from neuromvica.bids.load import load
from neuromvica.estimators.arguments import find_device
from neuromvica.estimators.jobs import thread_limit
from neuromvica.estimators.preparation import sketch_ahead
from neuromvica.progress import stages
from neuromvica.workflow.inference import other_task
from neuromvica.workflow.running import WORK, Job


def prepare_participants(
    bids_dir: str | Path,
    output_dir: str | Path,
    *,
    other_tasks: Sequence[str] = (),
    device: str = "auto",
    dask_scheduler: str | None = None,
    **loading: Any,
) -> Path:
    """Clean and reduce some subjects' runs into the work folder, where `analyze` finds them.

    Any number of such jobs may share the folder. It holds copies of the subjects' data.

    Parameters
    ----------
    other_tasks
        The tasks that the analysis will have as ``replicate`` or ``negative_control``.
    bids_dir, output_dir, device, dask_scheduler, **loading
        As for `analyze`, with ``participant_label`` for this job's subjects. ``work_dir`` is
        ``.work`` in `output_dir` by default.

    Returns
    -------
    The work folder.
    """
    folder = Path(loading.get("work_dir") or Path(output_dir, WORK)).expanduser()
    loading |= {"work_dir": folder, "min_subjects": 1}
    job, place = Job.of(bids_dir, output_dir, None, dask_scheduler, loading), find_device(device)
    with job.running(), thread_limit(job.request.nprocs):
        for request in [job.request, *(other_task(job.request, task) for task in other_tasks)]:
            views = load(request)
            with stages(request.verbose) as progress:
                sketch_ahead(views, place, progress)
    return folder
