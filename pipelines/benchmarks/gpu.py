"""Check a GPU against the CPU, and time it. Needs only torch, numpy, scipy and scikit-learn."""

import argparse
import platform
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

sys.path.insert(1, str(Path(__file__).parents[2]))  # so that a bare checkout will do

from neuromvica import MultiViewICA
from neuromvica.core import spline
from neuromvica.core.adam import Descent, Dice
from neuromvica.core.coarse import spatial_blocks
from neuromvica.core.critic import Critic
from neuromvica.core.encoder import Encoder
from neuromvica.core.fit import Data, fit
from neuromvica.core.flow import Flow
from neuromvica.core.pairing import Pairing
from neuromvica.core.settings import silent
from neuromvica.core.sketch import Form, sketch
from neuromvica.core.splits import Clock
from neuromvica.core.summary import stack
from neuromvica.core.training import Training
from neuromvica.errors import FitWarning
from neuromvica.estimators.preparation import prepare
from neuromvica.metrics import match_components, mcc
from neuromvica.simulate import simulate_views

CPU = torch.device("cpu")
SECONDS = 450  # by when the CPU's large fit is stopped
Line = tuple[str, bool | None]  # a finding, and whether it meets its target if it has one


@dataclass(frozen=True)
class Sizes:
    """(views, components, batch, blocks), (views, samples, features, components) and so on."""

    step: tuple[int, int, int, int] = (32, 32, 2048, 8)
    repeats: int = 50
    study: tuple[int, int, int, int] = (50, 2000, 100_000, 20)
    linear: tuple[int, int, int, int] = (10, 600, 5000, 10)
    nonlinear: tuple[int, int, int] = (2, 6, 20_000)


SMALL = Sizes((3, 3, 32, 2), 2, (3, 100, 40, 2), (3, 100, 40, 2), (2, 2, 300))


class Contrast:
    """One contrastive problem, the same on any device, at a point well away from the start."""

    def __init__(self, sizes: Sizes, device: torch.device, dtype: torch.dtype = torch.float32):
        n_views, k, batch, blocks = sizes.step
        random = torch.Generator().manual_seed(0)

        def noise(*shape: int) -> Tensor:
            return torch.randn(shape, generator=random)

        self.views = ((noise(8 * batch, k) + noise(n_views, 8 * batch, k)) / 2**0.5).to(
            device, dtype
        )
        start = Encoder.identity(torch.linalg.qr(noise(blocks, n_views, k, k))[0].to(self.views))
        times = torch.arange(8 * batch, device=device)
        pairing = Pairing([self.views], torch.ones_like(self.views[..., :1]), tied=False)
        training = Training(pairing, Clock(times * 0, times >= 0, 0), times, batch, Dice(0, device))
        self.flow, self.critic = Flow(start), Critic(*training.pairs([start], training.sample))
        self.descent = training.together(self.critic, [self.flow], sizes.repeats + 20, 0.002)
        for parameter in self.descent.parameters:
            parameter.detach().add_(0.01 * noise(*parameter.shape).to(parameter))

    def plain_loss(self, samples: Tensor, chosen: Tensor) -> Tensor:
        """The same loss in batched, ordinary PyTorch, with every gradient left to autograd."""
        flow, start = self.flow, self.flow.start
        turns, x = flow.turns + flow.unit, self.views[:, samples].mT
        inverses = torch.linalg.inv(turns[:-1])
        tables = spline.tabulate((start.log_slopes + flow.bends @ flow.bumps).exp())
        matrices, biases = turns @ start.matrices, turns @ start.biases + flow.shifts
        later = matrices[1:] @ inverses
        x = torch.baddbmm(biases[0], matrices[0], x)
        for matrix, bias, table in zip(
            later, biases[1:] - later @ flow.shifts[:-1], tables, strict=True
        ):
            place = (x + spline.REACH) / spline.WIDTH + 1
            cell = place.detach().long().clamp(0, spline.CELLS + 1)
            height, slope, change = (part.gather(-1, cell) for part in table.unbind(1))
            along = place - cell
            x = torch.baddbmm(
                bias, matrix, height + spline.WIDTH * along * (slope + change * along / 2)
            )
        left, right = self.critic.factors(x.mT, (x.sum(0) - x).mT / (len(x) - 1), chosen)
        negatives = samples[:, None] != samples
        logits = left @ right.mT - negatives.sum(1, keepdim=True).log()
        return (softplus(-logits.diagonal(0, 1, 2)) + (softplus(logits) * negatives).sum(-1)).mean()

    def plain_step(self) -> Callable[[], None]:
        """A step with `plain_loss` and torch's default Adam."""
        groups = [{"params": self.critic.parameters}, {"params": self.flow.parameters}]
        adam, batches = torch.optim.Adam(groups, 0.002), zip(*self.descent.batches, strict=True)

        def step() -> None:
            adam.zero_grad()
            self.plain_loss(*next(batches)).backward()
            adam.step()

        return step


