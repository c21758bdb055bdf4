"""The first read of one view: all that stage A needs of it, whatever its width."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from neuromvica.core.coarse import block_sums
from neuromvica.core.moments import inverse_root
from neuromvica.core.products import outer_product, product
from neuromvica.core.stream import WIDEST, Stream

MAX_COMMON = 512  # directions that the common filter can use
# The side beyond which a view is cut down to its leading axes, and the number of those.
_APART, _JOINED = (2500, 1000), (1000, 500)
_SHARPENINGS = 2


@dataclass(frozen=True)
class Form:
    """What stands for a view, in at most `size` columns.

    Attributes
    ----------
    kind
        ``"values"``, their time-by-time ``"gram"`` matrix, or ``"scores"`` on the leading axes.
    """

    kind: str
    size: int

    @classmethod
    def exact(cls, n_samples: int, widths: Sequence[int]) -> "Form":
        """The smaller of the forms that lose nothing."""
        narrow = max(widths) <= max(n_samples, MAX_COMMON)
        return cls("values", max(widths)) if narrow else cls("gram", n_samples)

    @classmethod
    def of(cls, n_samples: int, widths: Sequence[int], joined: bool) -> "Form":
        """An exact form, unless both sides are long. `joined` subjects make time so."""
        form, (most, rank) = cls.exact(n_samples, widths), _JOINED if joined else _APART
        return form if form.size <= most else cls("scores", rank)

    def own(self, width: int) -> "Form":
        """That of one view. A narrow one keeps its values among wide ones' scores."""
        return Form("values", self.size) if self.kind == "scores" and width <= self.size else self


def sketch(
    view: Stream, form: Form, blocks: Tensor | None, only_sums: bool = False
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Read a view for two sets of results, or with `only_sums` for the second.

    The first, in some `form`, depends on no other view: its own features' ``means`` and
    ``deviations``, the ``data``, and for scores the (time, size) ``weights`` of the samples that
    make up each axis. The second has its (blocks, time) ``sums`` over (features,) `blocks`.
    """
    length = len(view.rows)
    # The Gram matrix costs time² a feature, and the other way to the axes 8 · time · their number.
    by_gram = form.kind == "gram" or (form.kind == "scores" and length < 8 * form.size)
    with_gram = by_gram and not only_sums
    count = 0 if blocks is None else int(blocks.max()) + 1
    gram = torch.zeros(length * with_gram, length, device=view.device, dtype=view.dtype)
    sums, values, means, deviations = gram.new_zeros(count, length), [], [], []
    # Adding to a large Gram matrix costs as much as a narrow block's product.
    for block in replace(view, narrowest=WIDEST) if by_gram else view:
        means.append(block.means)
        deviations.append(block.deviations)
        if form.kind == "values":
            values.append(block.values)
        if with_gram:
            gram += outer_product(block.values)
        if blocks is not None:
            sums += block_sums(block.values, blocks[block.columns], count)
    if only_sums:
        return {}, {"sums": sums}
    own = {"means": torch.cat(means), "deviations": torch.cat(deviations)}

    def streamed(courses: Tensor) -> Tensor:
        total = torch.zeros_like(courses)
        for block in view:
            total += product(block.values, product(block.values.T, courses))
        return total

    if form.kind == "scores":
        noise = torch.randn(length, form.size, generator=torch.Generator().manual_seed(0)).to(gram)
        times_gram = (lambda courses: product(gram, courses)) if with_gram else streamed
        own["data"], own["weights"] = _leading(times_gram, noise, 1 + _SHARPENINGS * with_gram)
    else:
        own["data"] = gram if with_gram else torch.cat(values, 1)
    return own, {"sums": sums}


def _leading(
    times_gram: Callable[[Tensor], Tensor], courses: Tensor, rounds: int
) -> tuple[Tensor, Tensor]:
    """Scores on orthonormal axes that hold most of a view's variance, and the axes' weights."""
    for _ in range(rounds):
        courses = torch.linalg.qr(times_gram(courses))[0]
    image = times_gram(courses)
    whitening = inverse_root(product(courses.T, image))
    return product(image, whitening), product(courses, whitening)
