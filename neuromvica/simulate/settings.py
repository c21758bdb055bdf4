"""What can be chosen about a simulated study, and within which limits."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal

from neuromvica.errors import InputError

_BRAIN_MM3 = 2.2e6
_MOST_VALUES = 4e8
_LIMITS = {
    "subjects": (Integral, 2, 500),
    "volumes": (Integral, 40, 5000),
    "sources": (Integral, 0, 40),
    "runs": (Integral, 1, 20),
    "voxel_size": (Real, 2, 16),
    "tr": (Real, 0.3, 4),
    "parcels": (Integral, 10, 1000),
    "seed": (Integral, 0, 2**32 - 1),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The design of a simulated study.

    Parameters
    ----------
    subjects
        Number of subjects, 2 to 500.
    volumes
        Volumes in each run, 40 to 5000.
    sources
        Number of shared sources, up to 40. With 0 the subjects share nothing, as at rest.
    runs
        Runs for each subject, 1 to 20. Each run has its own stimulus.
    voxel_size
        Voxel edge in millimetres, 2 to 16.
    tr
        Seconds between volumes, 0.3 to 4.
    mixing
        With nonlinear, each subject's responses pass through an invertible map of their own.
    parcels
        Give denoised time series of this many parcels (10 to 1000) and an atlas, not volumes.
    pair
        Also record this modality, which each subject's own responses follow by 4 s.
    seed
        The same seed and settings give the same data.
    """

    subjects: int = 8
    volumes: int = 240
    sources: int = 6
    runs: int = 1
    voxel_size: float = 5.0
    tr: float = 2.0
    mixing: Literal["linear", "nonlinear"] = "linear"
    parcels: int | None = None
    pair: Literal["physio", "eyetrack", "stim", "eeg"] | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.mixing not in ("linear", "nonlinear"):
            raise InputError(f"mixing is {self.mixing!r}. Use 'linear' or 'nonlinear'.")
        if self.pair not in (None, "physio", "eyetrack", "stim", "eeg"):
            raise InputError(f"pair is {self.pair!r}. Use 'physio', 'eyetrack', 'stim' or 'eeg'.")
        for name, limits in _LIMITS.items():
            if name != "parcels" or self.parcels is not None:
                _check(name, getattr(self, name), *limits)
        images = max(self.volumes, self.subjects * self.sources)
        if (size := images * _BRAIN_MM3 / self.voxel_size**3) > _MOST_VALUES:
            raise InputError(
                f"One run, or the true maps, would hold {size / 1e6:.0f} million values, and the "
                f"limit is {_MOST_VALUES / 1e6:.0f} million. Use larger voxels, shorter runs or "
                "fewer subjects."
            )


def _check(name: str, value: Any, kind: type, low: float, high: float) -> None:
    number: Any = value if isinstance(value, kind) and not isinstance(value, bool) else None
    if number is None or not low <= number <= high:
        noun = "a whole number" if kind is Integral else "a number"
        raise InputError(f"{name} is {value!r}. Use {noun} from {low} to {high}.")
