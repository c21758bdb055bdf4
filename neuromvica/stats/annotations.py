"""Which components follow which stimulus regressors, and at which lag."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from neuromvica.core.information import gaussian_scores
from neuromvica.core.moments import TINY, centre
from neuromvica.errors import InputError
from neuromvica.estimators import MultiViewICA
from neuromvica.estimators.arguments import check_count, find_device
from neuromvica.estimators.recording import run_numbers
from neuromvica.stats.evaluation import ALPHA, LEAST_PERMUTATIONS, MOST_PERMUTATIONS

LAGS = (-6.0, 16.0)
MAX_REGRESSORS, MAX_LAGS = 1000, 400
COLUMNS = ["component", "regressor", "lag", "r", "z", "p_corrected", "significant"]
_LEAST_SAMPLES = 20
_BANDWIDTH = 0.25  # of a frequency, over which the surrogates' spectrum is smoothed
_CHUNK = 1 << 23


def annotate(
    model: MultiViewICA,
    regressors: Any,
    *,
    lags: Sequence[float] = LAGS,
    permutations: int = 1000,
    random_state: int | None = None,
) -> pd.DataFrame:
    """Correlate the shared response with delayed stimulus regressors.

    Parameters
    ----------
    model
        A fitted model. The regressors played no part in its fit, so no time is held out.
    regressors
        A DataFrame, dict or (time, regressors) array on the training clock, NaN where unknown.
    lags
        The first and last delay of the components behind the regressors, in seconds, or in samples
        for a model of plain arrays. The regressors are not convolved.
    permutations, random_state
        As for `evaluate`.

    Returns
    -------
    A row for each component and regressor, at its best ``lag``, with Pearson's ``r``, ``z``, and
    ``p_corrected`` over all components, regressors and lags.
    """
    curves = lag_curves(
        model, regressors, lags=lags, permutations=permutations, random_state=random_state
    )
    return best_lags(curves)


def best_lags(curves: pd.DataFrame) -> pd.DataFrame:
    """The row of each of some `lag_curves` that is furthest from chance."""
    z = curves.z.abs().to_numpy().reshape(-1, max(curves.lag.nunique(), 1))
    rows = np.arange(len(z)) * z.shape[1] + z.argmax(1)
    return curves[COLUMNS].iloc[rows].reset_index(drop=True)


def lag_curves(
    model: MultiViewICA,
    regressors: Any,
    *,
    lags: Sequence[float] = LAGS,
    permutations: int = 1000,
    random_state: int | None = None,
) -> pd.DataFrame:
    """As `annotate`, with a row for every lag and the ``z_threshold`` of significance."""
    check_is_fitted(model)
    check_count("permutations", permutations, LEAST_PERMUTATIONS, MOST_PERMUTATIONS)
    seed = model.fit_summary_["seed"] if random_state is None else random_state
    random = torch.Generator().manual_seed(check_count("random_state", seed, 0, 2**32 - 1))
    timeline, device = model._fitted.inputs.timeline, find_device(model.device)
    steps = lag_steps(lags, timeline.tr or 1.0, timeline.runs)
    frame = check_regressors(regressors, len(timeline.runs))
    if not model.n_components_:
        return pd.DataFrame(columns=[*COLUMNS, "z_threshold"])
    response = torch.from_numpy(model.shared_response_).to(device)
    seen, runs = response[:, :1].isfinite().float(), run_numbers(timeline.runs, len(response))
    design, known = _delayed(frame.to_numpy(), torch.from_numpy(runs).to(device), steps, seen)
    response = centre(response.nan_to_num(), seen)

    # Ranks, so that one spike in a component cannot meet one event by chance and decide.
    scores = gaussian_scores(response[None], seen[None])[0]
    power = _smooth_spectrum(scores)
    chance = (power.T @ torch.fft.fft(design, dim=0).abs().square() / len(design) + TINY).rsqrt()
    null = _largest_by_chance(power, design, chance, permutations, random).sort().values
    shape = (model.n_components_, len(steps), frame.shape[1])
    both = scores.T @ design * chance, _pearson(response, design, known)
    z, r = (x.view(shape).mT.flatten() for x in both)
    p = (1 + permutations - torch.searchsorted(null, z.abs()).double()) / (1 + permutations)
    levels: list[Any] = [range(shape[0]), frame.columns, steps * (timeline.tr or 1)]
    table: pd.DataFrame = pd.MultiIndex.from_product(levels, names=COLUMNS[:3]).to_frame(
        index=False
    )
    table[COLUMNS[3:6]] = torch.stack([r, z, p], 1).cpu().numpy()
    threshold = float(null[-int(ALPHA * (1 + permutations))])
    return table.assign(significant=table.p_corrected <= ALPHA, z_threshold=threshold)


def lag_steps(lags: Any, tr: float, runs: np.ndarray) -> np.ndarray:
    """The whole numbers of samples that lie between two delays, given (time,) run labels."""
    reach = np.unique(runs, return_counts=True)[1].max() - _LEAST_SAMPLES
    if isinstance(lags, tuple | list) and len(lags) == 2 and all(isinstance(x, Real) for x in lags):
        first, last = np.ceil(lags[0] / tr - 1e-6), np.floor(lags[1] / tr + 1e-6)
        if 0 <= last - first < MAX_LAGS and max(-first, last) <= reach:
            return np.arange(int(first), int(last) + 1)
    raise InputError(
        f"lags (--lags) is {lags!r}. Give the first and last delay, with 1 to {MAX_LAGS} multiples "
        f"of {tr:g} between them, and within {reach * tr:g} of zero."
    )


def check_regressors(regressors: Any, length: int) -> pd.DataFrame:
    """Regressors as a (time, regressors) table of floats that vary."""
    try:
        frame = pd.DataFrame(regressors).astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The regressors are not a table of numbers: {error}.") from error
    if len(frame) != length or not 0 < frame.shape[1] <= MAX_REGRESSORS:
        raise InputError(
            f"The regressors have shape {frame.shape}. Pass one row for each of the model's "
            f"{length} samples, and 1 to {MAX_REGRESSORS} columns."
        )
    for name, column in frame.items():
        if np.isinf(column).any() or column.count() < _LEAST_SAMPLES or column.nunique() < 2:
            raise InputError(
                f"The regressor {name} is constant, infinite, or known at under {_LEAST_SAMPLES} "
                "samples. Leave it out."
            )
    return frame


def _delayed(
    values: np.ndarray, runs: Tensor, steps: np.ndarray, seen: Tensor
) -> tuple[Tensor, Tensor]:
    """(time, lags x regressors) columns of unit length, centred in each run, and their mask."""
    standard = (values - np.nanmean(values, 0)) / np.nanstd(values, 0)
    series, rows = torch.tensor(standard).to(seen), torch.arange(len(runs), device=runs.device)
    earlier = rows[:, None] - torch.from_numpy(steps).to(rows)
    source = earlier.clamp(0, len(runs) - 1)
    inside = (source == earlier) & (runs[source] == runs[:, None])
    known = (series[source].isfinite() * inside[..., None]).flatten(1) * seen
    known *= known.sum(0) >= _LEAST_SAMPLES
    design = series[source].flatten(1).nan_to_num() * known
    sums, counts = (torch.zeros_like(x).index_add_(0, runs, x)[runs] for x in (design, known))
    design = (design - sums / counts.clamp_min(1)) * known
    sizes = design.norm(dim=0)
    return torch.where(sizes > 1e-3, design / sizes, 0), known


def _pearson(response: Tensor, design: Tensor, known: Tensor) -> Tensor:
    sums, squares = response.T @ known, response.square().T @ known
    spread = (squares - sums.square() / known.sum(0).clamp_min(1)).clamp_min(TINY)
    return response.T @ design / spread.sqrt()


def _smooth_spectrum(series: Tensor) -> Tensor:
    """(frequencies, k) power. Unsmoothed, a block design's own line would be part of its null."""
    length = len(series)
    totals = (torch.fft.rfft(series, dim=0).abs().double().square() / length).cumsum(0)
    places = torch.arange(length, device=series.device)
    bins = places.minimum(length - places)
    reach = (_BANDWIDTH * bins).long().clamp_max(max(length // 50, 4))
    low, high = (bins - reach - 1).clamp_min(0), (bins + reach).clamp_max(length // 2)
    return ((totals[high] - totals[low]) / (high - low).clamp_min(1)[:, None]).to(series.dtype)


def _largest_by_chance(
    power: Tensor, design: Tensor, chance: Tensor, draws: int, random: torch.Generator
) -> Tensor:
    """(draws,) the largest z of Gaussian components that have the real ones' spectra."""
    (length, k), largest = power.shape, []
    gains = power.T[:, : length // 2 + 1].sqrt()
    for part in torch.arange(draws).split(max(1, _CHUNK // (k * max(design.shape)))):
        white = torch.randn(len(part), k, length, generator=random).to(design)
        surrogates = torch.fft.irfft(torch.fft.rfft(white) * gains, length)
        largest.append((surrogates @ design * chance).abs().amax((1, 2)))
    return torch.cat(largest)
