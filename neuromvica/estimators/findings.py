"""The table of diagnostics, and the warnings that a fit's outcome calls for."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from neuromvica.core.fit import Fit
from neuromvica.estimators.inputs import Inputs

_UNCORRELATED = 0.3  # a loading below which an average of views is mostly their noise


def fit_warnings(fit: Fit, inputs: Inputs) -> Iterator[str]:
    """What the user must know before trusting a multi-view fit."""
    k = fit.model.k
    if k == 0:
        yield (
            "No shared component was found on held-out time. Check that the views had the same "
            "stimulus and are aligned in time."
        )
        return
    if fit.copies:
        pairs = "; ".join(f"{inputs.name(a)} and {inputs.name(b)}" for a, b in fit.copies[:5])
        yield (
            f"Some views are duplicates, or exact functions of each other: {pairs}. They are not "
            "distinct views, so no component is identified as shared. Keep one view of each pair."
        )
    elif len(lost := np.flatnonzero(~fit.diagnostics["identified"].numpy())):
        yield (
            f"{len(lost)} of {k} components are not identified ({', '.join(map(str, lost))}): in "
            "these data they cannot be told from Gaussian sources with equal Gaussian noise, so "
            "a rotation among them would fit as well. Interpret them together, not one by one."
        )
    weak = (fit.model.fusion.loadings.amax((0, 1)) < _UNCORRELATED) & (
        fit.diagnostics["information"] > 0.2
    )
    if weak.any():
        yield (
            f"In {int(weak.sum())} components the views are dependent but nearly uncorrelated, so "
            "their average, the shared response, says little. Use each view's own, from transform."
        )
    yield from training_warnings(fit.record)


def training_warnings(record: Mapping[str, Any]) -> Iterator[str]:
    """What went wrong in the stages whose result was kept."""
    if "linear" in record:
        if not record["linear"]["converged"]:
            yield "The linear unmixing did not converge. Fewer components are easier to tell apart."
    elif not record["nonlinear"]["wins"]:
        yield (
            "mixing='nonlinear' was forced, but did not clearly beat the linear model on held-out "
            "time. Use mixing='auto'."
        )
    elif not record["nonlinear"]["converged"]:
        yield "The nonlinear encoders were still improving at the last step. Raise max_steps in Options."


def temporal_warnings(record: Mapping[str, Any]) -> Iterator[str]:
    """What the user must know before trusting a fit of one series."""
    if lost := [i for i, identified in enumerate(record["identified"]) if not identified]:
        yield (
            f"{len(lost)} components are not identified ({', '.join(map(str, lost))}): they cannot "
            "be told from Gaussian sources of equal autocorrelation, so a rotation among them would "
            "fit as well. Interpret them together, not one by one."
        )
    yield from training_warnings(record)