def gradient(descent: Descent, loss: Callable[..., Tensor]) -> Tensor:
    return torch.cat([part.flatten() for part in descent.gradients(loss)]).cpu().double()


def seconds(work: Callable[[], object], device: torch.device, repeats: int = 1) -> float:
    """The mean time of a call, once the device has finished."""
    wait = torch.get_device_module(device).synchronize
    wait(device)
    started = time.perf_counter()
    for _ in range(repeats):
        work()
    wait(device)
    return (time.perf_counter() - started) / repeats


def study(shape: tuple[int, int, int, int], device: torch.device) -> list[np.ndarray]:
    """Views in host memory, of sources with sparse maps. The device draws their noise."""
    n_views, n_samples, width, k = shape
    rng = np.random.default_rng(0)
    sources, maps = rng.laplace(size=(n_samples, k)), rng.exponential(size=(k, width)) ** 2 / 3
    torch.manual_seed(0)
    views = []
    for _ in range(n_views):
        own = (x + sd * rng.normal(size=x.shape) for x, sd in ((sources, 0.5), (maps, 0.2)))
        courses, patterns = (torch.from_numpy(x).to(device, torch.float32) for x in own)
        noise = torch.randn(n_samples, width, device=device)
        views.append(torch.addmm(noise, courses, patterns, beta=4).cpu().numpy())
    return views


def model(k: int, device: torch.device, mixing: str = "auto") -> MultiViewICA:
    return MultiViewICA(k, mixing=mixing, device=str(device), verbose=False)


def gradients(sizes: Sizes, device: torch.device) -> Iterator[Line]:
    exact, ours = Contrast(sizes, CPU, torch.float64), Contrast(sizes, device)
    wanted = gradient(exact.descent, exact.plain_loss)
    for name, loss in [("our", ours.descent.loss), ("the plain", ours.plain_loss)]:
        error = float((gradient(ours.descent, loss) - wanted).norm() / wanted.norm())
        yield (
            f"Error of {name} gradient against CPU float64: {error:.1e}, at most 1e-3",
            error < 1e-3,
        )


def steps(sizes: Sizes, device: torch.device) -> Iterator[Line]:
    forms: dict[str, Callable[[Contrast], Callable[[], None]]] = {
        "plain eager": Contrast.plain_step,
        "ours, eager": lambda problem: problem.descent.step,
        "ours, as a graph": lambda problem: problem.descent.prepared(False),
        "ours, compiled and as a graph": lambda problem: problem.descent.prepared(True),
    }
    times = []
    for name, form in list(forms.items())[: 2 if device == CPU else None]:
        problem, started = Contrast(sizes, device), time.perf_counter()
        step = form(problem)
        seconds(step, device, 3)
        ready = time.perf_counter() - started
        times.append(seconds(step, device, sizes.repeats))
        speed = f"{1000 * times[-1]:.2f} ms, {times[0] / times[-1]:.1f} times as fast as plain"
        yield f"Step {sizes.step}, {name}: {speed}, after {ready:.1f} s to set up", None
    ratio = times[0] / min(times[1:])
    yield f"Target 1: our best step is {ratio:.1f} times as fast as plain, at least 3", ratio >= 3


