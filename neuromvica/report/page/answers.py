"""The first screen: five questions, answered in plain words."""

import math
from typing import Literal, NamedTuple

from neuromvica.plotting.checks import baselines
from neuromvica.report.names import component_name
from neuromvica.report.page.result import Result
from neuromvica.report.page.wording import count, number, p_value, series
from neuromvica.stats.stability import STABLE


class Answer(NamedTuple):
    """A few words, the evidence for them, and whether they are good news."""

    verdict: str
    evidence: str
    tone: Literal["good", "caution", "bad", "plain"] = "plain"


def answers(result: Result) -> dict[str, Answer]:
    """The answers by their questions."""
    return {
        "Was a shared response found?": _found(result),
        "How many components are shared, and stable?": _counts(result),
        "Was the nonlinear stage kept?": _nonlinear(result),
        "How does it compare with baselines and a control?": _compared(result),
        "Is any subject suspect?": _subjects(result),
    }


def _found(result: Result) -> Answer:
    between = "the two modalities" if result.views.joined else "subjects"
    if not result.k:
        advice = "Check that the recordings are aligned in time, and have something in common."
        return Answer("No", f"Nothing agreed between {between} on held-out time. {advice}", "bad")
    if not result.tests:
        note = "A fit gives components even for noise, and --permutations 0 turned the tests off."
        return Answer("Not tested", note, "caution")
    best = next((row for row in result.rows if row["significant"]), None)
    if best is None:
        note = f"No component agrees between {between} beyond chance, so the maps may be noise."
        return Answer("No", note, "bad")
    isc, low, high, chance = (number(best[f"isc_{x}"]) for x in ("heldout", "low", "high", "null"))
    who = between if result.views.joined else "a subject and the mean of the others"
    p = p_value(best["p_corrected"])
    return Answer(
        "Yes",
        f"On held-out data, {component_name(best['component'])} correlates at {isc} between {who} "
        f"(95% interval {low} to {high}; corrected p {'= ' * p[0].isdigit()}{p}). The chance "
        f"level is {chance}.",
        "good",
    )


def _counts(result: Result) -> Answer:
    if not result.k:
        return Answer("None", "There are no components, so the tables are empty.")
    how = "chosen on held-out time" if result.model.n_components == "auto" else "asked for"
    fitted = f"Of {count(result.k, 'component')} {how}"
    more = " That is the most that auto looks for, so more may be shared." * (
        result.k == result.fit["reduction"].get("most_components")
    )
    if not result.tests:
        return Answer("Not tested", f"{fitted}, none was tested.{more}", "caution")
    metrics = result.table("metrics")
    shared, verdicts = metrics.significant.sum(), metrics.verdict.value_counts()
    stable, partly = verdicts.get("stable", 0), verdicts.get("subspace only", 0)
    if not shared:
        return Answer("None", f"{fitted}, none is significant.{more}", "bad")
    if result.tests["halves"] != "views":
        why = "paired data" if result.views.joined else "under 4 subjects"
        return Answer(
            f"{shared} shared, {verdicts.get('stable filters', 0)} with stable filters",
            f"{fitted}.{more} With {why}, only filters from two halves of the samples can be "
            "compared. That is a weak test of stability, as both meet the same data.",
            "caution",
        )
    note = f" Another {partly} can be interpreted only together, as a subspace." * bool(partly)
    return Answer(
        f"{shared} shared, {stable} stable",
        f"{fitted}.{more} A stable one repeats in separate fits on two halves of the subjects "
        f"(r of {STABLE} or more).{note}",
        "good" if stable else "caution",
    )


def _nonlinear(result: Result) -> Answer:
    if result.model.mixing == "linear":
        return Answer("Not tried", "A linear model was asked for.")
    if not result.k:
        return Answer("No", "There was nothing shared to unmix.")
    stage = result.fit["nonlinear"]
    scores = (
        f"On held-out time it shared {number(float(stage['nonlinear_nats']))} nats, and the linear "
        f"model {number(float(stage['linear_nats']))} (z = {number(float(stage['z']), 1)})."
    )
    if result.model.mixing_ == "linear":
        return Answer("No, the model is linear", f"{scores} That is no clear gain.")
    if not stage["wins"]:
        return Answer("Yes, but only as asked", f"{scores} That is no clear gain.", "caution")
    distorted = " The recordings' components are differently distorted." * stage["distorted"]
    return Answer("Yes", f"{scores}{distorted} Maps are the decoder's mean Jacobian.", "good")


def _compared(result: Result) -> Answer:
    (verdict, evidence, tone), (control, fails) = _baselines(result), _control(result)
    if fails:
        verdict, tone = f"{verdict}; the control fails", "bad"
    return Answer(verdict, f"{evidence} {control}", tone)


def _baselines(result: Result) -> Answer:
    if not result.tests:
        return Answer(
            "Not tested" if result.k else "Nothing to compare", "No baseline was computed."
        )
    first, simple = result.rows[0], baselines(result.table("metrics"))
    if not simple:
        return Answer("No baseline applies", "They need features that are pooled over subjects.")
    listed = [f"{name} {number(isc)}" for name, isc in simple.items()]
    if math.isfinite(wrong := first.get("wrong_person_r", math.nan)):
        listed.append(f"the wrong person's recording {number(wrong)}")
    note = f"{component_name(0)} reaches {number(first['isc_heldout'])}; {series(listed)}."
    if not any(row["significant"] for row in result.rows):
        return Answer("No component to compare", note)
    # A paired baseline has no time course, so it meets the component's own interval.
    limits = [first[end] - max(simple.values()) for end in ("isc_low", "isc_high")]
    low, high = result.tests.get("lead_over_baselines", limits)
    if low > 0:
        return Answer("Above the baselines", note, "good")
    if high < 0:
        return Answer("Below a baseline", note, "bad")
    return Answer("Not clearly above", f"{note} The gap to the best may be chance.", "caution")


def _control(result: Result) -> tuple[str, bool]:
    """A sentence on the negative control, and whether it shares something."""
    task, table = result.record["Settings"]["negative_control"], result.table("control")
    if task is None:
        return "No negative control was given.", False
    if not len(table):
        return f"The negative control, {task}, has no shared component.", False
    shared, highest = table.significant.sum(), number(table.isc_heldout.max())
    return (
        f"The negative control, {task}, reaches {highest}, with {shared} of {len(table)} "
        "components significant."
    ), bool(shared)


def _subjects(result: Result) -> Answer:
    n, left_out = len(result.views.subjects), result.views.provenance.get("exclusions", [])
    names = series(dict.fromkeys(entry["subject"] or "all subjects" for entry in left_out), 3)
    note = f" On loading, data of {names} were left out." * bool(left_out)
    if suspects := result.suspects:
        reasons = series((f"{name} {why}" for name, why in suspects.items()), 3)
        return Answer(
            f"{len(suspects)} of {n}",
            f"{reasons}. No subject was removed from the fit for this.{note}",
            "bad",
        )
    if not any(row["significant"] for row in result.rows):
        return Answer("Cannot tell", f"Subjects are judged by significant components.{note}")
    if n == 1:
        return Answer("Cannot tell", f"There is no other subject to compare with.{note}")
    table = result.table("subjects")
    lowest, isc = table.subject.iloc[table.isc_heldout.argmin()], table.isc_heldout
    spread = f"Held-out r runs from {number(isc.min())} ({lowest}) to {number(isc.max())}.{note}"
    if result.views.joined:
        return Answer("No", f"None falls far below the median. {spread}", "good")
    return Answer(
        "No", f"None is out of step, poorly covered or far below the others. {spread}", "good"
    )
