"""BIDS file names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

SCAN_ENTITIES = ("sub", "ses", "task", "acq", "ce", "rec", "dir", "run")
NUMBERED_ENTITIES = ("ses", "run", "echo")
SPACE_ENTITIES = ("space", "cohort", "res", "den")
NATIVE = "native"  # what the user calls the space of files that name none
RUN_SPACES = {NATIVE, "func", "bold", "run", "boldref", "sbref", "scanner", "orig"}
SUBJECT_SPACES = {"t1w", "t2w", "anat", "individual", "fsnative", "acpc", "subject", "session"}
NIFTI = (".nii", ".nii.gz")
FORMATS = {
    **{("bold", extension): "volumes" for extension in NIFTI},
    ("bold", ".dtseries.nii"): "CIFTI",
    ("bold", ".func.gii"): "GIFTI",
    ("bold", ".ptseries.nii"): "CIFTI parcels",
    ("timeseries", ".ptseries.nii"): "CIFTI parcels",
    ("timeseries", ".tsv"): "parcel series",
}


def canonical(key: str, value: str) -> str:
    """Drop the zero padding of a session, run or echo number; other labels are plain strings."""
    return str(int(value)) if key in NUMBERED_ENTITIES and value.isdecimal() else value


@dataclass(frozen=True)
class BidsFile:
    """A file and the parts of its name. The path is never resolved: links carry the names."""

    path: Path
    entities: Mapping[str, str] = field(compare=False)
    suffix: str
    extension: str

    @classmethod
    def parse(cls, path: Path) -> "BidsFile":
        """Split a name, keeping any entity, such as ``cohort``."""
        stem, dot, extension = path.name.partition(".")
        *pairs, suffix = stem.split("_")
        if suffix.startswith("hemi-"):  # fMRIPrep's surfaces had no suffix up to 20.1
            pairs, suffix = [*pairs, suffix], "bold"
        entities = {key: value for key, _, value in (pair.partition("-") for pair in pairs)}
        return cls(path, entities, suffix, dot + extension)

    @property
    def subject(self) -> str:
        """The subject's label, with ``sub-``."""
        return f"sub-{self.entities['sub']}"

    @property
    def format(self) -> str | None:
        """The kind of series that the file is, if it is one."""
        return FORMATS.get((self.suffix, self.extension))

    def get(self, key: str) -> str | None:
        """Return an entity's canonical value, the suffix, extension or format."""
        if key in ("suffix", "extension", "format"):
            return getattr(self, key)
        return canonical(key, self.entities[key]) if key in self.entities else None

    def pick(self, *keys: str) -> dict[str, str]:
        """Return those of the given entities that the name has."""
        return {key: self.entities[key] for key in keys if key in self.entities}

    def agrees(self, other: "BidsFile", keys: tuple[str, ...]) -> bool:
        """Whether both names have the same value, or both none, for each key."""
        return all(self.get(key) == other.get(key) for key in keys)
