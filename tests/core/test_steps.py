"""Training steps stay on their device, compile whole, and survive a failed optimisation."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from mock_cuda import Graph, tensors_in
from torch.utils._python_dispatch import TorchDispatchMode

from neuromvica.core.adam import Descent, Dice, zeros
from neuromvica.core.encoder import Encoder
from neuromvica.core.gauge import scalar_maps
from neuromvica.core.pairing import Pairing, ReferencePairing
from neuromvica.core.settings import silent
from neuromvica.core.splits import Clock
from neuromvica.core.training import Training

KINDS = ["rigid", "flexible", "score", "contrast", "gauge"]
pytestmark = pytest.mark.filterwarnings("error:Training goes on without")


def descent_of(kind, device, setting="views"):
    """The optimiser that one kind of training makes, before its first step."""
    torch.manual_seed(0)
    views = (torch.randn(60, 3) + torch.randn(3, 60, 3)).to(device)
    present, times = torch.ones_like(views[..., :1]), torch.arange(60, device=device)
    pairing = {
        "views": Pairing([views], present, False),
        "series": Pairing([views[:2]], present[:2], True, one_encoder=True),
        "reference": ReferencePairing([views[:1, :, :2], views[1:]], present, True),
    }[setting]
    shapes = [(1 if setting == "series" else len(x), *x.shape[-1:] * 2) for x in pairing.inputs]
    encoders = [Encoder.identity(torch.linalg.qr(torch.randn(2, *x))[0]).to(device) for x in shapes]
    dice = Dice(0, times.device)
    training, made = Training(pairing, Clock(times * 0, times >= 0, 1), times, 16, dice), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Descent, "run", lambda self, *_: made.append(self))
        if kind == "gauge":
            scalar_maps(views, present, 0, 20)
        elif kind in ("score", "contrast"):
            training.contrast(encoders, 40 if kind == "score" else 20, 0.01, silent)
        else:
            training.raise_likelihood(encoders, 20, 0.01, kind == "flexible", silent)
    return made[kind == "contrast"]


def trained(descent):
    descent.run()
    return torch.cat([parameter.detach().flatten() for parameter in descent.parameters]).cpu()


def stepped(descent):
    descent.prepared = lambda _: descent.step
    return trained(descent)


class Kernels(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        # The fused update returns nothing, and has no meta kernel for a rate on the device.
        result = None if "_fused_adam_" in func.name() else func(*args, **kwargs)
        met = tensors_in([args, *kwargs.values(), result])
        assert all(x.is_meta for x in met), f"{func} met the host"
        assert "linalg" not in func.name(), f"{func} may wait for the host"
        return result


@pytest.mark.parametrize(
    ("kind", "setting"),
    [(kind, "views") for kind in KINDS]
    + [(kind, other) for kind in ("flexible", "contrast") for other in ("series", "reference")],
)
def test_a_step_needs_no_values_and_nothing_from_the_host(kind, setting):
    descent = descent_of(kind, "meta", setting)
    with Kernels():
        descent.step()


@pytest.mark.parametrize("kind", KINDS)
def test_a_step_compiles_with_no_graph_break(kind):
    plain, other = descent_of(kind, "cpu"), descent_of(kind, "cpu")
    with torch._dynamo.config.patch(trace_autograd_ops=True):
        step = torch.compile(other.step, fullgraph=True, dynamic=False, backend="eager")
        for _ in range(2):
            plain.step(), step()
    torch.testing.assert_close(other.means, plain.means)


@pytest.mark.parametrize("kind", KINDS)
def test_a_gpu_has_the_cpus_gradients_and_its_graph_changes_nothing(gpu, kind):
    cpu, card = descent_of(kind, "cpu"), descent_of(kind, gpu)
    for ours, theirs in zip(cpu.parameters, card.parameters, strict=True):
        theirs.data.copy_(ours.data.normal_(0, 0.1))
    found = [gradient.cpu() for gradient in card.gradients(card.loss)]
    torch.testing.assert_close(found, cpu.gradients(cpu.loss), atol=1e-4, rtol=1e-3)
    plain, graphed = descent_of(kind, gpu), descent_of(kind, gpu)
    replay = graphed.prepared(False)
    assert replay != graphed.step
    for _ in range(4):
        plain.step(), replay()
    torch.testing.assert_close(graphed.parameters, plain.parameters)


def toy(device, scale=lambda weights: 1):
    weights = zeros(torch.ones(1, device=device), 3)
    rows = Dice(0, weights.device).batches(30, 3, 10)
    return Descent(
        lambda x: (scale(weights) * weights - x).square().sum(), [([weights], 0.1)], [rows]
    )


def test_the_update_is_adam_with_a_rate_that_rises_and_falls(device):
    descent = toy(device)
    weights = torch.zeros(3, requires_grad=True)
    adam = torch.optim.Adam([weights], betas=(0.9, 0.99), eps=1e-10)
    for done, rows in enumerate(descent.batches[0].cpu()):
        adam.param_groups[0]["lr"] = 0.1 * min(1, (done + 1) / 20, 2 * (1 - done / 30))
        weights.grad = 2 * (weights.detach() - rows)
        adam.step()
    torch.testing.assert_close(trained(descent), weights.detach())


@pytest.mark.parametrize("fault", ["host read", "idle", "crash"])
def test_a_graph_that_fails_or_differs_is_dropped_without_a_trace(mock_gpu, monkeypatch, fault):
    replay = Graph.replay
    faults = {"idle": lambda self: None, "crash": lambda self: (replay(self), 1 / 0)}
    monkeypatch.setattr(Graph, "replay", faults.get(fault, replay))
    scale = (lambda weights: 1 + weights[0].item()) if fault == "host read" else (lambda _: 1)
    with pytest.warns(RuntimeWarning, match="without the CUDA graph"):
        assert torch.equal(trained(toy(mock_gpu, scale)), stepped(toy(mock_gpu, scale)))
    before = Graph.replays
    trained(toy(mock_gpu))
    assert Graph.replays == before  # it is not tried again


def test_a_compiled_loss_is_used_only_for_long_runs_and_if_it_agrees(mock_gpu, monkeypatch):
    def compiler(error):
        monkeypatch.setattr(torch, "compile", lambda loss, **_: lambda x: loss(x) * (1 + error))

    compiler(1e-5)
    short, long, expected = toy(mock_gpu), toy(mock_gpu), stepped(toy(mock_gpu))
    plain = short.loss, long.loss
    trained(short)
    monkeypatch.setattr("neuromvica.core.adam._WORTH_COMPILING", 0)
    torch.testing.assert_close(trained(long), expected)
    assert short.loss is plain[0] and long.loss is not plain[1]
    for error in (0.01, torch.nan, "raises a TypeError"):
        compiler(error)
        monkeypatch.setattr("neuromvica.core.replay._failed", set())
        with pytest.warns(RuntimeWarning, match="without the compiler"):
            assert torch.equal(trained(toy(mock_gpu)), expected)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1), st.integers(2, 40))
def test_dice_are_fair_and_do_not_repeat(seed, sides):
    dice = Dice(seed, torch.device("cpu"))
    first, second = (dice.batches(50, 200, sides).flatten() for _ in range(2))
    other = Dice(seed ^ 1, torch.device("cpu")).batches(50, 200, sides).flatten()
    assert (first.bincount() - 10_000 / sides).abs().max() < 5 * (10_000 / sides) ** 0.5
    for unrelated in (second, other, first.roll(1), first.roll(200)):
        assert (first == unrelated).float().mean() < 1 / sides + 0.025
    assert all(len(set(row)) == min(4, sides) for row in dice.subsets(9, 4, sides).tolist())
