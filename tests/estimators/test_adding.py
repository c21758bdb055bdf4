"""A view that is added later does as well as one that was there, and changes nothing."""

from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from neuromvica import MultiViewICA, evaluate, load_bids, load_model
from neuromvica.errors import DataWarning, InputError
from neuromvica.metrics import mcc
from neuromvica.simulate import simulate_views

EXAMPLES = Path(__file__).parents[2] / "bids_examples"
pytestmark = pytest.mark.filterwarnings("ignore::neuromvica.errors.FitWarning")


def fit(views, k=3, **more):
    return MultiViewICA(k, mixing="linear", **more).fit(views)


def last_isc(model, views):
    *others, own = model.transform(views)
    return np.mean([np.corrcoef(a, b)[0, 1] for a, b in zip(own.T, sum(others).T, strict=True)])


@pytest.mark.parametrize(("width", "pooling"), [(120, "auto"), (700, "auto"), (120, "none")])
def test_it_scores_as_a_jointly_fitted_view_and_changes_nothing(wide, tmp_path, width, pooling):
    train, test = np.split(wide(6, 900, width, noise=4)[1], [300], axis=1)
    joint, before = fit(train, pooling=pooling), fit(train[:5], pooling=pooling)
    copy(before).add_view(train[5], label="late").save(tmp_path / "model")
    model = load_model(tmp_path / "model")
    assert abs(last_isc(model, test) - last_isc(joint, test)) < 0.03
    assert mcc(joint.maps_[5].T, model.maps_[5].T, "pearson") > 0.95
    np.testing.assert_allclose(model.transform(train)[5].std(0), 1, atol=1e-3)
    assert model.labels_[4:] == ["view 4", "late"] and len(before.maps_) == 5
    for get in (lambda m: m.transform(test[:5]), lambda m: m.shared_response(test[:5])):
        np.testing.assert_allclose(get(model), get(before), atol=1e-5)
    np.testing.assert_array_equal(model.group_maps_, before.group_maps_)
    np.testing.assert_array_equal(model.shared_response_, before.shared_response_)


def test_other_clocks_other_widths_and_gaps(wide):
    train, later, test = np.split(wide(6, 900)[1], 3, axis=1)
    model = fit(train[:5])
    gapped = later[5, :, :90].copy()
    gapped[100:140] = np.nan
    narrow = copy(model).add_view(gapped, shared=model.shared_response(later[:5]))
    assert last_isc(narrow, [*test[:5], test[5, :, :90]]) > 0.85
    assert last_isc(copy(model).add_view(later[5], shared="common"), test) > 0.85
    assert evaluate(narrow, [*later[:5], gapped], splits=0).table.significant.all()
    with pytest.raises(InputError, match="no common filter"):
        model.add_view(gapped, shared="common")


def test_a_nonlinear_model_trains_an_encoder_for_it():
    train, test = simulate_views(3, 3, 5000).split(4000)
    model = MultiViewICA().fit(train.views[:2]).add_view(train.views[2])
    own = model.transform(test.views)
    assert mcc(test.corrupted[2], own[2]) > 0.97 and last_isc(model, test.views) > 0.75
    np.testing.assert_allclose(model.inverse_transform(own)[2], test.views[2], atol=0.01)


def test_a_wide_nonlinear_model_reduces_it_first_and_tests_it_out_of_fold(wide):
    train, test = np.split(wide(6, 900, noise=4)[1], [300], axis=1)
    joint, model = (MultiViewICA(3, mixing="nonlinear").fit(x) for x in (train, train[:5]))
    assert last_isc(copy(model).add_view(train[5]), test) > last_isc(joint, test) - 0.03
    with pytest.warns(DataWarning, match="does not follow"):
        model.add_view(wide(seed=1)[1][0])


@pytest.mark.filterwarnings("ignore:.*does not follow")
def test_views_are_matched_by_run_and_by_voxel():
    views = load_bids(EXAMPLES / "volumes")
    second = {"run": 2}
    alone = load_bids(
        EXAMPLES / "volumes", participant_label="08", bids_filters=second, min_subjects=1
    )
    model = fit(views[:7], 2)
    padded = np.where((views.runs == "run-2")[:, None], views[7], np.nan)
    expected = copy(model).add_view(padded, "sub-08").transform(views)
    assert alone[0].shape[1] < views[7].shape[1]
    assert mcc(copy(model).add_view(alone).transform(views)[7], expected[7]) > 0.99
    with pytest.raises(InputError, match="0 samples at which the shared response is known"):
        model.add_view(replace(alone, entities={"task": "other"}))
    with pytest.raises(InputError, match="label is 'sub-01'"):
        model.add_view(views[[0]])


def test_a_view_that_is_out_of_step_or_unrelated_is_called_out(wide):
    views = wide(6)[1]
    model = fit(views[:5])
    with pytest.raises(InputError, match="5 samples late"):
        model.add_view(np.roll(views[5], 5, axis=0))
    with pytest.raises(InputError, match="on the training clock"):
        model.add_view(views[5, 1:])
    assert len(model.maps_) == 5
    with pytest.warns(DataWarning, match="does not follow"):
        model.add_view(wide(seed=1)[1][0])
