"""One analysis: check, load, fit, test, write."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from joblib import cpu_count

from neuromvica.bids.load import load
from neuromvica.bids.request import Request
from neuromvica.estimators import MultiViewICA, Options
from neuromvica.report.derivative import Derivative
from neuromvica.report.folder import check_folder
from neuromvica.report.names import check_output_label
from neuromvica.report.record import check_same_selection
from neuromvica.workflow.inference import Inference, fit_distinct
from neuromvica.workflow.result import Analysis
from neuromvica.workflow.running import noting_warnings, on_record, thread_limit


def analyze(
    bids_dir: str | Path,
    output_dir: str | Path,
    *,
    n_components: int | Literal["auto"] = "auto",
    mixing: Literal["auto", "linear", "nonlinear"] = "auto",
    pooling: Literal["auto", "none"] = "auto",
    options: Options | None = None,
    permutations: int = 1000,
    annotations: str | Path | Sequence[str | Path] | None = None,
    replicate: str | None = None,
    negative_control: str | None = None,
    report: bool = True,
    output_label: str | None = None,
    overwrite: bool = False,
    device: str = "auto",
    nprocs: int | None = None,
    random_seed: int = 0,
    verbose: bool = True,
    **loading: Any,
) -> Analysis:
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
    root = Path(output_dir).expanduser()
    check_output_label(output_label)
    check_folder(root, Path(bids_dir).expanduser())
    model = MultiViewICA(n_components, mixing=mixing, pooling=pooling, options=options or Options())
    model.set_params(device=device, random_state=random_seed, verbose=verbose)
    model.check_params()
    request = Request(bids_dir, **loading, nprocs=nprocs, verbose=verbose)
    inference = Inference(request, permutations, annotations, replicate, negative_control)
    asked = {**_model_settings(model), **inference.settings}
    settings = on_record(request, asked | {"report": report, "output_label": output_label})
    if not overwrite:
        check_same_selection(root, settings)
    inference.check_tasks()
    noted: list[str] = []
    with noting_warnings(noted):
        views = load(request)
        regressors = inference.regressors(views)
    derivative = Derivative(root, views, settings, overwrite)
    derivative.check()
    with thread_limit(nprocs):
        with noting_warnings(noted):
            statistics = inference.run(fit_distinct(model, views), views, regressors)
        workers = nprocs or cpu_count()
        files = derivative.write(model, noted, statistics, workers=workers, verbose=verbose)
    return Analysis.of(model, derivative, statistics, files, noted)


def _model_settings(model: MultiViewICA) -> dict[str, Any]:
    settings = model.get_params(deep=False)
    del settings["verbose"], settings["reference"]
    settings["random_seed"] = settings.pop("random_state")
    return settings | {"options": asdict(settings["options"])}
