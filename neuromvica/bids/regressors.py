"""Stimulus regressors on the views' clock: which files apply, and which columns are meant."""

import os
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from neuromvica.bids.continuous import Continuous
from neuromvica.bids.dataset import Dataset
from neuromvica.bids.messages import option
from neuromvica.bids.names import BidsFile
from neuromvica.bids.stimuli import Regressors, event_regressors, stim_regressors
from neuromvica.errors import DataWarning, InputError
from neuromvica.spaces.files import listing
from neuromvica.views import Views

OPTION = option("annotations")
LEAST_SAMPLES = 20
Key = tuple[str, str, str]  # "events" or "stim", the recording label, and the regressor's name


@dataclass(frozen=True)
class Source:
    """An events table, or a continuous recording with its sidecars, the most specific last."""

    path: Path
    sidecars: tuple[Path, ...] = ()

    def read(self, edges: np.ndarray, end: float) -> dict[Key, np.ndarray]:
        """Its regressors, for volumes that lie between `edges` of a run that lasts until `end`."""
        name = BidsFile.parse(self.path)
        kind, found = "stim" if _is_continuous(self.path) else "events", Regressors()
        if kind == "stim":
            found = stim_regressors(Continuous.open(self.path, self.sidecars), edges)
        else:
            found = event_regressors(self.path, edges, end)
        return {(kind, name.get("recording") or "", key): x for key, x in found.items()}


def load_regressors(
    views: Views, annotations: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = "all"
) -> pd.DataFrame:
    """Read events and ``_stim`` files as a (time, regressors) table on the clock of `views`.

    Parameters
    ----------
    views
        From `load_bids`.
    annotations
        Where to look: files, or the folder of a raw BIDS dataset; by default, the views' own,
        or its raw dataset.
        And what to keep: ``"all"``, ``"events"``, ``"stim"``, or recording labels, column names
        and trial types. Where subjects have files of their own, their regressors are averaged.
    """
    if not (isinstance(views, Views) and "segments" in views.provenance):
        raise InputError("Regressors are read for Views of subjects from load_bids. Pass those.")
    words = [annotations] if isinstance(annotations, str | os.PathLike) else list(annotations)
    paths = [Path(word).expanduser() for word in words if is_path(word)]
    places, names = (
        paths or [Path(views.provenance["raw_dataset"] or views.provenance["dataset"])],
        [w for w in words if not is_path(w)],
    )
    columns: dict[Key, np.ndarray] = {}
    for alike in _by_subject(places):
        place = alike[0]
        for key, values in _gather(alike, views).items():
            known = columns.setdefault(key, values)
            if known is not values and (np.isfinite(known) & np.isfinite(values)).any():
                raise InputError(f"{place} gives {key[2]} a second time. Rename one of the two.")
            columns[key] = np.where(np.isnan(known), values, known)
    return _usable(_choose(columns, [str(name) for name in names]))


def is_path(word: str | os.PathLike[str]) -> bool:
    """Whether an annotation names a place. A bare word is a name, unless it is a BIDS folder."""
    if not isinstance(word, str) or word.lower().endswith((".tsv", ".csv", ".gz", ".json")):
        return True
    return Path(word, "dataset_description.json").expanduser().exists() or (
        os.sep in word and Path(word).expanduser().exists()
    )


def _by_subject(places: list[Path]) -> list[list[Path]]:
    """Group the files whose names differ only in their subject."""
    groups: dict[str, list[Path]] = {}
    for place in dict.fromkeys(places):
        if place.suffix.lower() == ".json":
            raise InputError(f"{place} is a sidecar. Give {OPTION} the .tsv or .tsv.gz beside it.")
        subject, _, rest = place.name.partition("_")
        groups.setdefault(rest if subject.startswith("sub-") else str(place), []).append(place)
    return list(groups.values())


