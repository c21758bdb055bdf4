"""A sequence whose items are made when they are asked for, so that only one need be in memory."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, overload

Item = TypeVar("Item")

# Bytes up to which users get plain lists of arrays, which they may change in place.
SMALL = 2**28


class Lazy(Sequence[Item]):
    """`make` of each of some `sources`."""

    def __init__(self, make: Callable[[Any], Item], sources: Iterable[Any]) -> None:
        self.make, self.sources = make, list(sources)

    def __len__(self) -> int:
        return len(self.sources)

    @overload
    def __getitem__(self, key: int) -> Item: ...
    @overload
    def __getitem__(self, key: slice) -> "Lazy[Item]": ...
    def __getitem__(self, key: int | slice) -> "Item | Lazy[Item]":
        if isinstance(key, slice):
            return Lazy(self.make, self.sources[key])
        return self.make(self.sources[key])

    def __repr__(self) -> str:
        return f"<{len(self)} items, each read when it is asked for>"

    def pick(self, positions: Iterable[int]) -> "Lazy[Item]":
        """Some of the items."""
        return Lazy(self.make, (self.sources[position] for position in positions))

    def plus(self, source: Any) -> "Lazy[Item]":
        """The sequence with one more item."""
        return Lazy(self.make, [*self.sources, source])
