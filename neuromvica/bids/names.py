"""BIDS file names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

SCAN_ENTITIES = ("sub", "ses", "task", "acq", "ce", "rec", "dir", "run")
NUMBERED_ENTITIES = ("ses", "run", "echo")
NIFTI = (".nii", ".nii.gz")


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
        """Split a name, keeping entities that pybids does not know, such as ``cohort``."""
        stem, dot, extension = path.name.partition(".")
        *pairs, suffix = stem.split("_")
        entities = {key: value for key, _, value in (pair.partition("-") for pair in pairs)}
        return cls(path, entities, suffix, dot + extension)

    @property
    def subject(self) -> str:
        """The subject's label, with ``sub-``."""
        return f"sub-{self.entities['sub']}"

    def get(self, key: str) -> str | None:
        """Return an entity's canonical value, the suffix or the extension."""
        if key in ("suffix", "extension"):
            return getattr(self, key)
        return canonical(key, self.entities[key]) if key in self.entities else None

    def pick(self, *keys: str) -> dict[str, str]:
        """Return those of the given entities that the name has."""
        return {key: self.entities[key] for key in keys if key in self.entities}

    def agrees(self, other: "BidsFile", keys: tuple[str, ...]) -> bool:
        """Whether both names have the same value, or both none, for each key."""
        return all(self.get(key) == other.get(key) for key in keys)
