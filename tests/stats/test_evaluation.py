"""`evaluate` finds what was planted, and nothing else."""

import numpy as np
import pandas as pd
import pytest

from neuromvica import MultiViewICA, evaluate
from neuromvica.errors import InputError
from neuromvica.metrics import match_components
from neuromvica.simulate import simulate_views
from neuromvica.stats import compare

pytestmark = pytest.mark.filterwarnings("ignore::neuromvica.errors.FitWarning")


def fit(views, k=3, **more):
    return MultiViewICA(k, mixing="linear", **more).fit(views)


@pytest.fixture(scope="module")
def found(study):
    sources, maps, views = study()
    model = fit(views, 5)
    columns = match_components(sources, model.shared_response_)[0]
    return model, views, evaluate(model, views), columns, maps


def test_planted_components_are_significant_and_stable_and_the_rest_are_not(found):
    *_, evaluation, columns, _ = found
    table = evaluation.table
    assert table.component.tolist() == [0, 1, 2, 3, 4] and sorted(columns) == [0, 1, 2]
    assert table.verdict.tolist() == ["stable"] * 3 + ["not significant"] * 2
    assert (table.p_corrected[:3] == 1 / 1001).all()
    assert (table.isc_low < table.isc_heldout).all() and (table.isc_heldout < table.isc_high).all()
    assert (table.isc_low[:3] > 0.6).all() and (table.isc_low[3:] < 0.05).all()
    # A source has a unit variance in 8 of 60 features, whose whole variance is about 3.3.
    np.testing.assert_allclose(table.variance_explained, [0.04] * 3 + [0] * 2, atol=0.012)


def test_the_isc_is_what_new_data_give(study):
    views = study(length=2400)[2]
    model = fit(views[:, :400])
    table = evaluate(model, views[:, :400], splits=0).table
    assert table.isc_low.mean() < model.score(views[:, 410:]) < table.isc_high.mean()
    assert (table.verdict == "stability unknown").all()


def test_thresholded_maps_hold_the_planted_features(found):
    model, _, evaluation, columns, maps = found
    kept = evaluation.thresholded_maps != 0
    assert kept[columns][maps > 0].mean() > 0.9 and kept[columns][maps == 0].mean() < 0.03
    assert not kept[3:].any() and (evaluation.p_maps[3:] > 0.05).all()
    np.testing.assert_array_equal(evaluation.thresholded_maps[kept], model.group_maps_[kept])
    np.testing.assert_allclose(evaluation.effect_maps[columns], maps, atol=0.3)
    assert (evaluation.t_maps[kept] > 3).all()


def test_the_same_seed_gives_the_same_table_and_the_model_is_unchanged(found):
    model, views, evaluation, *_ = found
    before = model.transform(views)
    pd.testing.assert_frame_equal(evaluate(model, views).table, evaluation.table)
    np.testing.assert_array_equal(model.transform(views), before)
    assert (evaluation.order.z > 4).tolist() == [True] * 3 + [False] * 2


def test_views_that_share_nothing_are_rarely_significant(study):
    tables = []
    for seed in range(12):
        views = study(6, 240, width=30, seed=seed, strength=0)[2]
        tables.append(evaluate(fit(views), views, permutations=200, splits=0).table)
    assert sum(table.significant.any() for table in tables) <= 1
    assert abs(pd.concat(tables).isc_heldout.mean()) < 0.03


def test_a_subject_at_rest_is_flagged_and_a_late_one_is_timed(study):
    views = study()[2]
    views[2], views[7] = study(seed=1)[2][0], np.roll(views[7], 2, axis=0)
    subjects = evaluate(fit(views), views, splits=0).subjects
    assert subjects.subject[subjects.shares_nothing].tolist() == ["view 2"]
    expected = np.select([subjects.index == 2, subjects.index == 7], [np.nan, 2])
    np.testing.assert_allclose(subjects.offset_samples, expected, atol=0.3)


def test_gaussian_sources_with_dense_maps_are_stable_only_as_a_subspace():
    rng = np.random.default_rng(0)
    own = rng.normal(size=(300, 8)) + rng.normal(size=(12, 300, 8))
    views = own @ np.linalg.qr(rng.normal(size=(80, 8)))[0].T + 0.2 * rng.normal(size=(12, 300, 80))
    table = evaluate(fit(views, 8), views).table
    assert (table.subspace_stability > 0.75).all() and (table.verdict == "subspace only").sum() >= 5


@pytest.mark.parametrize("pooling", ["auto", "none"])
def test_subjects_who_lack_runs_still_count(study, pooling):
    views, runs = study()[2], np.repeat([1, 2, 3], 120)
    views[0, runs > 1] = views[1, runs == 2] = views[2, ::7] = views[3, :, 0] = np.nan
    model = MultiViewICA(3, pooling=pooling).fit(views, runs)
    evaluation = evaluate(model, views, splits=2)
    assert (evaluation.table.subspace_stability > 0.75).all() and np.isfinite(
        evaluation.t_maps
    ).all()
    assert evaluation.subjects.samples[:3].tolist() == [120, 240, 308]
    assert (evaluation.subjects.isc_heldout > 0.4).all()
    assert not evaluation.subjects.shares_nothing.any()


@pytest.mark.parametrize("reference", [None, 1])
def test_two_nonlinear_views_are_refitted_nonlinearly_on_halves_of_time(reference):
    views = simulate_views(2, 2, 2400, noise_sd=[0.5, 0.5 * (reference is None)]).views
    model = MultiViewICA(reference=reference).fit(views)
    evaluation = evaluate(model, views)
    assert model.mixing_ == "nonlinear" and evaluation.record["halves"] == "samples"
    assert (evaluation.table.isc_heldout > 0.7).all() and (evaluation.table.stability > 0.9).all()


def test_views_of_other_widths_have_no_maps_and_are_compared_by_subject(study):
    first, second = ([x[:, : 60 - i] for i, x in enumerate(study(seed=s)[2])] for s in (0, 1))
    model = fit(first)
    evaluation = evaluate(model, first, splits=0)
    assert evaluation.p_maps is None and evaluation.table.significant.all()
    assert (compare(model, fit(second)).map_r > 0.7).all()
    with pytest.raises(InputError, match="no space in common"):
        compare(model, fit([x[:, :30] for x in second]))


def test_compare_pairs_the_components_of_one_network(study, found):
    model, *_, columns, _ = found
    sources, _, views = study(seed=5)
    other = fit(views)
    table = compare(model, other)
    theirs = match_components(sources, other.shared_response_)[0]
    assert table.match[columns].tolist() == theirs.tolist() and (table.map_r[columns] > 0.9).all()
    assert table.match[3:].tolist() == [-1, -1]


@pytest.mark.parametrize("seed", range(3))
def test_the_shortest_series_can_be_evaluated(study, seed):
    views = study(length=36, seed=seed)[2]
    assert evaluate(fit(views, 5), views, splits=1).table.isc_high.notna().all()


def test_no_component_gives_empty_tables_and_the_curves(study):
    views = study(strength=0)[2]
    evaluation = evaluate(fit(views, "auto"), views)
    assert evaluation.table.empty and "p_corrected" in evaluation.table and len(evaluation.order)


@pytest.mark.parametrize("wrong", [{"permutations": 0}, {"splits": -1}, {"runs": [1, 2]}])
def test_wrong_arguments_are_named(found, wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        evaluate(found[0], found[1], **wrong)
