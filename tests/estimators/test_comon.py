"""Comon's ICA."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.utils.estimator_checks import parametrize_with_checks

from neuromvica import ComonICA
from neuromvica.core.comon import jacobi_rotation
from neuromvica.errors import FitWarning, InputError
from neuromvica.metrics import amari_distance
from neuromvica.simulate import simulate_views


@pytest.mark.filterwarnings("ignore::neuromvica.errors.FitWarning")  # the checks use pure noise
@parametrize_with_checks([ComonICA()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("k", [2, 7])
@pytest.mark.parametrize("sources", ["laplace", "uniform", "lognormal"])
def test_heavy_light_and_skewed_sources_are_separated(sources, k, device):
    truth = simulate_views(1, k, 20_000, sources=sources, noise_sd=0, mixing="linear")
    units = np.geomspace(1e-9, 1e9, k)
    data = truth.views[0] * units + units
    model = ComonICA(device=device).fit(data)
    assert amari_distance(model.components_ * units, truth.matrices[0]) < 0.01
    components = model.transform(data)
    np.testing.assert_allclose(np.cov(components.T, bias=True), np.eye(k), atol=1e-8)
    np.testing.assert_allclose(model.inverse_transform(components) / units, data / units, atol=1e-8)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.floats(0.2, 5), st.floats(0.2, 5))
def test_a_pairs_rotation_is_the_best_of_all_angles(seed, first, second):
    rng = np.random.default_rng(seed)
    mixed = rng.gamma([first, second], size=(300, 2)) @ rng.normal(size=(2, 2))
    white = np.linalg.svd(mixed - mixed.mean(0), full_matrices=False)[0] * 300**0.5

    def contrast(rotation):
        y = white @ rotation
        return ((y**3).mean(0) ** 2 / 12 + ((y**4).mean(0) - 3) ** 2 / 48).sum()

    angles = np.linspace(0, np.pi / 2, 200)
    best = max(contrast([[np.cos(a), -np.sin(a)], [np.sin(a), np.cos(a)]]) for a in angles)
    assert contrast(jacobi_rotation(torch.tensor(white)[None], 1, 0)[0].numpy()) > best * (1 - 1e-5)


def test_redundant_features_are_dropped_and_limits_are_named():
    data = np.random.default_rng(0).laplace(size=(500, 3))[:, [0, 1, 2, 0]]
    assert ComonICA().fit_transform(data).shape == (500, 3)
    with pytest.raises(InputError, match="only 3 dimensions"):
        ComonICA(4).fit(data)
    with pytest.warns(FitWarning, match="max_iter"):
        ComonICA(max_iter=1).fit(data)
