"""Linear mixtures: accuracy, the number of components, and what is called out."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from neuromvica import MultiViewICA, TemporalICA, evaluate, load_bids
from neuromvica.errors import FitWarning, InputError
from neuromvica.metrics import amari_distance, mcc
from neuromvica.simulate import simulate_brain, simulate_series, simulate_views

DIVERSE = np.random.default_rng(0).uniform(0.1, 1, (5, 4))


def linear(n_views=5, n_sources=4, n_samples=2000, **changes):
    return simulate_views(n_views, n_sources, n_samples, mixing="linear", **changes)


@pytest.mark.parametrize(
    "changes",
    [
        {"noise": "gaussian", "noise_sd": 0.01},
        {"noise": "gaussian", "noise_sd": 1},
        {"noise": "gaussian", "noise_sd": [0, 0.5, 0.5, 1, 2]},
        {"sources": "gaussian", "noise": "gaussian", "noise_sd": DIVERSE},
        {"sources": "gaussian"},
        {"sources": "uniform", "noise": "gaussian"},
        {"sources": "lognormal", "noise": "lognormal"},
    ],
    ids=range(7),
)
def test_auto_stays_linear_and_finds_the_mixing(changes, device):
    truth = linear(**changes)
    model = MultiViewICA(device=device).fit(truth.views)
    assert (model.mixing_, model.n_components_) == ("linear", 4)
    unmixings = np.linalg.inv(np.array(model.maps_).mT)
    assert np.mean(list(map(amari_distance, unmixings, truth.matrices))) < 0.02
    assert model.diagnostics_.identified.all()


@pytest.mark.parametrize("noise", [0.01, 1.5])
@pytest.mark.parametrize("width", [12, 120, 700])
def test_auto_finds_the_number_of_sources_in_wide_views(wide, width, noise, device):
    sources, views = wide(n_samples=400, width=width, noise=noise if width > 12 else 0.1)
    model = MultiViewICA(mixing="linear", device=device).fit(views)
    assert model.n_components_ == 3
    assert mcc(sources, model.shared_response_) > 0.9


@pytest.mark.parametrize("width", [3, 80])
def test_slow_unrelated_views_have_no_components(width):
    views = np.random.default_rng(0).normal(size=(6, 600, width))
    for lag in range(1, 600):
        views[:, lag] += 0.8 * views[:, lag - 1]
    with pytest.warns(FitWarning, match="No shared component"):
        model = MultiViewICA().fit(views)
    assert model.shared_response_.shape == (600, 0) and model.transform(views).shape == (6, 600, 0)
    assert model.group_maps_.shape == (0, width) and model.diagnostics_.empty


def test_a_view_that_shares_nothing_does_not_spoil_the_response(wide):
    sources, views = wide(width=400)
    views[0] = wide(width=400, seed=1)[1][0]
    fits = [MultiViewICA(3, mixing="linear", pooling="none").fit(x) for x in (views, views[1:])]
    spoiled, clean = (mcc(sources, fit.shared_response_) for fit in fits)
    assert spoiled > clean - 0.01


def test_sparse_maps_identify_gaussian_time_courses():
    rng = np.random.default_rng(0)
    sources, maps = rng.normal(size=(200, 4)), rng.exponential(size=(4, 400)) ** 2
    views = (sources + 0.4 * rng.normal(size=(6, 200, 4))) @ maps + 6 * rng.normal(
        size=(6, 200, 400)
    )
    model = MultiViewICA(4, mixing="linear").fit(views)
    assert model.fit_summary_["linear"]["used_maps"] and mcc(sources, model.shared_response_) > 0.95


def test_overlapping_maps_do_not_overrule_independent_time_courses():
    rng = np.random.default_rng(0)
    sources, maps = rng.laplace(size=(600, 8)), np.abs(rng.normal(size=(9, 400)))
    own = sources + 0.5 * rng.normal(size=(6, 600, 8))
    views = own @ (maps[1:] + maps[0]) + 2 * rng.normal(size=(6, 600, 400))
    model = MultiViewICA(8, mixing="linear").fit(views)
    assert not model.fit_summary_["linear"]["used_maps"]
    assert mcc(sources, model.shared_response_) > 0.93


@pytest.mark.parametrize("n_views", [2, 8])
def test_gaussian_sources_with_equal_gaussian_noise_are_called_out(n_views):
    truth = linear(n_views, sources="gaussian", noise="gaussian")
    with pytest.warns(FitWarning, match="4 of 4 components are not identified"):
        model = MultiViewICA().fit(truth.views)
    assert not model.diagnostics_.identified.any() and model.diagnostics_.negentropy.max() < 0.01


def test_only_the_gaussian_pair_is_called_out():
    truth = linear(sources="gaussian", noise="gaussian")
    truth.corrupted[..., :2] = linear(noise="gaussian", seed=1).corrupted[..., :2]
    with pytest.warns(FitWarning, match="2 of 4 components are not identified"):
        table = MultiViewICA(mixing="linear").fit(truth.corrupted @ truth.matrices.mT).diagnostics_
    assert table.identified.tolist() == (table.negentropy > 0.02).tolist()


def test_a_gaussian_series_of_one_autocorrelation_is_called_out():
    series = simulate_series(3, 3000, innovations="gaussian", mixing="linear").views[0]
    with pytest.warns(FitWarning, match="3 of 3 components are not identified"):
        TemporalICA(mixing="linear").fit(series)


def test_duplicated_views_are_called_out(wide):
    remixed, views = linear(2, noise_sd=0).views, wide()[1]
    for data, pair in [(remixed, "view 0 and view 1"), (views[[0, 1, 2, 1]], "view 1 and view 3")]:
        with pytest.warns(FitWarning, match=f"duplicates.*{pair}"):
            assert not MultiViewICA(mixing="linear").fit(data).diagnostics_.identified.any()


def test_dependent_sources_are_called_out():
    truth = linear(3, 2, 4000, noise_sd=0.1)
    swelling = truth.corrupted * np.random.default_rng(0).lognormal(size=(4000, 1))
    with pytest.warns(FitWarning, match="not independent"):
        MultiViewICA(2, mixing="linear").fit(swelling @ truth.matrices.mT)


def test_components_are_ordered_by_their_shared_information():
    sds = np.tile([1.0, 0.25, 0.5], (2, 1))
    truth = linear(2, 3, 10_000, sources="gaussian", noise="gaussian", noise_sd=sds)
    table = MultiViewICA(mixing="linear").fit(truth.views).diagnostics_
    r = 1 / (1 + np.array([0.25, 0.5, 1.0]) ** 2)
    np.testing.assert_allclose(table.information, -np.log(1 - r * r) / 2, atol=0.04)
    assert table.dependence.max() < 0.08


@pytest.mark.filterwarnings("ignore::neuromvica.errors.FitWarning")
@pytest.mark.parametrize("n_views", [2, 3])
def test_few_wide_views_stay_aligned_with_each_other(wide, n_views):
    train, test = np.split(wide(n_views, 600, k=4)[1], [250], axis=1)
    for pooling in ("auto", "none"):
        assert MultiViewICA(4, mixing="linear", pooling=pooling).fit(train).score(test) > 0.8


@pytest.mark.parametrize(
    "rank", [30, 60]
)  # the axes are found by streaming, and by the Gram matrix
def test_long_and_wide_views_lose_little_on_their_leading_axes(wide, monkeypatch, rank):
    sources, views = wide(5, 600, 700, noise=6)

    def recovered():
        model = MultiViewICA(3, mixing="linear").fit(views[:4, :400])
        np.testing.assert_allclose(
            model.shared_response(views[:4, :400]), model.shared_response_, atol=1e-3
        )
        held_out = model.add_view(views[4, :400]).transform(views[:, 400:])
        return model, np.array([mcc(sources[400:], own) for own in held_out])

    exact = recovered()[1]
    monkeypatch.setattr("neuromvica.core.sketch._APART", (100, rank))
    model, reduced = recovered()
    assert model.fit_summary_["reduction"]["leading_axes"] == rank
    assert (reduced > exact - 0.02).all() and exact.min() > 0.7


@pytest.mark.parametrize("width", [280, 900])  # covariances and Gram matrices, each in blocks
def test_more_threads_give_the_same_fit_and_the_same_refits(wide, monkeypatch, width):
    monkeypatch.setattr("neuromvica.estimators.jobs._WORTH_A_THREAD", 0)
    views, before = wide(4, 300, width, k=2)[1], torch.get_num_threads()
    model, responses, tables = MultiViewICA(2, mixing="linear").fit(views), [], []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            responses.append(MultiViewICA(2, mixing="linear").fit(views).shared_response_)
            tables.append(evaluate(model, views, permutations=99, splits=1).table)
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    np.testing.assert_allclose(*responses, atol=0.02)
    pd.testing.assert_frame_equal(*tables, atol=0.01)


@pytest.mark.filterwarnings("ignore::neuromvica.errors.FitWarning")
def test_rounding_does_not_move_a_fit_of_faint_sources():
    brain = simulate_brain(subjects=5, volumes=150, sources=4, voxel_size=11, seed=5)
    views = np.array([brain.scan(subject, artefacts=False).bold for subject in range(5)])
    views -= views.mean(1, keepdims=True)
    fits = [MultiViewICA(4, mixing="linear").fit(x) for x in (views, views * np.float32(1.1))]
    np.testing.assert_allclose(*(fit.shared_response_ for fit in fits), atol=0.01)


def test_views_of_one_label_are_refused():
    views = load_bids(Path(__file__).parents[2] / "bids_examples/parcels")
    with pytest.raises(InputError, match="Several views are labelled sub-01"):
        MultiViewICA(2).fit(views[[0, 1, 0]])
