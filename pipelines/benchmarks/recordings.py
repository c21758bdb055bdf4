"""The real recordings, and the protocol by which every method is scored on them."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from neuromvica import load_bids
from neuromvica.metrics import segment_matching

FOLDERS = {
    "sitcomep1": ("song", "sitcomep1"),
    "documentary": ("song", "documentary"),
    "partly-cloudy": ("partly-cloudy", None),
    "sherlock-pmc": ("sherlock-pmc", None),
    "rest1": ("song", "rest1"),
}
FILMS = [name for name in FOLDERS if name != "rest1"]
GAP = 5


@cache
def recording(name: str) -> np.ndarray:
    """(subjects, time, features) from the folder that NEUROMVICA_DATA names."""
    folder, task = FOLDERS[name]
    root = Path(os.environ["NEUROMVICA_DATA"], folder)
    return np.array(list(load_bids(root, task=task, verbose=False)))


def zscore(values: np.ndarray) -> np.ndarray:
    """Standardise over time, the last axis but one."""
    return (values - values.mean(-2, keepdims=True)) / values.std(-2, keepdims=True)


def folds(name: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Three contiguous (train, test) splits with a gap, each part z-scored alone."""
    data = recording(name)
    samples = np.arange(data.shape[1])
    for test in np.array_split(samples, 3):
        train = (samples < test[0] - GAP) | (samples > test[-1] + GAP)
        yield zscore(data[:, train]), zscore(data[:, test])


def matching(train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """(subjects,) time-segment matching of components scaled by their training deviation."""
    return segment_matching(test / np.nanstd(train, 1, keepdims=True))


def isc(components: np.ndarray) -> np.ndarray:
    """(subjects,) the mean correlation of a subject's components with the others' mean."""
    own = zscore(components)
    return (own * zscore(own.sum(0) - own)).mean((1, 2))
