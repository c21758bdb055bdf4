"""Chance levels, simple baselines and lag curves."""

import numpy as np
import pandas as pd
import pytest
import torch

from neuromvica import MultiViewICA, evaluate
from neuromvica.core.splits import Clock
from neuromvica.core.summary import CommonBasis, Summary
from neuromvica.stats import annotate, lag_curves
from neuromvica.stats.baselines import baselines
from neuromvica.stats.chance import explained_level
from neuromvica.stats.folds import OutOfFold

pytestmark = pytest.mark.filterwarnings("ignore::neuromvica.errors.FitWarning")
NULLS = {
    "isc_heldout": "isc_null",
    "variance_explained": "variance_null",
    "stability": "stability_null",
}


def fitted(views, k=3):
    model = MultiViewICA(k, mixing="linear", verbose=False).fit(views)
    return model, evaluate(model, views, permutations=200, splits=1)


def mean_isc(series):
    others = series.sum(0) - series
    return np.mean([np.corrcoef(pair)[0, 1] for pair in zip(series, others, strict=True)])


@pytest.fixture(scope="module")
def shared(study):
    sources, _, views = study(strength=1.5)
    return sources, views, *fitted(views)


def test_noise_seldom_passes_its_chance_levels(study):
    table = pd.concat(fitted(study(6, 200, 0, 40, seed)[2], 10)[1].table for seed in range(5))
    for figure, null in NULLS.items():
        assert (table[figure] > table[null]).mean() <= 0.2
        assert table[null].median() < 3 * table[figure].abs().max()


def test_chance_explains_as_much_of_gram_matrices_as_of_their_data():
    random, present = torch.Generator().manual_seed(0), torch.ones(3, 90, 1)
    data, courses = (torch.randn(3, 90, width, generator=random) for width in (50, 2))
    splits = Clock(torch.zeros(90), present[0, :, 0] > 0, 0).folds()
    folds, widths = OutOfFold(courses, courses, present, splits), torch.full((3,), 50.0)
    plain, gram = (
        explained_level(Summary(values, values is not data, widths, None, None), folds)
        for values in (data, data @ data.mT)
    )
    # A product between blocks has deviation (2 / (pairs of samples * features)) ** 0.5.
    assert plain.tolist() == pytest.approx([1.645 * (2 / (5400 * 150)) ** 0.5] * 2, rel=0.5)
    torch.testing.assert_close(gram, plain, rtol=1e-3, atol=0)


def test_sources_pass_their_chance_levels(shared):
    table = shared[-1].table
    assert all((table[figure] > 2 * table[null]).all() for figure, null in NULLS.items())


def test_the_heldout_components_are_those_that_were_scored(shared):
    found = shared[-1]
    expected = [mean_isc(series) for series in np.moveaxis(found.heldout_components, 2, 0)]
    np.testing.assert_allclose(found.table.isc_heldout, expected, atol=1e-4)


def test_baselines_are_what_their_names_say(study):
    views = study(k=1, strength=1.5)[2]
    found = fitted(views, 1)[1]
    scores = (views - views.mean(1, keepdims=True)) / views.std(1, keepdims=True)
    first = np.linalg.svd(scores.mean(0), full_matrices=False)[2][0]
    expected = {
        "global_signal_isc": mean_isc(scores.mean(2)),
        "best_feature_isc": max(map(mean_isc, np.moveaxis(scores, 2, 0))),
        "group_pca_isc": mean_isc(scores @ first),
    }
    assert found.record["baselines"] == pytest.approx(expected, abs=0.06)
    assert found.table[[*expected]].iloc[0].to_dict() == found.record["baselines"]
    low, high = found.record["lead_over_baselines"]
    lead = np.arctanh([found.table.isc_heldout[0], max(found.record["baselines"].values())])
    assert low < high and (low + high) / 2 == pytest.approx(lead[0] - lead[1], abs=1e-4)


def test_baselines_on_blocks_of_noise_are_held_out(study):
    views = torch.from_numpy(study(6, 200, 0, 300)[2]).float()
    present, blocks = torch.ones(6, 200, 1), torch.arange(300)
    axes = torch.linalg.eigh(views.flatten(0, 1).T.cov())[1]
    basis = CommonBasis(blocks, torch.ones(300), axes)
    summary = Summary(views, False, torch.full((6,), 300.0), views @ axes, basis)
    splits = Clock(torch.zeros(200), present[0, :, 0] > 0, 3).folds()
    found = baselines(summary, present, OutOfFold(views, views, present, splits))["baselines"]
    seen = max(map(mean_isc, views.permute(2, 0, 1).numpy()))
    assert max(found["best_feature_isc"], found["group_pca_isc"]) < seen / 2
    assert found["global_signal_isc"] == pytest.approx(mean_isc(views.mean(2).numpy()), abs=0.05)


def test_lag_curves_cross_their_threshold_where_they_are_significant(shared):
    sources, _, model, _ = shared
    regressors = {"early": np.roll(sources[:, 0], -2), "other": sources[::-1, 1]}
    curves = lag_curves(model, regressors, lags=(-5, 9), permutations=100)
    assert len(curves) == 3 * 2 * 15 and 0 < curves.significant.mean() < 0.2
    assert (curves.significant == (curves.z.abs() > curves.z_threshold)).all()
    assert curves.loc[curves.z.abs().idxmax(), ["regressor", "lag"]].tolist() == ["early", 2]
    peaks = curves.groupby(["component", "regressor"]).z.agg(lambda z: z.abs().max())
    assert annotate(model, regressors, lags=(-5, 9), permutations=100).z.abs().tolist() == [*peaks]
