"""`evaluate`: a model's statistics, put together."""

from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from neuromvica.core.settings import Progress, RankError
from neuromvica.core.splits import FOLD_VARIANCE
from neuromvica.errors import InputError
from neuromvica.estimators import MultiViewICA
from neuromvica.estimators.arguments import check_count, explaining_memory
from neuromvica.estimators.refitting import Study
from neuromvica.progress import stages
from neuromvica.stats import pairs
from neuromvica.stats.agreement import isc_interval, shift_test
from neuromvica.stats.baselines import baselines
from neuromvica.stats.chance import explained_level, paired_isc_level
from neuromvica.stats.folds import out_of_fold
from neuromvica.stats.maps import MapTest, effects, sign_test
from neuromvica.stats.stability import stability, verdicts
from neuromvica.stats.subjects import subject_table, suspect_subjects

ALPHA = 0.05
LEAST_PERMUTATIONS, MOST_PERMUTATIONS = 20, 100_000
COLUMNS = [
    *("component", "isc_heldout", "isc_low", "isc_high", "z", "p_corrected", "significant"),
    *("variance_explained", "stability", "subspace_stability", "verdict"),
    *("isc_null", "variance_null", "stability_null"),
]
SUBJECT_COLUMNS = [
    *("subject", "samples", "isc_heldout", "z", "offset_samples", "offset_seconds"),
    "shares_nothing",
]


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """What `evaluate` found.

    Attributes
    ----------
    table, subjects
        DataFrames with one row for each component, in the model's order, and for each view.
    order
        The held-out curves from which ``n_components="auto"`` counts the shared dimensions.
    effect_maps, t_maps, p_maps, thresholded_maps
        (k, features) in the model's columns, NaN where there is no estimate, or None if the views
        share no space. For paired modalities they are the brain's. The last are the model's group
        maps where p is at most .05, and else zero.
    record
        JSON values that describe the tests.
    heldout_components
        (views, time, k) each view's components from refits that did not see that time, with unit
        variance, and NaN where there are none.
    lag_curves
        What `lag_curves` gives, if `analyze` had annotations.
    """

    table: pd.DataFrame
    subjects: pd.DataFrame
    order: pd.DataFrame
    record: dict[str, Any]
    effect_maps: np.ndarray | None = None
    t_maps: np.ndarray | None = None
    p_maps: np.ndarray | None = None
    thresholded_maps: np.ndarray | None = None
    heldout_components: np.ndarray | None = None
    lag_curves: pd.DataFrame | None = None

    @property
    def suspects(self) -> dict[str, str]:
        """The subjects to look into, each with the reason as the rest of a sentence."""
        return suspect_subjects(self.subjects, bool(self.table.significant.any()))

    def __repr__(self) -> str:
        shared, stable = self.table.significant.sum(), (self.table.verdict == "stable").sum()
        return f"Evaluation({len(self.table)} components, {shared} significant, {stable} stable)"

    def _repr_html_(self) -> str:
        table = self.table.to_html(index=False, float_format="{:.3f}".format, na_rep="", border=0)
        suspects = "; ".join(f"{name} {why}" for name, why in self.suspects.items())
        return f"<p><b>{escape(repr(self))}</b><br>{escape(suspects)}</p>{table}"


def evaluate(
    model: MultiViewICA,
    views: Any,
    *,
    runs: ArrayLike | None = None,
    permutations: int = 1000,
    splits: int | None = None,
    random_state: int | None = None,
) -> Evaluation:
    """Test a model's components, maps and views, by refitting it on parts of the data.

    Parameters
    ----------
    model
        A fitted model. It is not changed.
    views, runs
        Usually those that it was fitted on. Other data of its views may be given instead.
    permutations
        Draws for each null distribution. No p value is below 1 / (permutations + 1).
    splits
        Random halvings of the views for the stability: by default 4, or 1 for a nonlinear model.
        With 0 it is not measured.
    random_state
        The seed of the draws and the halvings. By default it is the model's.
    """
    if not isinstance(model, MultiViewICA):
        raise InputError(f"model is a {type(model).__name__}. Pass a fitted MultiViewICA.")
    check_is_fitted(model)
    permutations = check_count("permutations", permutations, LEAST_PERMUTATIONS, MOST_PERMUTATIONS)
    splits = (4 if model.mixing_ == "linear" else 1) if splits is None else splits
    seed = model.fit_summary_["seed"] if random_state is None else random_state
    record = {
        "alpha": ALPHA,
        "permutations": permutations,
        "splits": check_count("splits", splits, 0, 100),
        "seed": check_count("random_state", seed, 0, 2**32 - 1),
    }
    if not model.n_components_:
        tables = (pd.DataFrame(columns=names) for names in (COLUMNS, SUBJECT_COLUMNS))
        return Evaluation(next(tables), next(tables), _order(model), record)
    try:
        with stages(model.verbose) as progress, explaining_memory(), torch.no_grad():
            return _evaluate(model, Study.of(model, views, runs, progress), record, progress)
    except RankError as error:
        raise InputError(
            f"Part of the data varies in only {error.rank} dimensions, so {model.n_components_} "
            "components cannot be refitted there. Use fewer, or leave out views that are flat."
        ) from None


