"""Fewer columns, for views with many features and no coordinates, or with many samples too."""

from collections.abc import Sequence

import torch
from torch import Tensor

RANK = 500
_SEEDS = 900


def leading_axes(view: Tensor) -> Tensor:
    """(features, RANK) orthonormal axes that hold most of a (time, features) view's variance."""
    noise = torch.randn(len(view), RANK, generator=torch.Generator().manual_seed(0)).to(view)
    courses = torch.linalg.qr(view @ (noise.T @ view).T)[0]
    return torch.linalg.qr((courses.T @ view).T)[0]


def neighbourhoods(views: Sequence[Tensor]) -> Tensor:
    """(features, 1) a stand-in for positions: which of some seed features each is most like.

    It uses only how features go together within a view, and so says nothing about what is shared.
    """
    step = -(-views[0].shape[1] // _SEEDS)
    alike = sum(view[:, ::step].T @ view for view in views)
    assert isinstance(alike, Tensor)
    return alike.argmax(0)[:, None].to(alike)
