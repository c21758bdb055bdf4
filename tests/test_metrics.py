"""MCC and the Amari distance."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neuromvica.errors import InputError
from neuromvica.metrics import amari_distance, match_components, mcc, segment_matching


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 6))
def test_order_sign_and_scale_are_forgiven(seed, k):
    rng = np.random.default_rng(seed)
    truth, mixing, order = rng.normal(size=(50, k)), rng.normal(size=(k, k)), rng.permutation(k)
    gains = rng.choice([-3, 0.1], k)
    assert mcc(truth, truth[:, order] ** 3 * gains) == pytest.approx(1)
    assert order[match_components(truth, truth[:, order])[0]].tolist() == list(range(k))
    unmixing = gains[:, None] * np.linalg.inv(mixing)[order]
    assert amari_distance(unmixing, mixing) == pytest.approx(0, abs=1e-9)


def test_mixtures_repeats_and_distortions_are_not():
    truth = np.random.default_rng(0).normal(size=(20_000, 2))
    turn = np.array([[1, 1], [1, -1]])
    assert mcc(truth, truth @ turn, "pearson") == pytest.approx(0.5**0.5, abs=0.01)
    assert mcc(truth, truth[:, [0, 0]]) == pytest.approx(0.5, abs=0.01)
    assert mcc(truth, truth[:, :1]) == pytest.approx(0.5)
    assert mcc(truth, truth**3, "pearson") == pytest.approx(3 / 15**0.5, abs=0.03)
    assert amari_distance(turn, np.eye(2)) == 1
    with pytest.raises(InputError, match="same samples"):
        mcc(truth, truth.T)


def test_segment_matching_is_perfect_for_copies_at_chance_for_noise_and_skips_gaps():
    rng = np.random.default_rng(0)
    views = np.concatenate([[rng.normal(size=(300, 4))] * 4, rng.normal(size=(2, 300, 4))])
    views[0, 50:100] = views[5] = np.nan
    shares = segment_matching(views)
    assert shares[:4].tolist() == [1] * 4 and shares[4] < 0.05 and np.isnan(shares[5])
