import numpy as np
import pytest
import torch
from mock_cuda import plugged_in

from neuromvica import MultiViewICA
from neuromvica.core import replay
from neuromvica.simulate import simulate_views

NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NEEDS_GPU)])
def device(request):
    """The name of each real device."""
    return request.param


@pytest.fixture
def mock_gpu(monkeypatch):
    """A stand-in for CUDA, which raises on stray CPU tensors as the real one would."""
    monkeypatch.setattr(replay, "_failed", set())
    with plugged_in(monkeypatch):
        yield "cuda"
    replay.side_stream.cache_clear()


@pytest.fixture(params=["mock", pytest.param("real", marks=NEEDS_GPU)])
def gpu(request):
    """``"cuda"``, as the stand-in and as any real card."""
    return request.getfixturevalue("mock_gpu") if request.param == "mock" else "cuda"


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
