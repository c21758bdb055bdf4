"""Plain arrays from the model itself: x_i = f_i(g_i(s, n_i))."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.signal import lfilter
from scipy.stats import ortho_group

from neuromvica.errors import InputError

Shape = tuple[int, ...]

# Each has zero mean and unit variance.
DISTRIBUTIONS: dict[str, Callable[[Generator, Shape], np.ndarray]] = {
    "gaussian": lambda rng, shape: rng.standard_normal(shape),
    "laplace": lambda rng, shape: rng.laplace(0, 0.5**0.5, shape),
    "uniform": lambda rng, shape: rng.uniform(-(3**0.5), 3**0.5, shape),
    "lognormal": lambda rng, shape: (
        (rng.lognormal(0, 1, shape) / np.e**0.5 - 1) / (np.e - 1) ** 0.5
    ),
}
# Each rises strictly, so every mixing is invertible.
ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "leaky": lambda x: np.maximum(x, 0.2 * x),
    "softplus": lambda x: 0.2 * x + 0.8 * np.logaddexp(0, 2 * x) / 2,
    "saturating": lambda x: np.tanh(x) + 0.1 * x,
    "cubic": lambda x: x + 0.2 * x**3,
}
MIXINGS = ("linear", "post-nonlinear", "multilayer")
CORRUPTIONS = ("additive", "signal-dependent", "quartic")
_CONDITION = 2.0  # the largest ratio between a mixing matrix's singular values


@dataclass(frozen=True, eq=False)
class Mixture:
    """Simulated views and the truth behind them.

    Attributes
    ----------
    views
        (views, samples, sources) what is observed.
    corrupted
        (views, samples, sources) each view's noisy copy of the sources, before mixing.
    sources
        (samples, sources).
    matrices
        (views, sources, sources) for a linear mixing: ``views[i] = corrupted[i] @ matrices[i].T``.
    """

    views: np.ndarray
    corrupted: np.ndarray
    sources: np.ndarray
    matrices: np.ndarray | None

    def split(self, n_samples: int) -> tuple["Mixture", "Mixture"]:
        """The first `n_samples`, to fit, and the rest, to test."""
        first, rest = (
            Mixture(self.views[:, part], self.corrupted[:, part], self.sources[part], self.matrices)
            for part in (slice(n_samples), slice(n_samples, None))
        )
        return first, rest


def simulate_views(
    n_views: int = 2,
    n_sources: int = 6,
    n_samples: int = 20_000,
    *,
    sources: str = "laplace",
    corruption: str = "additive",
    noise: str = "laplace",
    noise_sd: ArrayLike = 0.5,
    mixing: str = "multilayer",
    n_layers: int = 2,
    activation: str = "leaky",
    seed: int = 0,
) -> Mixture:
    """Draw independent sources, corrupt them separately for each view, and mix each view.

    Parameters
    ----------
    sources, noise
        ``"gaussian"``, ``"laplace"``, ``"uniform"`` or ``"lognormal"``, all of unit variance.
    corruption
        ``"additive"``: z = s + n. ``"signal-dependent"``: z = s + n·(1 + |s|) / 2.
        ``"quartic"``: p(z | s) ∝ exp(-(z²s² + z⁴s⁴)), so that views are dependent but
        uncorrelated; it takes no `noise`. As it has no density at s = 0, s moves 0.25 outwards.
    noise_sd
        One value, one per view, or (views, sources). A view with 0 is noiseless: z = s.
    mixing
        ``"linear"``: one matrix. ``"post-nonlinear"``: a matrix, then `activation`.
        ``"multilayer"``: `n_layers` of those, then a last matrix.
    activation
        ``"leaky"`` (slope 0.2 below zero), ``"softplus"`` (its smooth form), ``"saturating"``
        (tanh x + 0.1 x) or ``"cubic"``. Its input is standardised, so no layer is nearly linear.
    """
    _check_counts(n_views=n_views, n_sources=n_sources, n_samples=n_samples)
    _check_choice("sources", sources, DISTRIBUTIONS)
    _check_choice("noise", noise, DISTRIBUTIONS)
    _check_choice("corruption", corruption, CORRUPTIONS)
    rng, sd = np.random.default_rng(seed), np.asarray(noise_sd, dtype=float)
    if sd.shape not in ((), (n_views,), (n_views, n_sources)) or not (sd >= 0).all():
        raise InputError(
            f"noise_sd is {noise_sd!r}. Pass one value of 0 or more, {n_views} of them, or "
            f"({n_views}, {n_sources})."
        )
    sd = sd.reshape(n_views, 1, -1) if sd.ndim else sd
    shared, shape = DISTRIBUTIONS[sources](rng, (n_samples, n_sources)), (n_samples, n_sources)
    if corruption == "quartic":
        shared += np.sign(shared) * 0.25
        corrupted = np.where(sd > 0, _quartic(rng, (n_views, *shape)) / np.abs(shared), shared)
    else:
        gain = 1.0 if corruption == "additive" else (1 + np.abs(shared)) / 2
        corrupted = shared + sd * gain * DISTRIBUTIONS[noise](rng, (n_views, *shape))
    return _mix(rng, corrupted, shared, mixing, n_layers, activation)


def simulate_series(
    n_sources: int = 6,
    n_samples: int = 20_000,
    *,
    innovations: str = "laplace",
    autocorrelation: float = 0.7,
    mixing: str = "multilayer",
    n_layers: int = 2,
    activation: str = "leaky",
    seed: int = 0,
) -> Mixture:
    """Mix autoregressive sources into one noiseless view, as `TemporalICA` takes.

    Each source is s(t) = autocorrelation · s(t - 1) + an innovation, scaled to unit variance. The
    other arguments are those of `simulate_views`.
    """
    _check_counts(n_sources=n_sources, n_samples=n_samples)
    _check_choice("innovations", innovations, DISTRIBUTIONS)
    if not -1 < autocorrelation < 1:
        raise InputError(f"autocorrelation is {autocorrelation}. Use a value between -1 and 1.")
    rng = np.random.default_rng(seed)
    drive = DISTRIBUTIONS[innovations](rng, (n_samples, n_sources))
    shared = lfilter([(1 - autocorrelation**2) ** 0.5], [1, -autocorrelation], drive, axis=0)
    return _mix(rng, shared[None], shared, mixing, n_layers, activation)


def _mix(
    rng: Generator,
    corrupted: np.ndarray,
    sources: np.ndarray,
    mixing: str,
    n_layers: int,
    activation: str,
) -> Mixture:
    _check_counts(n_layers=n_layers)
    _check_choice("mixing", mixing, MIXINGS)
    _check_choice("activation", activation, ACTIVATIONS)
    n_views, _, k = corrupted.shape
    views = corrupted
    for _ in range({"linear": 0, "post-nonlinear": 1, "multilayer": n_layers}[mixing]):
        views = views @ _matrices(rng, n_views, k).mT
        centred = views - views.mean(1, keepdims=True)
        views = ACTIVATIONS[activation](centred / centred.std(1, keepdims=True))
    if mixing == "post-nonlinear":
        return Mixture(views, corrupted, sources, None)
    last = _matrices(rng, n_views, k)
    return Mixture(views @ last.mT, corrupted, sources, last if mixing == "linear" else None)


def _matrices(rng: Generator, count: int, k: int) -> np.ndarray:
    left, right = ortho_group.rvs(k, 2 * count, random_state=rng).reshape(2, count, k, k)
    return left * rng.uniform(1, _CONDITION, (count, 1, k)) @ right


def _quartic(rng: Generator, shape: Shape) -> np.ndarray:
    """Draw from the density proportional to exp(-u² - u⁴), by inverting its distribution."""
    grid = np.linspace(-2.5, 2.5, 20_001)
    mass = np.exp(-(grid**2) - grid**4).cumsum()
    return np.interp(rng.uniform(0, mass[-1], shape), mass, grid)


def _check_counts(**counts: int) -> None:
    for name, value in counts.items():
        least = 2 if name == "n_samples" else 1
        if not isinstance(value, int | np.integer) or value < least:
            raise InputError(f"{name} is {value!r}. Use a whole number, {least} or more.")


def _check_choice(name: str, value: str, choices: Iterable[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} is {value!r}. Choose from {', '.join(choices)}.")
