"""One analysis from start to end: check, load, fit, write."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from neuromvica.bids import load_bids
from neuromvica.errors import InputError, NeuromvicaWarning
from neuromvica.estimators import MultiViewICA, Options
from neuromvica.report.derivative import Derivative
from neuromvica.report.files import as_json
from neuromvica.report.folder import check_folder
from neuromvica.report.names import Kind, check_output_label
from neuromvica.report.record import check_same_selection
from neuromvica.spaces.files import read_json
from neuromvica.views import Views


@dataclass(frozen=True, eq=False)
class Analysis:
    """What `analyze` found and wrote.

    Attributes
    ----------
    model, views
        The fitted model and its data.
    output_dir, files
        The output folder, and every file of the result.
    group_files
        The group's files, by kind: ``"maps"``, ``"coverage"``, ``"weights"``, ``"timeseries"``,
        ``"model"`` and ``"record"``. A kind that does not apply is absent.
    warnings
        The text of each warning about the data or the fit.
    """

    model: MultiViewICA
    views: Views
    output_dir: Path
    files: list[Path]
    group_files: dict[str, Path]
    warnings: list[str]


def analyze(
    bids_dir: str | Path,
    output_dir: str | Path,
    *,
    task: str | None = None,
    space: str | None = None,
    participant_label: str | Sequence[str] | None = None,
    bids_filters: Mapping[str, Any] | str | Path | None = None,
    confounds: str | Sequence[str] = "default",
    mask: str | Path | None = None,
    atlas: str | Path | None = None,
    tr: float | None = None,
    n_components: int | Literal["auto"] = "auto",
    mixing: Literal["auto", "linear", "nonlinear"] = "auto",
    pooling: Literal["auto", "none"] = "auto",
    options: Options | None = None,
    output_label: str | None = None,
    overwrite: bool = False,
    device: str = "auto",
    nprocs: int | None = None,
    random_seed: int = 0,
    verbose: bool = True,
) -> Analysis:
    """Find the components that a dataset's subjects share, and write them as a BIDS derivative.

    Parameters
    ----------
    bids_dir
        A preprocessed BIDS dataset.
    output_dir
        A new folder or one with earlier results. Inside `bids_dir` it must be under derivatives/.
    task, space, participant_label, bids_filters, confounds, mask, atlas, tr
        What to load and how to clean it: see `load_bids`.
    n_components, mixing, pooling, options, device
        The model: see `MultiViewICA`.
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

    Returns
    -------
    The model, the data, and the paths of the files.
    """
    root = Path(output_dir).expanduser()
    check_output_label(output_label)
    check_folder(root, Path(bids_dir).expanduser())
    model = MultiViewICA(n_components, mixing=mixing, pooling=pooling, options=options)
    model.set_params(device=device, random_state=random_seed, verbose=verbose)
    model.check_params()
    selection = {"task": task, "space": space, "participant_label": participant_label}
    reading = {"bids_filters": bids_filters, "confounds": confounds, "mask": mask, "atlas": atlas}
    loading: dict[str, Any] = {**selection, **reading, "tr": tr, "nprocs": nprocs}
    settings = _settings(bids_dir, loading, model, output_label)
    if not overwrite:
        check_same_selection(root, settings)
    noted: list[str] = []
    with _noting_warnings(noted):
        views = load_bids(bids_dir, **loading, verbose=verbose)
    derivative = Derivative(root, views, settings, overwrite)
    derivative.check()
    with _thread_limit(nprocs):
        with _noting_warnings(noted):
            _refuse_duplicates(model.fit(views), views)
        files = derivative.write(model, noted, workers=nprocs or cpu_count(), verbose=verbose)
    group = {kind.name.lower(): root / derivative.names().path(kind) for kind in Kind}
    written = {kind: path for kind, path in group.items() if path in files}
    return Analysis(model, views, root, files, written, noted)


def _refuse_duplicates(model: MultiViewICA, views: Views) -> None:
    """A recording that is there twice would pass its own noise off as shared."""
    for first, second in model.fit_summary_["cautions"].get("duplicates", ()):
        raise InputError(
            f"{views.labels[first]} and {views.labels[second]} have the same recording, so nothing "
            "was written. Correct the files, or leave one out with --participant-label."
        )


def _settings(
    bids_dir: str | Path, loading: Mapping[str, Any], model: MultiViewICA, output_label: str | None
) -> dict[str, Any]:
    """The request as JSON values, alike however its paths and labels were spelled."""
    settings = {"bids_dir": bids_dir, **loading, **model.get_params(deep=False)}
    del settings["verbose"], settings["reference"]
    settings["random_seed"] = settings.pop("random_state")
    settings["options"] = asdict(model.options or Options())
    settings["device"] = str(model.device)
    for key in ("bids_dir", "mask", "atlas"):
        if settings[key] is not None:
            settings[key] = Path(settings[key]).expanduser().resolve()
    if isinstance(filters := settings["bids_filters"], str | Path):
        settings["bids_filters"] = read_json(Path(filters))
    if (labels := settings["participant_label"]) is not None:
        labels = [labels] if isinstance(labels, str) else labels
        settings["participant_label"] = sorted({str(x).removeprefix("sub-") for x in labels})
    return as_json({**settings, "output_label": output_label})


@contextmanager
def _noting_warnings(noted: list[str]) -> Iterator[None]:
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
def _thread_limit(nprocs: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(min(nprocs or before, cpu_count()))
    try:
        with threadpool_limits(nprocs and min(nprocs, cpu_count())):
            yield
    finally:
        torch.set_num_threads(before)
