"""Each test against a closed form, and its error rate on data that are null by construction."""

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.signal import lfilter

from neuromvica.core.moments import standardise
from neuromvica.core.splits import Clock
from neuromvica.stats.agreement import isc_interval, shift_test, step_down
from neuromvica.stats.maps import Slopes, sign_test


def random(seed=0):
    return torch.Generator().manual_seed(seed)


def slow(rng, *shape):
    return torch.tensor(lfilter([0.44], [1, -0.9], rng.normal(size=shape), axis=-2)).float()


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(1, 6))
def test_corrected_p_lies_between_the_plain_p_and_that_of_the_largest_statistic(seed, k):
    draws = torch.randn(101, k, generator=random(seed))
    observed, null = 1.5 * draws[0], draws[1:]
    p = step_down(observed, null)
    plain, single = (
        (1 + (x >= observed).sum(0).double()) / 101 for x in (null, null.amax(1, keepdim=True))
    )
    assert (plain <= p).all() and (p <= single).all() and p.min() == single.min()
    assert (p[observed.argsort()].diff() <= 0).all()


def test_shifts_respect_autocorrelation_and_find_a_weak_signal():
    rng, present = np.random.default_rng(0), torch.ones(6, 300, 1)
    present[0, :100] = 0
    clock = Clock(torch.zeros(300), torch.ones(300, dtype=bool), 10)

    def rejected(signal):
        views = standardise(slow(rng, 6, 300, 3) + signal * slow(rng, 300, 3), present)
        return bool((shift_test(views, present, clock, 99, random())[1] <= 0.05).any())

    assert sum(rejected(0) for _ in range(100)) <= 5
    assert sum(rejected(0.9) for _ in range(20)) >= 18


def test_the_interval_covers_the_true_isc():
    rng, present = np.random.default_rng(0), torch.ones(8, 600, 1)
    truth = 1 / (2 * (1 + 1 / 7)) ** 0.5
    _, low, high = isc_interval(slow(rng, 8, 600, 300) + slow(rng, 600, 300), present)
    assert ((low < truth) & (truth < high)).float().mean() > 0.93 and (high - low).mean() < 0.35


def flip_signs(slopes, sizes, draws):
    own = [
        Slopes(values.numpy(), size[0].numpy()) for values, size in zip(slopes, sizes, strict=True)
    ]
    return sign_test(own, draws, random(), slopes.device)


def test_t_is_students_in_a_large_group_and_absent_features_are_left_out():
    slopes, sizes = torch.randn(25, 2, 30, generator=random()) + 0.5, torch.full((25, 1, 30), 2.0)
    slopes[:3, :, 0] = sizes[:3, :, 0] = slopes[:13, :, 1] = sizes[:13, :, 1] = 0
    found = flip_signs(slopes, sizes, 100)
    expected = stats.ttest_1samp(np.where(sizes > 0, slopes, np.nan), 0, nan_policy="omit")[0]
    expected[:, 1] = np.nan
    np.testing.assert_allclose(found.t, expected, atol=1e-4)
    np.testing.assert_allclose(found.effect[:, 0], 2 * slopes[3:, :, 0].mean(0), rtol=1e-5)
    assert found.freedom == 24 and found.p[:, 1].isnan().all()


def test_sign_flips_hold_the_family_wise_rate_with_few_subjects():
    noise, sizes = torch.randn(400, 8, 2, 50, generator=random()), torch.ones(8, 1, 50)
    smallest = torch.stack([flip_signs(x, sizes, 1000).p.min() for x in noise])
    assert 0.02 < (smallest <= 0.05).float().mean() < 0.075 and smallest.min() >= 1 / 128
