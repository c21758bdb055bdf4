"""Shared independent components of BIDS recordings, by contrastive multi-view ICA."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from neuromvica.bids import inspect_bids, load_bids, load_regressors
    from neuromvica.estimators import ComonICA, MultiViewICA, Options, TemporalICA, load_model
    from neuromvica.runtime.parallel import cluster
    from neuromvica.stats import evaluate
    from neuromvica.views import Views
    from neuromvica.workflow.analysis import analyze
    from neuromvica.workflow.application import apply_model
    from neuromvica.workflow.participants import prepare_participants

__all__ = [
    "ComonICA",
    "MultiViewICA",
    "Options",
    "TemporalICA",
    "Views",
    "analyze",
    "apply_model",
    "cluster",
    "evaluate",
    "inspect_bids",
    "load_bids",
    "load_model",
    "load_regressors",
    "prepare_participants",
]

# Names are imported on first use, because torch and scikit-learn take seconds to load.
_HOMES = {
    "ComonICA": "estimators",
    "MultiViewICA": "estimators",
    "Options": "estimators",
    "TemporalICA": "estimators",
    "Views": "views",
    "analyze": "workflow.analysis",
    "apply_model": "workflow.application",
    "cluster": "runtime.parallel",
    "evaluate": "stats",
    "inspect_bids": "bids",
    "load_bids": "bids",
    "load_model": "estimators",
    "load_regressors": "bids",
    "prepare_participants": "workflow.participants",
}
_SUBMODULES = ("errors", "metrics", "plotting", "simulate", "stats")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"neuromvica.{_HOMES[name]}"), name)
    if name in _SUBMODULES:
        return import_module(f"neuromvica.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("neuromvica")
    raise AttributeError(f"module 'neuromvica' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBMODULES, "__version__"])
