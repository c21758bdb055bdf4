"""Statistics of a fitted model, all from time or subjects that a refit has not seen."""

from neuromvica.stats.annotations import annotate, lag_curves
from neuromvica.stats.evaluation import Evaluation, evaluate
from neuromvica.stats.replication import compare

__all__ = ["Evaluation", "annotate", "compare", "evaluate", "lag_curves"]
