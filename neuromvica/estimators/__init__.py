"""The scikit-learn face of the core: validation, numpy in and out, saving and loading."""

from neuromvica.estimators.arguments import Options
from neuromvica.estimators.comon import ComonICA
from neuromvica.estimators.multiview import MultiViewICA, load_model
from neuromvica.estimators.temporal import TemporalICA

__all__ = ["ComonICA", "MultiViewICA", "Options", "TemporalICA", "load_model"]
