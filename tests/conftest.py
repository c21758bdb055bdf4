import numpy as np
import pytest

from neuromvica import MultiViewICA
from neuromvica.simulate import simulate_views


@pytest.fixture
def wide():
    """Makes (sources, views): sparse maps that differ by view, under noise in every feature."""

    def make(n_views=5, n_samples=300, width=120, k=3, noise=1.5, seed=0):
        rng = np.random.default_rng(seed)
        sources = rng.laplace(size=(n_samples, k))
        maps = rng.exponential(size=(k, width)) ** 2 / 3 + 0.2 * rng.normal(
            size=(n_views, k, width)
        )
        own = sources + 0.5 * rng.normal(size=(n_views, n_samples, k))
        return sources, own @ maps + noise * rng.normal(size=(n_views, n_samples, width))

    return make


@pytest.fixture(scope="session")
def nonlinear():
    """A nonlinear fit with default settings, and held-out samples."""
    train, test = simulate_views(2, 6, 22_000).split(20_000)
    return MultiViewICA().fit(train.views), train, test
