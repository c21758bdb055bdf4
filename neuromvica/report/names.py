"""The name of every output file. No other module spells one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum

from neuromvica.errors import InputError

ALGORITHM = "mvica"
GROUP = "group"
DESCRIPTION = "dataset_description.json"
BIDSIGNORE = ".bidsignore"

_ORDER = (
    "sub",
    "ses",
    "task",
    "hemi",
    "space",
    "cohort",
    "recording",
    "atlas",
    "seg",
    "res",
    "den",
    "desc",
)
_IMAGE_ONLY = ("space", "cohort", "res", "den")


class Kind(Enum):
    """The kinds of file in a result, by the end of their names. A capital continues ``desc``."""

    MAPS = "components.nii.gz"
    COVERAGE = "coverage.nii.gz"
    WEIGHTS = "components.tsv"
    TIMESERIES = "timeseries.tsv"
    CHANNELS = "weights.tsv"
    REPORT = "report.html"
    MODEL = "model.safetensors"
    RECORD = "decomposition.json"
    METRICS = "metrics.tsv"
    SUBJECTS = "subjects.tsv"
    ORDER = "order.tsv"
    ANNOTATIONS = "annotations.tsv"
    REPLICATION = "replication.tsv"
    CONTROL = "control.tsv"
    EFFECT = "stat-effect_statmap.nii.gz"
    T = "stat-t_statmap.nii.gz"
    P = "stat-p_statmap.nii.gz"
    THRESHOLDED = "Thresholded_components.nii.gz"
    EFFECT_TABLE = "stat-effect_statmap.tsv"
    T_TABLE = "stat-t_statmap.tsv"
    P_TABLE = "stat-p_statmap.tsv"
    THRESHOLDED_TABLE = "Thresholded_components.tsv"

    @property
    def is_image(self) -> bool:
        """Whether the name carries the space."""
        return self.value.endswith(".nii.gz")


SUBJECT_KINDS = (Kind.MAPS, Kind.COVERAGE, Kind.WEIGHTS, Kind.TIMESERIES)
RECORD_PATTERN = f"{GROUP}/*_{Kind.RECORD.value}"
# Released BIDS has none of these suffixes. Its validator misreads a folder with a trailing slash.
IGNORED = [
    GROUP,
    *dict.fromkeys(f"*_{kind.value.split('.')[0]}.*" for kind in (*SUBJECT_KINDS, Kind.REPORT)),
]


@dataclass(frozen=True)
class Names:
    """The names of the group's files, or of one subject's.

    Attributes
    ----------
    entities
        BIDS entities, with ``sub`` for a subject.
    output_label
        What follows ``desc-mvica``.
    extension, hemispheres
        The images' format: see `Space`.
    """

    entities: Mapping[str, str]
    output_label: str | None = None
    extension: str = ".nii.gz"
    hemispheres: Sequence[str] = ()

    def path(self, kind: Kind) -> str:
        """The file's path, relative to the output folder. Of two hemispheres, the first's."""
        return self.paths(kind)[0]

    def paths(self, kind: Kind) -> list[str]:
        """The path of each hemisphere's file, or of the only one."""
        sides = [{"hemi": side} for side in self.hemispheres if kind.is_image]
        return [self._path(kind, side) for side in sides or [{}]]

    def sidecars(self, kind: Kind) -> list[str]:
        """The JSON file beside each of `paths`."""
        return [f"{path.partition('.')[0]}.json" for path in self.paths(kind)]

    def _path(self, kind: Kind, side: Mapping[str, str]) -> str:
        entities = {**self.entities, **side, "desc": ALGORITHM + (self.output_label or "")}
        pairs = {
            key: f"{key}-{entities[key]}"
            for key in _ORDER
            if key in entities and (kind.is_image or key not in _IMAGE_ONLY)
        }
        subject = [*(pairs[key] for key in ("sub", "ses") if key in pairs), "func"]
        folders = subject if "sub" in pairs else [] if kind is Kind.REPORT else [GROUP]
        ending = kind.value if kind.value[0].isupper() else f"_{kind.value}"
        return "/".join(
            [*folders, "_".join(pairs.values()) + ending.replace(".nii.gz", self.extension)]
        )


def component_name(index: int) -> str:
    """What tables call the component in one volume of the images."""
    return f"{ALGORITHM}_{index:02d}"


def component_names(count: int) -> list[str]:
    """Column names, in the order of the images' volumes."""
    return [component_name(index) for index in range(count)]


def check_output_label(label: str | None) -> None:
    """Raise an `InputError` unless `label` can be part of a BIDS name."""
    if label is not None and not (isinstance(label, str) and re.fullmatch("[A-Za-z0-9]+", label)):
        raise InputError(f"--output-label is {label!r}. Use only letters and digits, as in K20.")
    if label is not None and label.lower().endswith("thresholded"):
        raise InputError(f"--output-label is {label!r}, which ends as thresholded maps' names do.")
