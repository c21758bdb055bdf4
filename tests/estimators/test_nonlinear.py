"""Small seeded versions of the benchmarks: every identifiable setting, on held-out samples."""

import numpy as np
import pytest

from neuromvica import MultiViewICA, Options, TemporalICA
from neuromvica.errors import FitWarning
from neuromvica.metrics import match_components, mcc
from neuromvica.simulate import simulate_series, simulate_views


def worst_view(model, test):
    return min(map(mcc, test.corrupted, model.transform(test.views)))


def test_defaults_keep_the_nonlinear_stage_and_recover_both_views(nonlinear):
    model, train, test = nonlinear
    assert (model.mixing_, model.n_components_) == ("nonlinear", 6)
    assert worst_view(model, test) > 0.97
    with pytest.warns(FitWarning, match="mixed nonlinearly"):
        assert worst_view(MultiViewICA(6, mixing="linear").fit(train.views), test) < 0.89
    assert model.fit_summary_["nonlinear"]["rounds"][-1]["loss"] == "contrastive"


def test_components_have_unit_variance_and_round_trip(nonlinear):
    model, train, test = nonlinear
    np.testing.assert_allclose(model.transform(train.views).std(1), 1, atol=1e-3)
    np.testing.assert_allclose(
        model.shared_response(train.views), model.shared_response_, atol=1e-3
    )
    decoded = model.inverse_transform(model.transform(test.views))
    np.testing.assert_allclose(decoded, test.views, atol=2e-3)


def test_maps_are_the_decoders_slope_on_average_or_at_a_value(nonlinear):
    model, train, _ = nonlinear
    own, nudge = model.transform(train.views[:, ::10]), 0.02 * np.eye(6)[2]

    def slope():
        up, down = (model.inverse_transform(own + sign * nudge)[1] for sign in (1, -1))
        return (up - down).mean(0) / 0.04

    np.testing.assert_allclose(model.maps_[1][2], slope(), atol=0.02)
    own[..., 2] = -2
    np.testing.assert_allclose(model.maps_at(2, -2)[1], slope(), atol=0.02)
    assert np.abs(model.maps_at(2, -2)[1] - model.maps_at(2, 2)[1]).max() > 0.2


@pytest.mark.parametrize(
    "changes",
    [
        {"sources": "gaussian", "activation": "saturating"},
        {"noise": "gaussian", "n_views": 4, "n_layers": 3},
        {"corruption": "signal-dependent"},
    ],
    ids=str,
)
def test_other_sources_noises_and_mixings(changes, device):
    train, test = simulate_views(n_sources=4, n_samples=8000, seed=1, **changes).split(6000)
    assert worst_view(MultiViewICA(device=device).fit(train.views), test) > 0.97


@pytest.mark.parametrize("mixing", ["linear", "multilayer"])
def test_views_that_are_dependent_but_uncorrelated(mixing):
    train, test = simulate_views(2, 3, 17_000, corruption="quartic", mixing=mixing).split(15_000)
    with pytest.warns(FitWarning, match="nearly uncorrelated"):
        model = MultiViewICA().fit(train.views)
    first, second = map(match_components, test.corrupted, model.transform(test.views))
    assert np.abs([first[1], second[1]]).min() > 0.95
    assert first[0].tolist() == second[0].tolist()


def test_many_views_give_the_sources_and_each_views_noise(device):
    train, test = simulate_views(16, 3, 6000, noise_sd=1).split(4000)
    model = MultiViewICA(device=device).fit(train.views)
    columns, r = match_components(test.sources, model.shared_response(test.views), "pearson")
    assert np.abs(r).mean() > mcc(test.sources, test.corrupted.mean(0), "pearson") - 0.02
    noise = model.residuals(test.views)[..., columns] * np.sign(r)
    assert np.std(noise - (test.corrupted - test.sources)) < 0.35  # of 1; the mean's own is 0.25
    np.testing.assert_allclose(model.diagnostics_.residual_correlation, -1 / 15, atol=0.01)
    assert model.diagnostics_.residual_dependence.max() < 0.02


