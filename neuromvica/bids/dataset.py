"""The index of a dataset: its files, their sidecars and their companions."""

import glob
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from neuromvica.bids.names import SCAN_ENTITIES, BidsFile
from neuromvica.errors import InputError
from neuromvica.spaces.files import listing, read_json

DESCRIPTION = "dataset_description.json"
_SUFFIXES = (
    "bold|timeseries|mask|regressors|confounds|outliers|events|stim|physio|physioevents|hemi-."
)
_WANTED = re.compile(rf"([^.]*_)?({_SUFFIXES})\..+")


class Dataset:
    """The functional files of a dataset, or of some of its subjects and one task.

    pybids is not used. It takes seconds to list a large study, opens every sidecar, ignores
    entities that it does not know, and drops all metadata when one file is unfetched.
    """

    def __init__(self, root: Path, subjects: Sequence[str] = (), task: str | None = None) -> None:
        self.root = root
        self.description = _read_description(root)
        self.files = [BidsFile.parse(path) for path in _index(root, subjects, task)]
        self._folders: dict[tuple[Path, str], list[BidsFile]] = defaultdict(list)
        self._labels: dict[str, set[str]] = defaultdict(set)
        for file in self.files:
            self._labels[file.suffix].add(file.get("recording") or "")
            self._folders[file.path.parent, file.suffix].append(file)

    @property
    def from_xcpd(self) -> bool:
        """Whether XCP-D wrote the dataset."""
        makers = [self.description.get(key) for key in ("GeneratedBy", "PipelineDescription")]
        return re.search(r"'Name': 'xcp[-_]?d", str(makers), re.IGNORECASE) is not None

    def inherited(self, file: BidsFile, suffix: str, extension: str) -> list[Path]:
        """Return the files that apply to `file` by BIDS inheritance, the most specific last."""
        # Folders come from the name, so that a derivative's file finds its raw dataset's.
        folders = [self.root]
        for name in [*(f"{k}-{v}" for k, v in file.pick("sub", "ses").items()), "func"]:
            folders.append(folders[-1] / name)
        found = [
            other
            for folder in folders
            for other in self._folders[folder, suffix]
            if other.extension == extension and other.agrees(file, tuple(other.entities))
        ]
        found.sort(key=lambda other: (len(other.path.parts), len(other.entities)))
        return [other.path for other in found]

    def recordings(self, scan: BidsFile, suffix: str) -> list[tuple[Path, tuple[Path, ...]]]:
        """Each continuous recording that applies to a scan, with its sidecars."""
        found = []
        for label in sorted(self._labels[suffix]):
            wanted = replace(scan, entities={**scan.entities, "recording": label})
            paths = self.inherited(wanted, suffix, ".tsv.gz")
            own = [path for path in paths if (BidsFile.parse(path).get("recording") or "") == label]
            found += [(path, tuple(self.inherited(wanted, suffix, ".json"))) for path in own[-1:]]
        return found

    def beside(self, file: BidsFile, suffix: str, extensions: Sequence[str]) -> list[BidsFile]:
        """Return the files of one kind that derive from the same scan as `file`."""
        return [
            other
            for other in self._folders[file.path.parent, suffix]
            if other.extension in extensions and other.agrees(file, SCAN_ENTITIES)
        ]

    def metadata(self, file: BidsFile) -> dict[str, tuple[Any, Path]]:
        """Return each sidecar key's value and the sidecar that gave it."""
        sidecars = self.inherited(file, file.suffix, ".json")
        if file.format != "volumes":
            # Some versions of XCP-D and fMRIPrep give the timing only beside the run's volumes.
            images = [other.path for other in self.beside(file, "bold", [".json"])]
            sidecars = [*self.inherited(file, "bold", ".json"), *images, *sidecars]
        return {key: (value, path) for path in sidecars for key, value in read_json(path).items()}


def companion(file: BidsFile, candidates: Iterable[BidsFile]) -> Path | None:
    """Return the candidate whose name fits `file` most closely, apart from its ``desc``."""
    fitting = [c for c in candidates if c.agrees(file, tuple(c.entities.keys() - {"desc"}))]
    most = max((len(other.entities) for other in fitting), default=0)
    best = [other.path for other in fitting if len(other.entities) == most]
    if len(best) > 1:
        names = listing(path.name for path in best)
        raise InputError(f"{names} all belong to {file.path}. Keep only one of them.")
    return best[0] if best else None


def _read_description(root: Path) -> dict[str, Any]:
    if not (root / DESCRIPTION).exists():
        return {}
    description = read_json(root / DESCRIPTION)
    makers = description.get("GeneratedBy", [])
    if not (isinstance(makers, list) and all(isinstance(maker, dict) for maker in makers)):
        raise InputError(
            f'{root / DESCRIPTION} has GeneratedBy {makers!r}. Write it as [{{"Name": "..."}}].'
        )
    return description


def _index(root: Path, subjects: Sequence[str], task: str | None) -> list[Path]:
    folders = [
        x for name in [*map(glob.escape, subjects)] or ["sub-*"] for x in _folders(root, name)
    ]
    folders += [session for folder in folders for session in _folders(folder, "ses-*")]
    folders += [func for folder in folders for func in _folders(folder, "func")]
    other_task = re.compile(rf"(^|_)task-(?!{re.escape(task)}_)" if task else "$^")
    return sorted(
        path
        for folder in (root, *folders)
        for path in folder.iterdir()
        if _WANTED.fullmatch(path.name) and not other_task.search(path.name) and not path.is_dir()
    )


def _folders(parent: Path, pattern: str) -> list[Path]:
    """Those that match, links to folders included, but not copies such as sub-01_old."""
    return [path for path in parent.glob(f"{pattern}/") if not re.search("[._]", path.name)]
