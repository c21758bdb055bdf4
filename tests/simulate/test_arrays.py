"""Simulated arrays follow the model that they claim to."""

import numpy as np
import pytest
from scipy.integrate import quad

from neuromvica.errors import InputError
from neuromvica.simulate import simulate_series, simulate_views
from neuromvica.simulate.arrays import ACTIVATIONS, DISTRIBUTIONS


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_sources_and_noise_have_the_stated_scale(name):
    truth = simulate_views(
        2, 2, 200_000, sources=name, noise=name, noise_sd=[0, 2], mixing="linear"
    )
    noise = truth.corrupted - truth.sources
    np.testing.assert_allclose(noise.std((1, 2)), [0, 2], rtol=0.05)
    assert truth.sources.std() == pytest.approx(1, rel=0.05) and abs(truth.sources.mean()) < 0.01
    np.testing.assert_allclose(truth.views, truth.corrupted @ truth.matrices.mT)


@pytest.mark.parametrize("mixing", ["post-nonlinear", "multilayer"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_mixings_are_invertible_and_not_linear(activation, mixing):
    assert (np.diff(ACTIVATIONS[activation](np.linspace(-20, 20, 999))) > 0).all()
    truth = simulate_views(1, 3, 3000, mixing=mixing, activation=activation)
    design, view = np.c_[truth.corrupted[0], np.ones(3000)], truth.views[0]
    assert np.linalg.lstsq(design, view)[1].sum() > 0.03 * 3000 * view.var(0).sum()


def test_quartic_views_have_their_density_and_no_correlation():
    truth = simulate_views(2, 1, 100_000, corruption="quartic")
    mass, power = (quad(lambda u, p: u**p * np.exp(-(u**2) - u**4), -3, 3, p)[0] for p in (0, 2))
    assert np.mean((truth.corrupted * truth.sources) ** 2) == pytest.approx(power / mass, rel=0.02)
    views = truth.corrupted[..., 0]
    assert abs(np.corrcoef(views)[0, 1]) < 0.02 and np.corrcoef(np.abs(views))[0, 1] > 0.2


def test_signal_dependent_noise_grows_and_series_remember():
    truth = simulate_views(1, 1, 50_000, corruption="signal-dependent", noise_sd=1)
    scaled = (truth.corrupted - truth.sources) / (1 + np.abs(truth.sources))
    assert scaled.std() == pytest.approx(0.5, rel=0.03)
    series = simulate_series(1, 50_000, autocorrelation=0.6).sources[:, 0]
    assert np.mean(series[1:] * series[:-1]) == pytest.approx(0.6, abs=0.03)


@pytest.mark.parametrize(
    "wrong", [{"n_views": 0}, {"noise_sd": [1, 2, 3]}, {"mixing": "x"}], ids=str
)
def test_mistakes_are_named(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        simulate_views(**wrong)
