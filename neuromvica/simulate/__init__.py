"""Data with known sources, to try the method and to measure its recovery."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from neuromvica.simulate.arrays import Mixture, simulate_series, simulate_views
    from neuromvica.simulate.brain import Brain, Scan, simulate_brain
    from neuromvica.simulate.dataset import simulate_dataset
    from neuromvica.simulate.settings import Settings
    from neuromvica.simulate.truth import Truth, load_truth

__all__ = [
    "Brain",
    "Mixture",
    "Scan",
    "Settings",
    "Truth",
    "load_truth",
    "simulate_brain",
    "simulate_dataset",
    "simulate_series",
    "simulate_views",
]

# The command builds its help from `Settings`, and must not wait for numpy and nibabel to do so.
_HOMES = {
    "Brain": "brain",
    "Mixture": "arrays",
    "Scan": "brain",
    "Settings": "settings",
    "Truth": "truth",
    "load_truth": "truth",
    "simulate_brain": "brain",
    "simulate_dataset": "dataset",
    "simulate_series": "arrays",
    "simulate_views": "arrays",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
