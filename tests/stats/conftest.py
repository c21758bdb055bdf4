import numpy as np
import pytest
from scipy.signal import lfilter


@pytest.fixture(scope="session")
def study():
    """Makes (sources, maps, views): slow sources in separate features, under slow noise."""

    def make(n_views=10, length=360, k=3, width=60, seed=0, strength=1.0):
        rng = np.random.default_rng(seed)

        def slow(*shape):
            return lfilter([0.7], [1, -0.7], rng.laplace(scale=0.7, size=shape), axis=-2)

        sources, maps = slow(length, k), np.zeros((k, width))
        for source in range(k):
            maps[source, 8 * source : 8 * source + 8] = strength
        networks = slow(n_views, length, 4) @ rng.normal(scale=0.5, size=(4, width))
        own = sources + 0.6 * slow(n_views, length, k)
        return sources, maps, own @ maps + networks + slow(n_views, length, width)

    return make
