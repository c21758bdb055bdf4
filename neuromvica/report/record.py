"""decomposition.json: how a result was made, and whether a new one may take its place."""

import platform
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neuromvica.errors import InputError
from neuromvica.report.names import RECORD_PATTERN, component_names
from neuromvica.spaces.files import read_json
from neuromvica.views import Views

if TYPE_CHECKING:
    from neuromvica.estimators import MultiViewICA

_PACKAGES = ("neuromvica", "torch", "numpy", "scipy", "nibabel", "nilearn", "pandas")
# The settings that choose scans, and so the names of the outputs.
_SELECTION = (
    "bids_dir",
    "task",
    "space",
    "participant_label",
    "bids_filters",
    "pair",
    "atlas",
    "output_label",
)
# The task is in every name, typed or not, a report only shows the result, and the others say
# where the work is done.
_NOT_COMPARED = ("task", "report", "device", "nprocs", "work_dir", "dask_scheduler")
_REMEDY = "Pass --overwrite to replace it, or --output-label LABEL to keep both."


def make_record(
    model: "MultiViewICA", views: Views, settings: Mapping[str, Any], warnings: Sequence[str]
) -> dict[str, Any]:
    """Everything needed to report or repeat an analysis, apart from the list of its files."""
    columns = component_names(model.n_components_)
    return {
        "Method": "Contrastive multi-view ICA",
        "NumberOfComponents": model.n_components_,
        "Mixing": model.mixing_,
        "Entities": dict(views.entities),
        "Subjects": views.subjects,
        "RepetitionTime": views.tr,
        "NumberOfSamples": len(views.times),
        "Settings": dict(settings),
        "Cleaning": dict(views.cleaning),
        "Fit": model.fit_summary_,
        "Warnings": list(warnings),
        **{key.title().replace("_", ""): value for key, value in views.provenance.items()},
        "Versions": {"python": platform.python_version(), **{p: version(p) for p in _PACKAGES}},
        **{name: {"Volume": index} for index, name in enumerate(columns)},
    }


def check_same_selection(root: Path, settings: Mapping[str, Any]) -> None:
    """Find the usual clash, the same scans analysed another way, before any scan is read."""
    for path in sorted(root.glob(RECORD_PATTERN)):
        try:
            earlier = read_json(path).get("Settings", {})
        except InputError:
            continue  # It may be another task's; `replaceable_files` raises if it is in the way.
        if all(earlier.get(key) == settings.get(key) for key in _SELECTION):
            _check_settings(path, earlier, settings)


def replaceable_files(
    root: Path, record: str, planned: Iterable[str], settings: Mapping[str, Any], overwrite: bool
) -> list[str]:
    """List the files of the earlier result named `record`, or raise if they must be kept.

    Parameters
    ----------
    root
        The output folder, to which `record` and `planned` are relative.
    record, planned
        The new result's decomposition.json, and every file that it may have.
    settings
        The new result's settings, as JSON values.
    overwrite
        Whether to replace a result that other settings made.
    """
    earlier = _read_earlier(root / record, overwrite)
    owned = earlier.get("Files", [])
    if overwrite:
        return owned
    if earlier:
        _check_settings(root / record, earlier.get("Settings", {}), settings)
    for name in sorted({*planned} - {*owned}):
        if (root / name).exists():
            raise InputError(f"{root / name} exists, and no earlier result lists it. {_REMEDY}")
    return owned


def _read_earlier(path: Path, overwrite: bool) -> dict[str, Any]:
    try:
        return read_json(path) if path.exists() else {}
    except InputError:
        if overwrite:
            return {}
        raise


def _check_settings(path: Path, earlier: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
    changes = [
        f"{key} was {earlier.get(key)!r} and is now {value!r}"
        for key, value in settings.items()
        if key not in _NOT_COMPARED and earlier.get(key) != value
    ]
    if changes:
        raise InputError(
            f"{path} records a result with other settings: {'; '.join(changes)}. {_REMEDY}"
        )
