"""Nonlinear ICA of one series, by permutation-contrastive learning."""

import warnings
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from neuromvica.core.settings import RankError
from neuromvica.core.temporal import fit_series
from neuromvica.errors import FitWarning, InputError
from neuromvica.estimators.arguments import Options, explaining_memory, find_device, make_settings
from neuromvica.estimators.findings import temporal_warnings
from neuromvica.estimators.maps import positive_skew_signs
from neuromvica.estimators.preparation import MAX_SIDE, MIN_SAMPLES, SAMPLES_PER_COMPONENT
from neuromvica.estimators.recording import Recording, as_components, run_numbers
from neuromvica.progress import stages


class TemporalICA(TransformerMixin, BaseEstimator):
    """Independent sources of one stationary series, each of which depends on its own past.

    One encoder learns to tell successive samples from shuffled ones. A row of NaN is a missing
    sample, and a column of NaN an absent feature.

    Parameters
    ----------
    n_components
        How many principal components to unmix. ``"auto"`` takes all, up to
        ``Options.max_components``.
    mixing, options, device, random_state, verbose
        See `MultiViewICA`.

    Attributes
    ----------
    n_components_, mixing_, fit_summary_
        See `MultiViewICA`.
    maps_
        (k, features) the decoder's mean Jacobian, the most predictable component first.
    """

    def __init__(
        self,
        n_components: int | Literal["auto"] = "auto",
        *,
        mixing: Literal["auto", "linear", "nonlinear"] = "auto",
        options: Options | None = None,
        device: str = "auto",
        random_state: int | None = 0,
        verbose: bool = True,
    ) -> None:
        self.n_components = n_components
        self.mixing = mixing
        self.options = options
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: Any = None, runs: ArrayLike | None = None) -> Self:
        """Fit a (time, features) series. No pair of samples spans two of the (time,) `runs`."""
        settings = make_settings(self.n_components, self.mixing, self.options, self.random_state)
        device, series = find_device(self.device), Recording.check("X", X)
        numbers = run_numbers(runs, len(series.rows))
        follows = np.r_[False, series.rows[1:] & series.rows[:-1] & (np.diff(numbers) == 0)]
        k = settings.n_components or min(series.columns.sum(), settings.max_components)
        needed = max(MIN_SAMPLES, SAMPLES_PER_COMPONENT * k)
        if follows.sum() < needed or min(series.shape) > MAX_SIDE:
            raise InputError(
                f"X has shape {series.shape} and {follows.sum()} pairs of successive "
                f"samples. {k} components need {needed}, and one side may be {MAX_SIDE:,} at most."
            )
        with explaining_memory():
            _, values, centre, deviations = series.stream(device).whole()
        series.check_deviations(deviations.cpu().numpy())
        means, parts = centre.cpu().numpy(), (series.rows, follows, numbers)
        rows, pairs, labels = (torch.from_numpy(part).to(device) for part in parts)
        try:
            with stages(self.verbose) as progress, explaining_memory():
                coder, record = fit_series(
                    values, deviations, rows, pairs, labels, settings, progress
                )
        except RankError as error:
            raise InputError(
                f"X varies in only {error.rank} dimensions. Ask for fewer components."
            ) from None
        k = coder.encoder.width
        signs = positive_skew_signs([coder.maps(k).numpy()])
        self._coder = coder.turned(torch.from_numpy(signs).diag())
        self._means, self.n_features_in_, self.n_components_ = means, len(means), k
        self.mixing_ = "linear" if coder.encoder.is_linear else "nonlinear"
        self.maps_ = np.where(np.isnan(means), np.nan, self._coder.maps(k).numpy())
        self.fit_summary_ = record
        for message in temporal_warnings(record):
            warnings.warn(message, FitWarning, stacklevel=2)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """(time, k) components, with unit variance on the training data."""
        check_is_fitted(self)
        series = Recording.check("X", X)
        if (
            len(series.columns) != len(self._means)
            or not series.columns[~np.isnan(self._means)].all()
        ):
            raise InputError(
                f"X has {series.columns.sum()} features that are not all NaN. Pass the "
                f"{len(self._means)} that the model was fitted on."
            )
        filtered = series.stream(find_device(self.device)).filtered(
            self._means, self._coder.filters
        )
        components = self._coder.encode(filtered).cpu().numpy()
        return np.where(series.rows[:, None], components, np.nan)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """(time, features) data for (time, k) components."""
        check_is_fitted(self)
        decoded = self._coder.decode(as_components(X, self.n_components_, 1)[0])
        return decoded.numpy() + self._means.astype(np.float32)
