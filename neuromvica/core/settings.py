"""What a fit is asked to do."""

from collections.abc import Callable
from dataclasses import dataclass

# Called with a new description, or None to keep the last, and the fraction of that work done.
Progress = Callable[[str | None, float], None]


def silent(description: str | None, fraction: float) -> None:
    """A `Progress` that shows nothing."""


@dataclass(frozen=True)
class Settings:
    """The estimator's arguments, checked.

    `n_components` is None for a choice from the data. So is `use_maps`, which says whether maps
    guide stage B, and which a refit takes from its model.
    """

    n_components: int | None
    mixing: str
    seed: int
    max_components: int
    max_steps: int
    n_blocks: int | None
    learning_rate: float
    use_maps: bool | None = None


class RankError(ValueError):
    """A view has fewer dimensions than the components asked for."""

    def __init__(self, rank: int, view: int = 0) -> None:
        super().__init__(rank, view)
        self.rank, self.view = rank, view
