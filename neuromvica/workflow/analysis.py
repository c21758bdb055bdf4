"""One analysis, as it is asked for. The runs are being read while torch is imported."""

import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from neuromvica.bids.load import load
from neuromvica.workflow.running import Job, noting_warnings

if TYPE_CHECKING:
    from neuromvica.estimators import Options
    from neuromvica.workflow.group import Group
    from neuromvica.workflow.result import Analysis


def analyze(
    bids_dir: str | Path,
    output_dir: str | Path,
    *,
    n_components: int | Literal["auto"] = "auto",
    mixing: Literal["auto", "linear", "nonlinear"] = "auto",
    pooling: Literal["auto", "none"] = "auto",
    options: "Options | None" = None,
    permutations: int = 1000,
    annotations: str | Path | Sequence[str | Path] | None = None,
    replicate: str | None = None,
    negative_control: str | None = None,
    report: bool = True,
    output_label: str | None = None,
    overwrite: bool = False,
    device: str = "auto",
    nprocs: int | None = None,
    work_dir: str | Path | None = None,
    dask_scheduler: str | None = None,
    random_seed: int = 0,
    verbose: bool = True,
    **loading: Any,
) -> "Analysis":
    """Find the components that a dataset's subjects share, and write them as a BIDS derivative.

    Parameters
    ----------
    bids_dir
        A BIDS dataset.
    output_dir
        A new folder or one with earlier results. Inside `bids_dir` it must be under derivatives/.
    n_components, mixing, pooling, options, device
        The model: see `MultiViewICA`.
    permutations
        Draws for each null distribution: see `evaluate`. With 0 there are no statistics.
    annotations
        Stimulus regressors, as for `load_regressors`. ``lags`` gives their range of delays.
    replicate, negative_control
        Another task to fit independently, in which the components should, or should not, be found.
    report
        Whether to write the HTML report.
    output_label
        Letters and digits that follow ``desc-mvica`` in every name, to keep analyses apart.
    overwrite
        Replace a result that other settings made. The same settings replace theirs anyway.
    nprocs
        The most CPU threads to use; by default, all that are available.
    work_dir
        A folder that keeps the cleaned runs and their reductions, for reruns and for a cluster.
        By default it is the one that `prepare_participants` left in `output_dir`, or else none.
    dask_scheduler
        The address of a running Dask cluster, which then does the participant work and refits.
    random_seed
        The model's ``random_state``.
    verbose
        Whether to show progress.
    **loading
        What to load, and how to clean, align or pair it: see `load_bids`.

    Returns
    -------
    The model, the data, the statistics, and the paths of the files.
    """
    loading |= {"work_dir": work_dir, "nprocs": nprocs, "verbose": verbose}
    job, noted = Job.of(bids_dir, output_dir, output_label, dask_scheduler, loading), list[str]()

    @cache
    def group() -> "Group":
        from neuromvica.estimators import MultiViewICA, Options
        from neuromvica.workflow.group import Group
        from neuromvica.workflow.inference import Inference

        model = MultiViewICA(n_components, mixing=mixing, pooling=pooling, device=device)
        model.set_params(options=options or Options(), random_state=random_seed, verbose=verbose)
        inference = Inference(job.request, permutations, annotations, replicate, negative_control)
        return Group(job, model, inference, report, overwrite).checked()

    if "torch" in sys.modules:
        group()
    with job.running():
        with noting_warnings(noted):
            views = load(job.request, lambda shapes: group().check_room(shapes))
        return group().run(views, noted)
