"""What the estimator takes, gives and refuses."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import skew
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from neuromvica import MultiViewICA, Options, TemporalICA, load_bids
from neuromvica.errors import DataWarning, InputError, InSampleWarning
from neuromvica.metrics import mcc
from neuromvica.simulate import simulate_views

EXAMPLES = Path(__file__).parents[2] / "bids_examples"
pytestmark = pytest.mark.filterwarnings("ignore:.*not identified")


def fit(views, k=3, **params):
    return MultiViewICA(k, mixing="linear", **params).fit(views)


def test_uncertain_maps_lean_on_the_group_and_keep_their_own_strength():
    rng = np.random.default_rng(0)
    sources, maps = rng.laplace(size=(100, 1)), rng.normal(size=(1, 200))
    gains = np.linspace(0.5, 1.5, 8)[:, None, None]
    views = sources / sources.std() @ (gains * maps) + 4 * rng.normal(size=(8, 100, 200))
    model = fit(views, 1)
    plain = np.linalg.pinv(model.shared_response_) @ views
    ours, theirs = (np.std(abs(np.array(x)) - abs(gains * maps)) for x in (model.maps_, plain))
    assert ours < 0.6 * theirs
    strengths = abs(np.array(model.maps_) @ maps.T) / (maps @ maps.T)
    np.testing.assert_allclose(strengths, gains, atol=0.15)


def test_maps_are_patterns_in_data_units(wide):
    views = wide()[1] * np.geomspace(1e-3, 1e3, 120) + 50
    before = views.copy()
    model = fit(views)
    np.testing.assert_array_equal(views, before)
    np.testing.assert_allclose(model.shared_response_.std(0), 1, atol=1e-3)
    np.testing.assert_allclose(model.transform(views).std(1), 1, atol=1e-3)
    np.testing.assert_allclose(model.shared_response(views), model.shared_response_, atol=1e-3)
    slopes = np.linalg.lstsq(model.shared_response_, views[1] - views[1].mean(0))[0]
    np.testing.assert_allclose((model.maps_[1] - slopes) / views[1].std(0), 0, atol=0.06)
    np.testing.assert_allclose(model.group_maps_, np.mean(model.maps_, 0), rtol=1e-3, atol=1e-7)
    decoded = model.inverse_transform([[0, 0, 0], [0, 2, 0]])[1]
    np.testing.assert_allclose(
        decoded, views[1].mean(0) + np.outer([0, 2], model.maps_[1][1]), rtol=1e-4
    )
    np.testing.assert_array_equal(model.maps_at(1, 2.0)[1], model.maps_[1][1])
    assert (skew(model.group_maps_, axis=1) > 0).all()


def test_the_same_seed_gives_the_same_model_in_any_container():
    views = simulate_views(2, 2, 1000).views
    model = MultiViewICA(options=Options(max_steps=2000))
    first, again = model.fit(views), clone(model).fit([pd.DataFrame(x) for x in views])
    assert first.mixing_ == "nonlinear"
    np.testing.assert_array_equal(first.shared_response_, again.shared_response_)
    other = clone(model).set_params(random_state=1).fit(views)
    assert not np.array_equal(first.shared_response_, other.shared_response_)


def test_transform_is_instantaneous_and_uses_the_training_means(wide):
    views = wide()[1]
    model = fit(views)
    np.testing.assert_allclose(
        model.transform(views[:, 7:8]), model.transform(views)[:, 7:8], atol=1e-5
    )


def test_views_may_differ_in_width(wide):
    sources, views = wide(width=700)
    model = fit([views[0], views[1, :, :40], views[2, :, 300:]])
    assert [maps.shape[1] for maps in model.maps_] == [700, 40, 400] and model.group_maps_ is None
    assert mcc(sources, model.shared_response_) > 0.9


@pytest.mark.parametrize("mixing", ["linear", "auto"])
@pytest.mark.parametrize("width", [3, 120, 700])
def test_missing_samples_and_absent_features(wide, width, mixing):
    sources, views = wide(n_samples=600, width=max(width, 120))
    if width == 3:
        truth = simulate_views(5, 3, 600, mixing="linear")
        sources, views = truth.sources, truth.views
    views = np.concatenate([views, np.full((5, 600, 2), [np.nan, 7])], -1)
    views[0, :400] = views[1, 200:] = views[:, 50] = views[1:, 590:] = np.nan
    model = MultiViewICA(3, mixing=mixing).fit(views)
    np.testing.assert_array_equal(np.isnan(model.transform(views)).any(2), np.isnan(views).all(2))
    assert np.flatnonzero(np.isnan(model.shared_response_).any(1)).tolist() == [50]
    assert np.isnan(model.maps_[2][:, -2]).all() and not model.maps_[2][:, -1].any()
    assert np.isfinite(model.maps_[0][:, :-2]).all() and mcc(sources, model.shared_response_) > 0.88


def test_features_that_go_missing_later_are_noticed(wide):
    views = wide()[1]
    model = fit(views)
    views[2, :, :30] = np.nan
    with pytest.warns(DataWarning, match="view 2 lacks 30"):
        model.transform(views)
    views[2, :, :110] = np.nan
    with pytest.raises(InputError, match="view 2 lacks 110"):
        model.transform(views)
    views[2] = np.nan
    assert np.isfinite(model.shared_response(views)).all()


def test_the_score_is_leave_one_out_isc_and_warns_on_training_samples(wide):
    views = wide(n_samples=400)[1]
    model = fit(views[:, :300])
    own = model.transform(views[:, 300:])
    own = (own - own.mean(1, keepdims=True)) / own.std(1, keepdims=True)
    isc = [np.corrcoef(y[:, c], (own.sum(0) - y)[:, c])[0, 1] for y in own for c in range(3)]
    assert model.score(views[:, 300:]) == pytest.approx(np.mean(isc), abs=1e-5)
    with pytest.warns(InSampleWarning):
        model.score(views[:, 250:])


def test_views_are_matched_by_label_and_space():
    views = load_bids(EXAMPLES / "volumes")
    model = fit(views)
    everyone = model.transform(views)
    np.testing.assert_array_equal(model.transform(views[[2, 0]]), everyone[[2, 0]])
    alone = load_bids(EXAMPLES / "volumes", participant_label=["02", "03"])
    np.testing.assert_allclose(model.transform(alone), everyone[1:3], atol=0.1)
    with pytest.raises(InputError, match="sub-99"):
        model.transform(replace(views[:1], labels=["sub-99"]))
    with pytest.raises(InputError, match="was fitted in"):
        model.transform(replace(load_bids(EXAMPLES / "parcels")[:2], cleaning=views.cleaning))
    with pytest.warns(DataWarning, match="cleaned differently"):
        model.transform(load_bids(EXAMPLES / "volumes", confounds="none"))


def with_value(views, value):
    views[1, 4, 5] = value
    return views


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: with_value(x, np.nan), "view 1 has nan at row 4, column 5"),
        (lambda x: with_value(x, -np.inf), "view 1 has -inf at row 4"),
        (lambda x: [x[0].T, x[1, :, :50].T], "transpose"),
        (lambda x: [x[0], x[1, :200, :50]], "same moments"),
        (lambda x: x[:1], "TemporalICA"),
        (lambda x: x[0], "list of"),
        (lambda x: {"a": x[0], "b": x[1]}, "dict"),
        (lambda x: [x[0], x[1, :, 0]], r"view 1 has shape \(300,\)"),
        (lambda x: x + 1j, "real numbers"),
        (lambda x: x[:, :15], "15 samples"),
        (lambda x: [x[0], 0 * x[1] + 0.1], "view 1 is constant"),
        (lambda x: [x[0], x[1] * np.nan], "view 1 is all NaN"),
        (lambda x: [x[0], x[1, :, :2]], "view 1 varies in only 2"),
        (lambda x: x[..., [0, 1] * 5], "varies in only 2"),
        (lambda x: np.broadcast_to(np.float32(1), (2, 21_000, 21_000)), "too large"),
    ],
)
def test_bad_views_are_refused_by_name(wide, spoil, message):
    with pytest.raises(InputError, match=message):
        fit(spoil(wide()[1]))


@pytest.mark.parametrize(
    "params",
    [{"n_components": x} for x in (0, 2.5, True, "all", None)]
    + [{"mixing": "cubic"}, {"pooling": None}, {"device": "tpu"}, {"options": {}}]
    + [{"reference": x} for x in (5, "sub-01", True)],
    ids=str,
)
def test_bad_parameters_are_refused_by_name(wide, params):
    with pytest.raises(InputError, match=next(iter(params))):
        MultiViewICA(**params).fit(wide()[1])


def test_other_mistakes_are_refused(wide):
    views = wide()[1]
    model = fit(views)
    mistakes = {
        "by position": lambda: model.transform(views[:3]),
        "fitted with 120": lambda: model.transform(views[..., :100]),
        r"\(time, 3\)": lambda: model.inverse_transform(np.zeros((5, 4))),
        "component is 3": lambda: model.maps_at(3, 0),
        "runs has shape": lambda: MultiViewICA().fit(views, runs=[0, 1]),
        "max_steps": lambda: Options(max_steps=0),
        "successive": lambda: TemporalICA(2).fit(views[0], runs=np.arange(300)),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(InputError, match=message):
            mistake()
    with pytest.raises(NotFittedError):
        MultiViewICA().transform(views)
