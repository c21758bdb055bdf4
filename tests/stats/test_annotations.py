"""`annotate` finds the planted regressor at its lag, and corrects for the search."""

import numpy as np
import pytest
from scipy.signal import lfilter

from neuromvica import MultiViewICA
from neuromvica.errors import InputError
from neuromvica.metrics import match_components
from neuromvica.stats import annotate

pytestmark = pytest.mark.filterwarnings("ignore::neuromvica.errors.FitWarning")


@pytest.fixture(scope="module")
def fitted(study):
    sources, _, views = study()
    views[:, 50:60] = np.nan
    return MultiViewICA(3, mixing="linear").fit(views, np.repeat([1, 2], 180)), sources


def test_the_planted_pair_is_found_at_its_lag(fitted):
    model, sources = fitted
    early = 1e6 - np.roll(sources[:, 1], -4)
    early[:30] = np.nan
    noise = np.random.default_rng(0).normal(size=360)
    table = annotate(model, {"early": early, "noise": noise})
    (row,) = table[table.significant].itertuples()
    column = match_components(sources, model.shared_response_)[0][1]
    assert (len(table), row.component, row.regressor, row.lag) == (6, column, "early", 4)
    assert row.r < -0.9


def test_unrelated_slow_regressors_are_rarely_significant(fitted):
    noise = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(100, 360, 4)), axis=1)
    tables = [annotate(fitted[0], x, permutations=200, random_state=i) for i, x in enumerate(noise)]
    assert sum(table.significant.any() for table in tables) <= 9
    assert sum((table.z.abs() > 1.96).any() for table in tables) > 80


def test_a_block_design_is_not_its_own_null(study):
    _, maps, views = study(strength=0.5)
    blocks = (np.arange(360) % 24 < 12).astype(float)
    model = MultiViewICA(1, mixing="linear").fit(views + 6 * np.roll(blocks, 3)[:, None] * maps[0])
    row = annotate(model, {"blocks": blocks}, lags=(0, 6)).iloc[0]
    assert row.significant and row.lag == 3


@pytest.mark.parametrize(
    ("regressors", "lags", "message"),
    [
        (np.arange(10), (0, 2), "one row for each"),
        ({"flat": np.ones(360)}, (0, 2), "flat is constant"),
        ({"words": ["a"] * 360}, (0, 2), "not a table of numbers"),
        (np.arange(360), (2, 0), "lags"),
        (np.arange(360), (0, np.inf), "lags"),
        (np.arange(360), (170, 175), "within 160"),
    ],
)
def test_mistakes_are_named(fitted, regressors, lags, message):
    with pytest.raises(InputError, match=message):
        annotate(fitted[0], regressors, lags=lags)
