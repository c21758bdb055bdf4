"""Check the estimators' arguments."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch

from neuromvica.core.settings import Settings
from neuromvica.errors import InputError

MAX_COMPONENTS = 200


@dataclass(frozen=True)
class Options:
    """Training settings. The defaults are meant to be left alone.

    Attributes
    ----------
    max_components
        The most components that ``n_components="auto"`` looks for.
    max_steps
        The most gradient steps for the nonlinear encoders. Held-out time usually stops them first.
    n_blocks
        The depth of the nonlinear encoders. None takes 2 to 12, by the number of samples.
    learning_rate
        Adam's peak step size.
    """

    max_components: int = 40
    max_steps: int = 10_000
    n_blocks: int | None = None
    learning_rate: float = 0.04

    def __post_init__(self) -> None:
        check_count("max_components", self.max_components, 1, MAX_COMPONENTS)
        check_count("max_steps", self.max_steps, 1, 10**7)
        if self.n_blocks is not None:
            check_count("n_blocks", self.n_blocks, 1, 24)
        if not (isinstance(self.learning_rate, Real) and 0 < float(self.learning_rate) <= 1):
            raise InputError(f"learning_rate is {self.learning_rate!r}. Use a number in (0, 1].")


def check_count(name: str, value: Any, least: int, most: int, other: str = "") -> int:
    """`value` as an int, if it is a whole number in range. `other` names what else is allowed."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise InputError(f"{name} is {value!r}. Use {other}a whole number from {least} to {most}.")
    return int(value)


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    """Raise unless `value` is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is {value!r}. Choose from {', '.join(choices)}.")


def make_settings(n_components: Any, mixing: Any, options: Any, random_state: Any) -> Settings:
    """Check the arguments that all contrastive estimators take."""
    automatic = isinstance(n_components, str) and n_components == "auto"
    k = (
        None
        if automatic
        else check_count("n_components", n_components, 1, MAX_COMPONENTS, "'auto' or ")
    )
    check_choice("mixing", mixing, ("auto", "linear", "nonlinear"))
    if not isinstance(options, Options | None):
        raise InputError(f"options is {options!r}. Pass None or a neuromvica.Options.")
    if random_state is None:
        random_state = np.random.default_rng().integers(2**32)
    elif isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    seed = check_count("random_state", random_state, 0, 2**32 - 1)
    return Settings(k, mixing, seed, **asdict(options or Options()))


@contextmanager
def explaining_memory() -> Iterator[None]:
    """Turn a GPU's running out of memory into a `MemoryError` that says what to do."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise MemoryError(
            "The GPU ran out of memory. Views are streamed, but a summary of them all must fit. "
            'Stop other jobs on the card, use fewer samples, or pass device="cpu" (--device cpu).'
        ) from None


def find_device(name: Any) -> torch.device:
    """The device that ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"`` stands for."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    available = ["cpu", *(["cuda"] if gpus else []), *gpus]
    if str(name) == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if str(name) not in available:
        raise InputError(
            f"device is {str(name)!r}. Here the choices are auto, {', '.join(available)}."
        )
    return torch.device(name)
