"""Charts of the whole result: sharing, model order, training, subjects and alignment."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from neuromvica.core.selection import Z_SHARED
from neuromvica.plotting.chart import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALE,
    PALETTE,
    RED,
    SKY,
    Axis,
    Chart,
    Mark,
    Scale,
    rgb,
    rule,
    strokes,
    uprights,
)
from neuromvica.plotting.series import Courses
from neuromvica.views import Views

BASELINES = {
    "global_signal_isc": "the global signal",
    "global_signal_r": "the global signal",
    "best_feature_isc": "the best single region",
    "group_pca_isc": "PCA of the group mean",
}
_PIXELS = 1500  # the most that an image needs along time
_ROWS_APART, _LAG_SECONDS = 40, 30


def baselines(table: pd.DataFrame) -> dict[str, float]:
    """The held-out figures of the simple baselines, the strongest first."""
    found = {name: float(table[key].iloc[0]) for key, name in BASELINES.items() if key in table}
    return dict(sorted(found.items(), key=lambda item: -item[1]))


def sharing(table: pd.DataFrame, control: pd.DataFrame | None = None) -> Chart:
    """Each component's held-out ISC, beside chance, the best baseline and any control task."""
    x, places = Axis.of_names("Component", range(len(table)), 20), np.arange(len(table))
    chance, stable = strokes(table.isc_null, table.isc_null), table.verdict == "stable"
    marks = [
        Mark("band", strokes(places - 0.5, places + 0.5), chance, "#e3e7eb", "Chance"),
        uprights(places, table.isc_low, table.isc_high, SKY),
    ]
    for name, isc in [*baselines(table).items()][:1]:
        marks.append(rule(x, isc, f"Best baseline: {name}", ORANGE))
    if control is not None and len(control):
        marks.append(Mark("dots", control.component, control.isc_heldout, INK, "Negative control"))
    for rows, colour, label in [
        (stable, GREEN, "Shared and stable"),
        (table.significant & ~stable, BLUE, "Shared"),
        (~table.significant, GREY, "Not significant"),
    ]:
        if rows.any():
            marks.append(Mark("dots", places[rows], table.isc_heldout[rows], colour, label))
    measure = "Held-out r" if "wrong_person_r" in table else "Held-out ISC"
    return Chart(x, Axis.over(measure, 0, *(mark.y for mark in marks)), marks)


def model_order(held_out: Mapping[str, Any], k: int) -> Chart:
    """The evidence for each dimension of the reduction, and how many were kept."""
    z = np.asarray(held_out["z"], float)
    x, places = Axis.of_names("Dimension", range(1, len(z) + 1), 14), np.arange(len(z))
    marks = [Mark("line", places, z, PALE), rule(x, Z_SHARED, f"Threshold, z = {Z_SHARED:g}")]
    for rows, colour, label in [(places < k, BLUE, "Kept"), (places >= k, GREY, "Not kept")]:
        marks += [Mark("dots", places[rows], z[rows], colour, label)] * bool(rows.any())
    return Chart(x, Axis.over("Held-out agreement (z)", z, 0, Z_SHARED), marks)


def training(stage: Mapping[str, Any]) -> Chart:
    """The nonlinear encoders' held-out information after each round, from the linear start."""
    rounds, start = pd.DataFrame(stage["rounds"]), stage["linear_nats"]
    steps, nats = rounds.steps.cumsum(), pd.to_numeric(rounds.nats, errors="coerce")
    x = Axis.over("Training steps", 0, steps, margin=0.03)
    marks = [rule(x, start, "Linear model"), Mark("line", [0, *steps], [start, *nats], PALE)]
    for loss, colour in (("likelihood", BLUE), ("contrastive", ORANGE)):
        rows = rounds.loss == loss
        marks.append(Mark("dots", steps[rows], nats[rows], colour, f"After a {loss} round"))
    return Chart(x, Axis.over("Held-out information (nats)", nats, start, 0), marks)


