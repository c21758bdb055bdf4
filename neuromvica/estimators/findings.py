"""The warnings that a fit's outcome calls for, from its record."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from neuromvica.estimators.inputs import Inputs


def fit_warnings(record: Mapping[str, Any], inputs: Inputs) -> Iterator[str]:
    """What the user must know before trusting a multi-view fit."""
    table, cautions = record["diagnostics"], record["cautions"]
    if not table:
        yield (
            "No shared component was found on held-out time. Check that the views had the same "
            "stimulus and are aligned in time."
        )
        return
    if cautions["duplicates"]:
        pairs = "; ".join(
            " and ".join(map(inputs.name, pair)) for pair in cautions["duplicates"][:5]
        )
        yield (
            f"Some views are duplicates, or exact functions of each other: {pairs}. They are not "
            "distinct views, so no component is identified as shared. Keep one view of each pair."
        )
        return
    yield from _unidentified(table["identified"], "with equal Gaussian noise")
    if cautions["dependent"]:
        yield (
            f"Components {_listed(cautions['dependent'])} are not independent of the others. The "
            "sources may be dependent, fewer than the components, or mixed nonlinearly."
        )
    if cautions["uncorrelated"]:
        yield (
            f"In components {_listed(cautions['uncorrelated'])} the views are dependent but nearly "
            "uncorrelated, so their average, the shared response, says little. Use each view's own."
        )
    yield from _training(record)


def temporal_warnings(record: Mapping[str, Any]) -> Iterator[str]:
    """What the user must know before trusting a fit of one series."""
    yield from _unidentified(record["identified"], "of equal autocorrelation")
    yield from _training(record)


def _unidentified(identified: Sequence[bool], alike: str) -> Iterator[str]:
    if lost := [index for index, known in enumerate(identified) if not known]:
        yield (
            f"{len(lost)} of {len(identified)} components are not identified ({_listed(lost)}). "
            f"These data cannot tell them from Gaussian sources {alike}, so a rotation among them "
            "may fit as well. Interpret them together, or check their stability."
        )


def _training(record: Mapping[str, Any]) -> Iterator[str]:
    """What went wrong in the stages whose result was kept."""
    if "linear" in record:
        if not record["linear"]["converged"]:
            yield "The linear unmixing did not converge. Fewer components are easier to tell apart."
    elif not record["nonlinear"]["wins"]:
        yield (
            "Nonlinear mixing was forced, but did not clearly beat linear mixing on held-out time. "
            "Unless you know better, leave the choice to auto."
        )
    elif not record["nonlinear"]["converged"]:
        yield "The nonlinear encoders were still improving at the end. Raise Options.max_steps."


def _listed(numbers: Sequence[int]) -> str:
    """Numbers in order, with runs as ranges: "0, 2-5"."""
    firsts, lasts = ([n for n in numbers if n + step not in numbers] for step in (-1, 1))
    return ", ".join(f"{a}-{b}" if a < b else str(a) for a, b in zip(firsts, lasts, strict=True))