def _evaluate(
    model: MultiViewICA, study: Study, record: dict[str, Any], progress: Progress
) -> Evaluation:
    random, draws = torch.Generator().manual_seed(record["seed"]), record["permutations"]
    folds = out_of_fold(study.refitter, study.response, progress)
    if not folds.present.any():
        raise InputError(
            f"There are too few samples to refit {model.n_components_} components on part of the "
            "time. Use fewer components."
        )
    progress("Testing the components", 0)
    clock, joined, data = study.refitter.clock, study.inputs.timeline.joined, study.data
    summary = study.refitter.summary
    group = model.group_maps_ if study.inputs.share_a_space else None
    found = effects(data, folds, group is not None, progress)
    slopes, more = found.slopes, dict[str, np.ndarray]()
    if joined is None or clock.people is None:
        z, p, isc_level = shift_test(folds.matched, folds.present, clock, draws, random)
        record |= baselines(summary, data.present, folds)
        more |= {name: np.full(len(p), isc) for name, isc in record.get("baselines", {}).items()}
        subjects = subject_table(folds, p <= ALPHA, data.present, study.inputs)
    else:
        (z, p), people = pairs.run_shift_test(folds, clock), clock.people.groups
        isc_level = paired_isc_level(folds, z)
        subjects = pairs.person_table(folds, p <= ALPHA, joined, people)
        more["wrong_person_r"] = _array(pairs.wrong_person(folds, joined, people))
        more["global_signal_r"] = np.full(len(p), pairs.global_signal(data, folds.splits))
        record["held_out"] = ["subjects"] * bool(people.any())
        record["held_out"] += ["time"] * (joined.phases is not None or not people.any())
        if people.any():
            group, slopes = model.maps_[0], pairs.person_slopes(data, folds, people)
    maps: dict[str, Any] = {}
    if slopes is not None and group is not None:
        progress("Testing the maps", 0)
        test = sign_test(slopes, draws, random, p.device)
        maps = _maps(test, p, group)
        record |= {"map_freedom": test.freedom, "least_map_p": test.least_p}

    stable = stability(study.refitter, study.response, record["splits"], random, progress)
    columns = [
        np.arange(len(p)),
        *map(_array, (*isc_interval(folds.matched, folds.present), z, p, p <= ALPHA)),
        *map(_array, (found.explained, stable.component, stable.subspace)),
        verdicts(stable, p <= ALPHA),
        *map(_array, (isc_level, explained_level(summary, folds), stable.chance)),
    ]
    record |= {"folds": len(folds.splits), "fold_variance": FOLD_VARIANCE, "halves": stable.over}
    table = pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)) | more)
    heldout = _array(folds.matched.masked_fill(folds.present == 0, torch.nan))
    return Evaluation(table, subjects, _order(model), record, **maps, heldout_components=heldout)


def _maps(test: MapTest, component_p: Tensor, group: np.ndarray) -> dict[str, np.ndarray]:
    """The effect, t, p and thresholded maps."""
    # A map is tested only once its component is: with nothing shared, flips are not valid.
    effect, t, p = map(_array, (test.effect, test.t, test.p.maximum(component_p[:, None])))
    passed = (p <= ALPHA) & (effect * group > 0)
    thresholded = np.where(passed | np.isnan(group), group, np.float32(0))
    return {"effect_maps": effect, "t_maps": t, "p_maps": p, "thresholded_maps": thresholded}


def _array(values: Tensor) -> np.ndarray:
    return values.cpu().numpy()


def _order(model: MultiViewICA) -> pd.DataFrame:
    curves = model.fit_summary_["reduction"].get("held_out", {"correlation": [], "z": []})
    return pd.DataFrame({"dimension": np.arange(1, len(curves["z"]) + 1), **curves})
