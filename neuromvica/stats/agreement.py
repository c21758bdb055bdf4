"""How well views agree on each component: the ISC, its interval, and its test."""

import torch
from scipy.stats import t as student
from torch import Tensor

from neuromvica.core.moments import TINY, leave_one_out_isc, paired
from neuromvica.core.products import chunk_size
from neuromvica.core.splits import FOLD_VARIANCE, Clock
from neuromvica.stats.chance import LEVEL

_GROUPS = 12  # of views, and of time, for the jackknife


def view_isc(components: Tensor, present: Tensor) -> Tensor:
    """(views, k) each view's correlation with the others' mean, NaN if it has no partner."""
    scored = paired(present).sum(1) >= 3
    return torch.where(scored, leave_one_out_isc(components, present), torch.nan)


def isc_interval(components: Tensor, present: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """(k,) the mean ISC and its 95% limits, for other stretches of time and other views."""
    middle, margin = fisher_interval(components, present, torch.eye(components.shape[-1]))
    return middle.tanh(), (middle - margin).tanh(), (middle + margin).tanh()


def fisher_interval(
    components: Tensor, present: Tensor, contrasts: Tensor
) -> tuple[Tensor, Tensor]:
    """Some (k, n) contrasts of the components' ISC as Fisher's z, and their 95% margins.

    Time and views are each left out in groups, and the two jackknife variances are added.
    """

    def fisher(kept: Tensor) -> Tensor:
        isc = view_isc(components, present * kept).nanmean(0)
        return isc.clamp(-0.9999, 0.9999).atanh() @ contrasts.to(isc)

    seen, n_views = present.amax(0), len(present)
    blocks = ((seen.cumsum(0) - 1) * _GROUPS // seen.sum()).long()
    ways = [(blocks, _GROUPS)]
    if n_views > 2:
        groups = torch.arange(n_views, device=present.device)[:, None, None] % _GROUPS
        ways.append((groups, min(n_views, _GROUPS)))
    variances = []
    for labels, n in ways:  # a part is NaN if no two views meet without it
        parts = torch.stack([fisher(labels != left) for left in range(n)])
        variances.append((parts - parts.nanmean(0)).square().nanmean(0) * (n - 1))
    total = torch.stack(variances).sum(0) + TINY
    spread = torch.stack([v**2 / (n - 1) for v, (_, n) in zip(variances, ways, strict=True)]).sum(0)
    freedom = (total**2 / spread).nan_to_num(1).clamp(1, 2 * _GROUPS)  # Satterthwaite's
    margin = torch.from_numpy(student.ppf(0.975, freedom.cpu())).to(total) * total.sqrt()
    return fisher(present), margin


def shift_test(
    components: Tensor, present: Tensor, clock: Clock, permutations: int, random: torch.Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """(k,) z scores of the views' agreement, p values corrected over the components, and the ISC
    at which the uncorrected p would be .05.

    The null turns each view round the time axis by its own amount. That keeps every view's
    autocorrelation and the dependence between its components, and breaks only their timing.
    """
    n_views, length, _ = components.shape
    shifts = torch.randint(length, (2 * permutations, n_views), generator=random)
    # With very few views, some draws leave them all aligned, and so are no null.
    apart = (shifts - shifts[:, :1]) % length
    moved = (apart.minimum(length - apart) > clock.memory).any(1)
    shifts = shifts[moved.int().argsort(descending=True, stable=True)[:permutations]]
    shifts = torch.cat([shifts.new_zeros(1, n_views), shifts]).to(components.device)
    sums, pairs = _shifted_products(components, present, shifts)
    sums[0] -= clock.coincidence * pairs[0]
    sums /= pairs.clamp_min(1).sqrt()
    middle, spread = sums[1:].mean(0), sums[1:].std(0, correction=0) + TINY
    z = (sums - middle) / spread
    observed = z[0] / FOLD_VARIANCE**0.5
    needed = middle + spread * z[1:].quantile(LEVEL, 0) * FOLD_VARIANCE**0.5
    # From the correlation between two views to that between one and the mean of its partners.
    r, partners = needed / pairs[0].sqrt() + clock.coincidence, pairs[0] / present.sum()
    level = r * (partners / (1 + (partners - 1) * r.clamp_min(0))).sqrt()
    return observed, step_down(observed, z[1:]), level.clamp_max(1)


def step_down(observed: Tensor, null: Tensor) -> Tensor:
    """(k,) Westfall and Young's family-wise p values, from (draws, k) statistics by chance."""
    rising, order = observed.sort()
    beaten = (null[:, order].cummax(1).values >= rising).sum(0)
    p = ((1 + beaten).double() / (1 + len(null))).flip(0).cummax(0).values.flip(0)
    return p[order.argsort()]


def _shifted_products(components: Tensor, present: Tensor, shifts: Tensor) -> tuple[Tensor, Tensor]:
    """(draws, k) products summed over pairs of views and time, and their (draws, 1) number."""
    both = torch.cat([components, present], -1)
    length, width = both.shape[1:]
    turns = both.repeat(1, 2, 1).flatten(1).unfold(1, length * width, width)
    squares = []
    for draws in shifts.split(max(1, chunk_size(both) // (length * width))):
        total = both.new_zeros(len(draws), length * width)
        for view, own in zip(turns, draws.T, strict=True):
            total += view[own]
        squares.append(total.view(-1, length, width).square().sum(1))
    between = torch.cat(squares) - both.square().sum((0, 1))
    return between[:, :-1], between[:, -1:]
