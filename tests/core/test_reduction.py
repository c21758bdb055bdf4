"""Stage A and the splits of time that judge it."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from neuromvica.core.moments import standardise
from neuromvica.core.reduction import Penalties, Reducer
from neuromvica.core.splits import Clock
from neuromvica.core.summary import summarise


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(60, 400), st.integers(0, 4), st.integers(0, 10**6))
def test_held_out_time_is_clear_of_training_time(length, memory, seed):
    torch.manual_seed(seed)
    clock = Clock((torch.rand(length) < 0.02).cumsum(0), torch.rand(length) < 0.9, memory)
    folds = clock.folds()
    assert torch.equal(sum(fold.test.long() for fold in folds), clock.usable.long())
    for split in [*folds, clock.holdout(4000)]:
        assert split.train.any() and split.test.any()
        assert not clock.neighbours(torch.arange(length))[split.train][:, split.test].any()


@pytest.mark.parametrize("width", [30, 1500])  # a covariance, and a Gram matrix with a coarse basis
@pytest.mark.parametrize("common", [None, 1.0])
def test_filters_give_the_outputs_and_learn_nothing_from_held_out_time(width, common):
    torch.manual_seed(0)
    present, train = torch.ones(3, 120, 1), torch.arange(120) < 80
    present[1, 10:30] = 0
    views = torch.randn(120, 2) @ torch.randn(2, width) + torch.randn(3, 120, width)
    views = standardise(views, present)

    def filters(data):
        summary = summarise(data, present, [width] * 3, torch.arange(width)[:, None].float())
        reduction = Reducer(summary, present, train, 0).fit(Penalties(common, 1.0), 2)
        found = torch.stack([reduction.filters(summary, i, x) for i, x in enumerate(data)])
        torch.testing.assert_close(data @ found, reduction.outputs, atol=1e-3, rtol=0)
        return found

    # Shuffling each view's held-out samples apart removes all that they share.
    shuffled = views.clone()
    for view in shuffled:
        view[80:] = view[80 + torch.randperm(40)]
    torch.testing.assert_close(filters(views).abs(), filters(shuffled).abs(), atol=1e-4, rtol=0)
