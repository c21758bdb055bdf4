"""Confound regression and z-scoring, in place and in float32."""

import numpy as np

BLOCK_VALUES = 2**18  # a block stays in the processor's cache through all steps
RANK_TOLERANCE = 1e-10
# Where a column keeps less than this share of its sum of squares, the rest is rounding error.
RESIDUAL_FLOOR = 1e-10


def nuisance_basis(confounds: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the confounds and a constant, over the kept volumes.

    Parameters
    ----------
    confounds
        (time, confounds) values, in any units; there may be no columns.
    kept
        (time,) which volumes count.

    Returns
    -------
    (time, rank) float32 vectors, zero at the other volumes.
    """
    design = confounds[kept]
    design = design[:, np.ptp(design, axis=0) > 0]
    design = np.column_stack([np.ones(len(design)), design - design.mean(axis=0)])
    vectors, sizes, _ = np.linalg.svd(design / np.linalg.norm(design, axis=0), full_matrices=False)
    vectors = vectors[:, sizes > RANK_TOLERANCE]
    basis = np.zeros((len(kept), vectors.shape[1]), dtype=np.float32)
    basis[kept] = vectors
    return basis


def clean(data: np.ndarray, basis: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Replace each column by its z-scored residual, and the rows not kept by NaN.

    Parameters
    ----------
    data
        (time, features) float32 values with no large mean, changed in place.
    basis
        (time, rank) from `nuisance_basis`.
    kept
        (time,) which rows count.

    Returns
    -------
    (features,) False for columns that are non-finite or have no residual. They become NaN.
    """
    data[~kept] = 0
    usable = np.empty(data.shape[1], dtype=bool)
    width = max(BLOCK_VALUES // len(data), 256)
    degrees = int(kept.sum()) - 1
    with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
        for start in range(0, data.shape[1], width):
            block = data[:, start : start + width]
            weights = basis.T @ block
            block -= basis @ weights
            residual = np.einsum("tf,tf->f", block, block)
            explained = np.einsum("rf,rf->f", weights, weights)
            good = np.isfinite(residual) & (residual > RESIDUAL_FLOOR * explained)
            block *= np.where(good, np.sqrt(degrees / residual), np.nan)
            usable[start : start + width] = good
    data[~kept] = np.nan
    return usable
