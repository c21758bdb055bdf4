"""The index of a dataset: its files, their sidecars and their companions."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bids.layout import BIDSLayout, BIDSLayoutIndexer

from neuromvica.bids.names import SCAN_ENTITIES, BidsFile
from neuromvica.errors import InputError
from neuromvica.spaces.files import listing, read_json

DESCRIPTION = "dataset_description.json"
SUFFIXES = (
    "bold|timeseries|mask|regressors|confounds|outliers|events|stim|physio|physioevents|hemi-."
)


class Dataset:
    """The functional files of a dataset, or of some of its subjects and one task.

    pybids finds the files. Sidecars are merged here, on demand, because its own merge opens every
    one, ignores entities it does not know, and drops all metadata when one is unfetched.
    """

    def __init__(self, root: Path, subjects: Sequence[str] = (), task: str | None = None) -> None:
        self.root = root
        self.description = _read_description(root)
        self.files = [BidsFile.parse(path) for path in _index(root, subjects, task)]
        self._folders: dict[tuple[Path, str], list[BidsFile]] = defaultdict(list)
        for file in self.files:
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
        for label in sorted({f.get("recording") or "" for f in self.files if f.suffix == suffix}):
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
    # Indexing is slow, so pybids is told to skip all that cannot matter.
    subject = "|".join(map(re.escape, subjects)) or "sub-[^/._]+"
    folder = rf"/({subject})(/ses-[^/._]+)?(/func)?"
    wanted = rf"({folder})?/([^/.]*_)?({SUFFIXES})\.[^/]+"
    ignore = [rf"^(?!({folder}|{wanted})$)"]
    if task is not None:
        ignore.append(rf"[/_]task-(?!{re.escape(task)}_)")
    indexer = BIDSLayoutIndexer(ignore=[*map(re.compile, ignore)], index_metadata=False)
    layout = BIDSLayout(root, validate=False, config="bids", indexer=indexer)
    return sorted(map(Path, layout.get(return_type="filename")))