def agreement(sizes: Sizes, device: torch.device) -> Iterator[Line]:
    views, k = study(sizes.linear, device), sizes.linear[-1]
    ours = model(k, device, "linear").fit(views)
    data, (length, width) = prepare(views, None, k, True, CPU, silent)[1], views[0].shape
    streams = [replace(view, dtype=torch.float64) for view in data.views]
    form, present = Form.exact(length, [width]), data.present.double()
    blocks = spatial_blocks(torch.arange(width)[:, None].float())
    sketches = [own | sums for own, sums in (sketch(view, form, blocks) for view in streams)]
    exact = Data(streams, stack(streams, sketches, form, present, blocks), present, data.runs)
    wanted = fit(exact, ours.check_params(), None, silent).shared.numpy()
    r = np.abs(match_components(wanted, ours.shared_response_, "pearson")[1]).min()
    yield (
        f"Target 3: the least r of a linear fit with CPU float64 is {r:.5f}, at least .999",
        r >= 0.999,
    )

    n_views, k, n_samples = sizes.nonlinear
    train, test = simulate_views(n_views, k, n_samples + 4000).split(n_samples)
    scores = []
    for place in (CPU, device):
        fitted = model(k, place, "nonlinear")
        spent = seconds(lambda fitted=fitted: fitted.fit(train.views), place)
        scores.append(np.mean(list(map(mcc, test.corrupted, fitted.transform(test.views)))))
        yield (
            f"Nonlinear fit {sizes.nonlinear} on {place}: {spent:.1f} s, MCC {scores[-1]:.4f}",
            None,
        )
    gap = abs(scores[0] - scores[1])
    yield f"Target 3: the nonlinear fits' MCC differs by {gap:.4f}, at most .01", gap <= 0.01


def large_fit(sizes: Sizes, device: torch.device, deadline: float) -> Iterator[Line]:
    views, k = study(sizes.study, device), sizes.study[-1]
    ours = seconds(lambda: model(k, device).fit(views), device)
    yield f"Target 2: the fit {sizes.study} takes {ours:.1f} s, under 20", ours < 20

    def stop(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGALRM, stop)
    allowed = max(int(deadline - time.monotonic()), 1)
    signal.alarm(allowed)
    try:
        theirs, over = seconds(lambda: model(k, CPU).fit(views), CPU), ""
    except TimeoutError:
        theirs, over = allowed, "over "
    signal.alarm(0)
    speed = f"{over}{theirs:.1f} s, {over}{theirs / ours:.1f} times as long"
    yield f"Target 2: on the CPU it takes {speed}, at least 10", theirs >= 10 * ours


def main() -> None:
    deadline = time.monotonic() + SECONDS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu only tries the script out")
    parser.add_argument("--small", action="store_true", help="tiny sizes, whose times mean nothing")
    chosen = parser.parse_args()
    device, sizes = torch.device(chosen.device), SMALL if chosen.small else Sizes()
    if device != CPU and not torch.cuda.is_available():
        parser.error("torch finds no GPU. To try the script out, pass --device cpu --small.")
    card = "no GPU" if device == CPU else torch.cuda.get_device_name(device)
    print(
        f"{card}, {torch.get_num_threads()} {platform.machine()} threads, torch {torch.__version__}"
    )
    warnings.simplefilter("ignore", FitWarning)
    parts = gradients, agreement, steps, partial(large_fit, deadline=deadline)
    for part in parts:
        for text, met in part(sizes, device):
            print({None: "    ", True: "pass", False: "MISS"}[met], text, flush=True)


if __name__ == "__main__":
    main()
