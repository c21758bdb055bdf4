"""Choosing one series per scan, or saying what is left to choose."""

from collections.abc import Callable, Iterable
from pathlib import Path

from neuromvica.bids.dataset import Dataset
from neuromvica.bids.filters import ANY, LONG_NAMES, Filters, passes
from neuromvica.bids.messages import FILTERS, PARTICIPANTS, Log, filter_example, option
from neuromvica.bids.names import NATIVE, SCAN_ENTITIES, BidsFile
from neuromvica.errors import InputError
from neuromvica.spaces.files import listing

OPTIONS = {"sub": PARTICIPANTS, "task": option("task"), "space": option("space")}
MOST_LISTED = 40

# What to take, if the dataset has it, unless a filter names the entity.
PREFERRED: dict[str, Callable[[BidsFile], bool]] = {
    "desc": lambda file: file.format != "volumes" or file.get("desc") == "preproc",
    "extension": lambda file: file.format != "CIFTI parcels",
    "echo": lambda file: file.get("echo") is None,
    "part": lambda file: file.get("part") in (None, "mag"),
}


def select(root: Path, filters: Filters, log: Log, least: int) -> tuple[Dataset, list[BidsFile]]:
    """Index a dataset and return it with the series to analyse, all of one task and kind."""
    if not root.is_dir():
        raise InputError(f"{root} is not a folder. Give the folder of a BIDS derivative.")
    if not any(root.glob("sub-*/")) and any(root.glob("fmriprep/sub-*/")):
        root = root / "fmriprep"  # the layout before fMRIPrep 21
    named = [f"sub-{label}" for label in _named(filters, "sub")]
    tasks = _named(filters, "task")
    dataset = Dataset(root, named, tasks[0] if len(tasks) == 1 else None)
    files = [f for f in _series(dataset) if all(passes(f, *entry) for entry in filters.items())]
    if not files:
        raise _nothing_selected(Dataset(root), filters)
    _require_one(files, "task")
    for key, preferred in PREFERRED.items():
        if key not in filters:
            files = [*filter(preferred, files)] or files
    if all(map(is_raw, files)) and "desc" not in filters and (folders := _derivatives(root)):
        raise InputError(
            f"{root} is a raw dataset. Point to the derivative inside it: {listing(folders)}. To "
            f"analyse the raw series, use {filter_example({'desc': None})}."
        )
    variants = {key for file in files for key in file.entities} - {*SCAN_ENTITIES, "part", "hemi"}
    for key in ("suffix", "space", "format", *sorted(variants)):
        _require_one(files, key)
    _account_for_subjects(dataset, files, named, least, log)
    return dataset, files


def _named(filters: Filters, key: str) -> list[str]:
    values = filters.get(key, [ANY])
    return [] if ANY in values else [value for value in values if value is not None]


def _series(dataset: Dataset) -> list[BidsFile]:
    """The series of every format. A table is one only if it names an atlas."""
    return [
        file
        for file in dataset.files
        if file.format
        and file.pick("sub", "task").keys() == {"sub", "task"}
        and (file.format != "parcel series" or file.pick("seg", "atlas"))
    ]


def _derivatives(root: Path) -> list[Path]:
    """The folders inside `root` that hold preprocessed series."""
    patterns = ("*/sub-*/", "derivatives/*/sub-*/", "derivatives/*/*/sub-*/")
    folders = sorted({path.parent for pattern in patterns for path in root.glob(pattern)})
    return [folder for folder in folders if not all(map(is_raw, _series(Dataset(folder))))]


def is_raw(file: BidsFile) -> bool:
    """Whether a series is a volume as the scanner gave it."""
    return file.format == "volumes" and not file.pick("desc", "space")


def _spell(key: str, values: Iterable[str | None]) -> str:
    absent = NATIVE if key == "space" else "null (none)"
    return listing(sorted({value or absent for value in values}), MOST_LISTED)


def _require_one(files: list[BidsFile], key: str) -> None:
    values = {file.get(key) for file in files}
    if len(values) > 1:
        remedy = OPTIONS.get(key) or filter_example({key: min(filter(None, values))})
        raise InputError(
            f"The dataset has more than one {key}: {_spell(key, values)}. Choose one with {remedy}."
        )


def _nothing_selected(dataset: Dataset, filters: Filters) -> InputError:
    """Name the filter that leaves no file, and the values that it could take."""
    files = _series(dataset)
    for key, allowed in filters.items() if files else ():
        if not (remaining := [file for file in files if passes(file, key, allowed)]):
            return InputError(
                f"No series in {dataset.root} has {LONG_NAMES.get(key, key)} "
                f"{_spell(key, allowed)}. The choices are "
                f"{_spell(key, (file.get(key) for file in files))}. "
                f"Change {OPTIONS.get(key, FILTERS)}."
            )
        files = remaining
    return _no_series(dataset)


def _no_series(dataset: Dataset) -> InputError:
    root = dataset.root
    remedy = "Point to the folder of fMRIPrep or XCP-D output that holds the sub-* folders."
    if folders := _derivatives(root):
        remedy = f"Point to the derivative inside it: {listing(folders)}."
    elif any(file.suffix == "mask" or file.get("desc") for file in dataset.files):
        remedy = "If fMRIPrep ran with --level minimal, run it again with --level full."
    return InputError(
        f"{root} has no BOLD series (sub-*/func/*_bold.*) and no parcel series "
        f"(sub-*/func/*_seg-*_timeseries.tsv). {remedy}"
    )


def _account_for_subjects(
    dataset: Dataset, files: list[BidsFile], named: list[str], least: int, log: Log
) -> None:
    found, task = {file.subject for file in files}, files[0].get("task")
    if absent := sorted({*named} - found):
        raise InputError(
            f"{dataset.root} has no selected series for {listing(absent)}. Labels must match "
            f"exactly, leading zeros included. Correct {PARTICIPANTS}."
        )
    if len(found) < least:
        raise InputError(
            f"Only {listing(found)} is selected in {dataset.root}, and shared components need at "
            f"least {least} subjects. Add subjects, widen {PARTICIPANTS} or {FILTERS}, or "
            "pair it with another modality by pair= (--pair)."
        )
    left_out = [] if named else sorted({p.name for p in dataset.root.glob("sub-*/")} - found)
    scanned = {f.subject for f in dataset.files if f.get("sub") and f.get("task") == task}
    for subject in left_out:
        kind = "series that fits the selection" if subject in scanned else "files"
        log.exclude(subject, f"no {kind} for task {task}")
    if unscanned := [subject for subject in left_out if subject not in scanned]:
        log.note(f"Left out {listing(unscanned)}: no files for task {task}.")
    if unfit := [subject for subject in left_out if subject in scanned]:
        log.warn(f"Left out {listing(unfit)}: no series of task {task} fits the selection.")
