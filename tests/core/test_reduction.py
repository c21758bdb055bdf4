"""Stage A and the splits of time that judge it."""

from itertools import product

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from neuromvica.core.coarse import spatial_blocks
from neuromvica.core.moments import standardise
from neuromvica.core.reduction import Penalties, Reducer
from neuromvica.core.sketch import Form, sketch
from neuromvica.core.splits import Clock
from neuromvica.core.stream import Stream
from neuromvica.core.summary import stack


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


def summary_of(views, present, form):
    streams = [Stream.of(view, rows) for view, rows in zip(views, present, strict=True)]
    blocks = spatial_blocks(torch.arange(views.shape[2])[:, None].float())
    sketches = [own | sums for own, sums in (sketch(x, form, blocks) for x in streams)]
    return stack(streams, sketches, form, present, blocks)


# A covariance, then a Gram matrix and leading axes, each with a coarse basis.
@pytest.mark.parametrize(("width", "scores"), [(30, False), (1500, False), (1500, True)])
@pytest.mark.parametrize("common", [None, 1.0])
def test_filters_give_the_outputs_and_learn_nothing_from_held_out_time(width, scores, common):
    torch.manual_seed(0)
    present, train = torch.ones(3, 120, 1), torch.arange(120) < 80
    present[1, 10:30] = 0
    views = torch.randn(120, 2) @ torch.randn(2, width) + torch.randn(3, 120, width)
    views = standardise(views, present)

    def filters(data):
        summary = summary_of(
            data, present, Form("scores", 120) if scores else Form.exact(120, [width])
        )
        (reduction,) = Reducer(summary, present, train[None], 0).fit([Penalties(common, 1.0)], 2)
        found = [
            reduction.filters(summary, i, reduction.sample_weights(summary, i).T @ x)
            for i, x in enumerate(data)
        ]
        found = torch.stack(found)
        torch.testing.assert_close(data @ found, reduction.outputs, atol=1e-3, rtol=0)
        return found

    # Shuffling each view's held-out samples apart removes all that they share.
    shuffled = views.clone()
    for view in shuffled:
        view[80:] = view[80 + torch.randperm(40)]
    torch.testing.assert_close(filters(views).abs(), filters(shuffled).abs(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("width", [30, 600])
@pytest.mark.parametrize("common", [None, 0.3])
def test_folds_and_penalties_in_one_batch_give_what_each_gives_alone(width, common):
    torch.manual_seed(0)
    present, samples = torch.ones(4, 150, 1), torch.arange(150)
    present[1, 10:30] = 0
    views = standardise(
        torch.randn(150, 2) @ torch.randn(2, width) + torch.randn(4, 150, width), present
    )
    summary = summary_of(views, present, Form.exact(150, [width]))
    trains, penalties = (
        torch.stack([samples < 80, samples > 40]),
        [Penalties(common, x) for x in (0.1, 3)],
    )
    together = Reducer(summary, present, trains, 0).fit(penalties, 2)
    for found, (own, train) in zip(together, product(penalties, trains), strict=True):
        (alone,) = Reducer(summary, present, train[None], 0).fit([own], 2)
        torch.testing.assert_close(found.outputs.abs(), alone.outputs.abs(), atol=1e-2, rtol=0)