def test_scalar_maps_undo_each_views_own_distortion():
    truth = simulate_views(4, 2, 6000, mixing="linear")
    bends = (lambda x: x**3, np.exp, np.tanh, lambda x: x)
    views = [bend(z) @ m for bend, z, m in zip(bends, truth.corrupted, truth.matrices, strict=True)]
    fits = [MultiViewICA(2, mixing=mixing).fit(views) for mixing in ("linear", "auto")]
    straight, bent = (mcc(truth.sources, fit.shared_response_, "pearson") for fit in fits)
    assert straight < 0.95 < bent


@pytest.mark.parametrize("width", [4, 15])
def test_a_noiseless_reference_gives_the_sources_whatever_the_other_views_width(width, device):
    train, test = simulate_views(2, 4, 8000, noise_sd=[0.5, 0]).split(6000)
    widen = np.random.default_rng(0).normal(size=(4, width)) / 4
    fitted, unseen = ([np.tanh(x.views[0] @ widen), x.views[1]] for x in (train, test))
    model = MultiViewICA(reference=1, device=device).fit(fitted)
    assert mcc(test.sources, model.shared_response(unseen)) > 0.95
    np.testing.assert_allclose(model.shared_response(unseen), model.transform(unseen)[1], atol=1e-3)
    np.testing.assert_allclose(
        model.inverse_transform(model.transform(unseen))[1], unseen[1], atol=2e-3
    )
    assert [maps.shape for maps in model.maps_] == [(4, width), (4, 4)]


def test_one_series_is_unmixed_by_its_own_past(device):
    train, test = simulate_series(4, 10_000).split(8000)
    gapped = train.views[0].copy()
    gapped[100:150] = np.nan
    model = TemporalICA(device=device).fit(gapped, runs=np.arange(8000) // 2000)
    components = model.transform(test.views[0])
    assert model.mixing_ == "nonlinear" and mcc(test.sources, components) > 0.95
    np.testing.assert_allclose(model.inverse_transform(components), test.views[0], atol=2e-3)
    assert np.isnan(model.transform(gapped)).all(1).sum() == 50


def test_private_sources_are_left_out():
    rng, shared = np.random.default_rng(0), simulate_views(2, 3, 6000)
    views = np.concatenate([shared.views, 2 * rng.laplace(size=(2, 6000, 2))], -1)
    views = views @ rng.normal(size=(2, 5, 5))
    model = MultiViewICA().fit(views)
    assert model.n_components_ == 3
    assert mcc(shared.corrupted[0], model.transform(views)[0]) > 0.97


@pytest.mark.filterwarnings("ignore:.*not identified")
@pytest.mark.parametrize("n_samples", [200, 600])
def test_with_few_samples_auto_is_no_worse_than_linear(n_samples):
    train, test = simulate_views(2, 4, n_samples + 2000, n_layers=1).split(n_samples)
    linear, auto = (MultiViewICA(4, mixing=m).fit(train.views) for m in ("linear", "auto"))
    assert worst_view(auto, test) >= worst_view(linear, test) - 0.01


@pytest.mark.filterwarnings("ignore::neuromvica.errors.FitWarning")
def test_scarce_samples_get_a_short_trial_and_full_training_only_if_it_gains(wide):
    def rounds(views, k):
        record = MultiViewICA(k, options=Options(max_steps=120)).fit(views).fit_summary_
        return [(done["loss"], done["steps"]) for done in record["nonlinear"]["rounds"]]

    assert rounds(wide(n_samples=150, k=8)[1], 8) == [("likelihood", 30), ("contrastive", 10)]
    bent = rounds(simulate_views(8, 10, 230).views, 10)
    assert bent[:3] == [("likelihood", 30), ("likelihood", 30), ("likelihood", 60)]


def test_training_that_was_forced_or_cut_short_is_called_out():
    with pytest.warns(FitWarning, match="was forced"):
        forced = MultiViewICA(2, mixing="nonlinear").fit(
            simulate_views(2, 2, 1500, mixing="linear").views
        )
    assert forced.mixing_ == "nonlinear"
    with pytest.warns(FitWarning, match="max_steps"):
        MultiViewICA(3, options=Options(max_steps=60)).fit(simulate_views(2, 3, 6000).views)
