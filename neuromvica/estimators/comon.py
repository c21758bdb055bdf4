"""Comon's linear ICA, as a scikit-learn transformer."""

import warnings
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from neuromvica.core.comon import separate
from neuromvica.core.settings import RankError
from neuromvica.errors import FitWarning, InputError
from neuromvica.estimators.arguments import MAX_COMPONENTS, check_count, find_device
from neuromvica.estimators.maps import positive_skew_signs

_FLOATS = [np.float64, np.float32]


class ComonICA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Linear ICA by whitening, then pairwise rotations on a contrast of skewness and kurtosis.

    It finds the sources up to order and scale if at most one is Gaussian, and draws no random
    numbers.

    Parameters
    ----------
    n_components
        How many principal components to unmix. None takes all that vary.
    max_iter, tol
        Sweeps over all pairs end once no pair turns by more than `tol` radians, or after
        `max_iter` sweeps with a warning.
    device
        ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.

    Attributes
    ----------
    components_, mixing_, mean_
        (k, features) filters, (features, k) patterns and (features,) means, as in scikit-learn's
        FastICA. Components have unit variance, and the least Gaussian comes first.
    contrast_
        (k,) each component's k3²/12 + k4²/48, from its third and fourth cumulants.
    n_iter_
        The number of sweeps.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        max_iter: int = 100,
        tol: float = 1e-4,
        device: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.device = device

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Fit (samples, features) data."""
        data = validate_data(self, X, dtype=_FLOATS, ensure_min_samples=2)
        k = min(data.shape[1], len(data) - 1) if self.n_components is None else self.n_components
        k = check_count("n_components", k, 1, MAX_COMPONENTS)
        max_iter = check_count("max_iter", self.max_iter, 1, 10**6)
        if not (isinstance(self.tol, int | float) and self.tol > 0):
            raise InputError(f"tol is {self.tol!r}. Use a positive number of radians.")
        mean = data.mean(0, dtype=np.float64)
        centred = torch.from_numpy(data - mean).to(find_device(self.device))
        try:
            found = separate(
                centred, self.n_components and k, np.finfo(data.dtype).eps, max_iter, self.tol
            )
        except RankError as error:
            raise InputError(
                f"X varies in only {error.rank} dimensions. Ask for fewer components."
            ) from None
        filters, patterns, self.contrast_ = (x.cpu().numpy() for x in found[:3])
        signs = positive_skew_signs([patterns])
        self.components_, self.mixing_, self.mean_ = (
            x.astype(data.dtype) for x in ((filters * signs).T, patterns.T * signs, mean)
        )
        self.n_iter_, self._n_features_out = found.sweeps, len(signs)
        if not found.converged:
            warnings.warn(
                f"ComonICA had not converged after {max_iter} sweeps. Raise max_iter.",
                FitWarning,
                stacklevel=2,
            )
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """(samples, k) components."""
        check_is_fitted(self)
        return (
            validate_data(self, X, dtype=_FLOATS, reset=False) - self.mean_
        ) @ self.components_.T

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """(samples, features) data for (samples, k) components."""
        check_is_fitted(self)
        return check_array(X, dtype=_FLOATS) @ self.mixing_.T + self.mean_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
