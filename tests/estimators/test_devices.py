"""Every way through the estimators gives on a GPU what it gives on the CPU."""

import numpy as np
import pytest
import torch

from neuromvica import ComonICA, MultiViewICA, Options, TemporalICA, evaluate, load_model
from neuromvica.core import stream
from neuromvica.metrics import mcc
from neuromvica.simulate import simulate_series, simulate_views

BRIEF = {"mixing": "nonlinear", "options": Options(max_steps=8, n_blocks=2)}
pytestmark = [
    pytest.mark.filterwarnings("ignore::neuromvica.errors.FitWarning"),
    pytest.mark.filterwarnings("error:Training goes on without"),
]


def on_both(gpu, work):
    """Run work(device), which gives (time, k) components, and compare."""
    assert mcc(work("cpu"), work(gpu), "pearson") > 0.999


def test_the_stand_in_refuses_what_a_card_refuses(mock_gpu):
    host = torch.ones(2)
    card = host.to(mock_gpu)[:1].exp()
    for mistake in (lambda: card + host, card.numpy, lambda: host[card.long()]):
        with pytest.raises((RuntimeError, TypeError), match=r"two devices|cpu\(\) first"):
            mistake()
    assert (card * host.sum()).is_cuda and card.cpu().numpy() == pytest.approx(np.e)


@pytest.mark.parametrize(("width", "pooling"), [(40, "auto"), (1100, "auto"), (600, "none")])
def test_linear_fits_added_views_and_statistics(gpu, wide, width, pooling):
    views = wide(5, 150, width, k=2)[1]
    views[1, 20:30] = np.nan

    def work(device):
        model = MultiViewICA(mixing="linear", pooling=pooling, device=device).fit(views[:4])
        assert model.fit_summary_["device"] == device
        if width == 40:
            assert evaluate(model, views[:4], permutations=99, splits=1).table.significant.all()
        return model.add_view(views[4]).transform(views)[4]

    on_both(gpu, work)


@pytest.mark.parametrize("reference", [None, 0])
def test_nonlinear_fits_and_added_views(gpu, reference):
    views = simulate_views(3, 2, 600).views

    def work(device):
        model = MultiViewICA(2, reference=reference, device=device, **BRIEF).fit(views[:2])
        return model.add_view(views[2]).shared_response(views)

    on_both(gpu, work)


def test_single_series(gpu):
    series = simulate_series(2, 600).views[0]
    on_both(gpu, lambda device: TemporalICA(device=device, **BRIEF).fit_transform(series))
    on_both(gpu, lambda device: ComonICA(device=device).fit_transform(series))


def test_a_model_fitted_on_one_device_loads_on_the_other(gpu, tmp_path):
    views = simulate_views(2, 2, 400).views
    for first, second in [("cpu", gpu), (gpu, "cpu")]:
        model = MultiViewICA(2, device=first, **BRIEF).fit(views)
        model.save(tmp_path / first)
        loaded = load_model(tmp_path / first).set_params(device=second)
        np.testing.assert_allclose(loaded.transform(views), model.transform(views), atol=1e-4)
        np.testing.assert_allclose(loaded.maps_, model.maps_, atol=1e-4)


def test_a_fit_repeats_exactly_and_leaves_torch_as_it_was(device):
    def settings():
        flags = torch.get_float32_matmul_precision(), torch.are_deterministic_algorithms_enabled()
        state = (
            torch.get_device_module(device).get_rng_state
            if device != "cpu"
            else torch.get_rng_state
        )
        return flags, torch.get_num_threads(), torch.get_default_device(), state().tolist()

    views, before = simulate_views(2, 2, 400).views, settings()
    model = MultiViewICA(2, mixing="nonlinear", options=Options(max_steps=30), device=device)
    np.testing.assert_array_equal(model.fit_transform(views), model.fit_transform(views))
    assert settings() == before


def test_a_card_that_runs_out_of_memory_says_what_to_do(mock_gpu, wide, monkeypatch):
    def fail(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    monkeypatch.setattr(torch.linalg, "eigh", fail)
    with pytest.raises(MemoryError, match=r"GPU ran out of memory.*--device cpu"):
        MultiViewICA(2).fit(wide()[1])


def test_blocks_shrink_to_the_free_memory(mock_gpu, wide, monkeypatch):
    views, widths = wide(3, 100, 700, k=2)[1], []
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (100 * 200 * 4 * 16, 8 << 30))
    monkeypatch.setattr(
        stream, "_as_tensor", lambda x: widths.append(x.shape[1]) or torch.tensor(x)
    )
    found = MultiViewICA(2, mixing="linear", device=mock_gpu).fit_transform(views)
    assert max(widths) == 200
    expected = MultiViewICA(2, mixing="linear", device="cpu").fit_transform(views)
    np.testing.assert_allclose(found, expected, atol=1e-2)