def _gather(places: list[Path], views: Views) -> dict[Key, np.ndarray]:
    """All that a dataset, or some alike files, say about the views' segments; NaN elsewhere."""
    place = places[0]
    dataset = Dataset(place.absolute(), task=views.entities["task"]) if place.is_dir() else None
    columns: dict[Key, np.ndarray] = {}
    for segment, showings in views.provenance["segments"].items():
        rows = views.runs == segment
        times = views.times[rows]
        edges = np.append(times, times[-1] + views.tr) - views.tr / 2
        sources = Counter(
            (source, x["onset"], x["start"], x["stop"], x["run_length"])
            for x in showings
            if x["subject"] in views.labels
            for path in places
            for scan in [BidsFile.parse(Path(x["file"]))]
            for source in (_inherited(dataset, scan) if dataset else _named(path, scan, views))
        )
        totals: dict[Key, np.ndarray] = {}
        for (source, onset, start, stop, end), count in sources.items():
            own = (times >= start - 1e-3) & (times < stop)
            for key, values in source.read(edges + onset, end).items():
                part = count * own * np.array([np.nan_to_num(values), np.isfinite(values)])
                totals[key] = totals.get(key, 0) + part
        for key, (total, count) in totals.items():
            mean = total / np.where(count > 0, count, np.nan)
            columns.setdefault(key, np.full(len(rows), np.nan))[rows] = mean
    if not columns:
        raise InputError(
            f"{place} has no events or _stim regressor for these runs of task "
            f"{views.entities['task']}. Give {OPTION} the raw dataset's folder, or the files."
        )
    return columns


def _inherited(dataset: Dataset, scan: BidsFile) -> Iterator[Source]:
    yield from map(Source, dataset.inherited(scan, "events", ".tsv")[-1:])
    yield from (Source(*found) for found in dataset.recordings(scan, "stim"))


def _named(path: Path, scan: BidsFile, views: Views) -> Iterator[Source]:
    """A file applies to the scans that agree with the entities in its name."""
    name = BidsFile.parse(path)
    showings = [x for own in views.provenance["segments"].values() for x in own]
    if len({x["file"] for x in showings if x["subject"] == scan.subject}) > 1 and not name.pick(
        "task", "ses", "run"
    ):
        raise InputError(
            f"There are several runs, and the name of {path} does not say which it describes. Add "
            f"one, as in run-1_{path.name}, or task-{scan.get('task')}_ if it suits them all."
        )
    if name.agrees(scan, tuple(name.pick("task", *scan.pick("ses", "run")))):
        sidecar = path.with_name(path.name.removesuffix(".gz")).with_suffix(".json")
        yield Source(path, (sidecar,) if _is_continuous(path) else ())


def _is_continuous(path: Path) -> bool:
    return path.suffix == ".gz" or BidsFile.parse(path).suffix == "stim"


def _choose(columns: dict[Key, np.ndarray], names: list[str]) -> pd.DataFrame:
    repeated = Counter(key[2] for key in columns)
    titles = {k: k[2] if repeated[k[2]] == 1 else f"{k[1] or k[0]}.{k[2]}" for k in columns}
    called = {key: {word.casefold() for word in ("all", *key, titles[key])} for key in columns}
    for name in names:
        if not any(name.casefold() in words for words in called.values()):
            raise InputError(
                f"{OPTION} has {name!r}, which is no file, folder or regressor. The regressors are "
                f"{listing(titles.values(), 40)}."
            )
    wanted = {name.casefold() for name in names or ["all"]}
    return pd.DataFrame({titles[key]: x for key, x in columns.items() if called[key] & wanted})


def _usable(frame: pd.DataFrame) -> pd.DataFrame:
    varies = (frame.count() >= LEAST_SAMPLES) & (frame.std() > 1e-9 * frame.abs().max())
    cause = (
        f"{listing(frame.columns[~varies])}: constant, or known at under {LEAST_SAMPLES} volumes"
    )
    if not varies.any():
        raise InputError(f"No regressor can be tested. Check {cause}.")
    if not varies.all():
        warnings.warn(f"Left out the regressors {cause}.", DataWarning, stacklevel=3)
    return frame.loc[:, varies]