def _subject_axis(names: Any) -> Axis:
    labels = [str(name).removeprefix("sub-") for name in names]
    return Axis.of_names("Subject", labels, max(40 // (max(map(len, labels)) + 1), 2))


def subject_quality(subjects: pd.DataFrame, suspects: Iterable[str]) -> Chart:
    """Each subject's held-out agreement with the others, with the suspect ones apart."""
    x, places, isc = _subject_axis(subjects.subject), np.arange(len(subjects)), subjects.isc_heldout
    odd = subjects.subject.isin([*suspects])
    marks = [
        uprights(places, 0, isc, SKY),
        rule(x, isc.median(), "Median"),
        Mark("dots", places[~odd], isc[~odd], BLUE),
        *[Mark("dots", places[odd], isc[odd].fillna(0), RED, "Suspect")] * bool(odd.any()),
    ]
    return Chart(x, Axis.over("Held-out correlation", 0, isc), marks)


def subject_coverage(shares: Mapping[str, float]) -> Chart:
    """The share of the features that each subject has."""
    places, percent = np.arange(len(shares)), 100 * np.array([*shares.values()])
    marks = [uprights(places, 0, percent, SKY), Mark("dots", places, percent, BLUE)]
    return Chart(_subject_axis(shares), Axis("Usable features (%)", 0, 105), marks)


def segments(views: Views) -> Chart:
    """Where each segment lies in each subject's own runs, laid end to end."""
    named = views.provenance["segments"]
    shown = [(part, x) for part, own in enumerate(named.values()) for x in own]
    shown = [(part, x) for part, x in shown if x["subject"] in views.labels]
    starts, totals = {}, dict.fromkeys(views.labels, 0.0)
    for subject, file, length in sorted(
        {(x["subject"], x["file"], x["run_length"]) for _, x in shown}
    ):
        starts[subject, file] = totals[subject]
        totals[subject] += length
    seconds = np.linspace(0, max(totals.values()), _PIXELS, endpoint=False)
    codes = (seconds < np.array([*totals.values()])[:, None]).astype(int)
    for part, x in shown:
        own = seconds - starts[x["subject"], x["file"]] - x["onset"]
        used = (own >= x["start"]) & (own < x["stop"])
        codes[views.labels.index(x["subject"]), used] = 2 + part % len(PALETTE)
    gaps = uprights(np.arange(len(codes) - 1) + 0.5, 0, seconds[-1], "#ffffff")
    keys = [*zip(named, PALETTE, strict=False), *[("Not used", PALE)] * bool((codes == 1).any())]
    return Chart(
        Axis("Time in the subject's own runs (s)", 0, max(totals.values())),
        Axis.of_names("", views.labels, 8).reversed(),
        [
            *(Mark("band", [], [], colour, name) for name, colour in keys),
            *[replace(gaps, x=gaps.y, y=gaps.x)] * (len(codes) <= _ROWS_APART),
        ],
        rgb(["#ffffff", PALE, *PALETTE])[codes],
    )


def alignment(courses: Courses, component: int) -> Chart:
    """Every subject's held-out component as a row. For modalities, their cross-correlation."""
    own, views = courses.values[..., component], courses.views
    if views and views.joined:
        return _cross_correlation(np.nan_to_num(own), views.joined.subjects, courses.step)
    scale, rows = Scale.around_zero(3, "s.d."), views.labels if views else range(len(own))
    image = scale.paint(own[:, :: -(-own.shape[1] // _PIXELS)], PALE)
    y = Axis.of_names("", rows, 12).reversed()
    marks = [uprights(courses.boundaries(), y.low, y.high, INK)]
    return Chart(courses.axis(own.shape[1]), y, marks, image, scale)


def _cross_correlation(both: np.ndarray, subjects: np.ndarray, step: float) -> Chart:
    lags, curves = np.arange(-(reach := int(_LAG_SECONDS / step)), reach + 1), []
    for subject in dict.fromkeys(subjects.tolist()):
        brain, other = both[:, subjects == subject]
        size = np.linalg.norm(brain) * np.linalg.norm(other) or np.nan
        curves.append(np.correlate(np.pad(brain, reach), other) / size)
    apart = np.pad(curves, [(0, 0), (0, 1)], constant_values=np.nan).ravel()
    x = Axis.over("Further delay of the brain (s)", lags * step, margin=0)
    each = Mark("line", np.tile([*lags * step, np.nan], len(curves)), apart, SKY, "Each subject")
    mean = replace(each, x=lags * step, y=np.nanmean(curves, 0), colour=BLUE, label="Mean")
    return Chart(x, Axis.over("Held-out correlation", curves), [rule(x, 0), each, mean])
