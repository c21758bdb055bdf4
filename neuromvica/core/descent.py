"""Preconditioned L-BFGS, for parameters that move by relative steps."""

import math
from collections import deque
from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor

State = TypeVar("State")
_HISTORY = 8
_HALVINGS = 12
_PATIENCE, _CRAWL = 10, 100


def minimise(
    state: State,
    size: Tensor,
    move: Callable[[State, Tensor], State],
    cost: Callable[[State], Tensor],
    precondition: Callable[[State, Tensor], Tensor],
    max_iterations: int,
    tolerance: float,
) -> tuple[State, int, bool]:
    """Minimise `cost`, and return the state, the number of iterations and whether they converged.

    `move` applies a step shaped like `size` to a state, differentiably. `precondition` multiplies
    a gradient by an approximate inverse Hessian. The search has converged once the decrease that
    the next step promises is below `tolerance`, or once ten steps together have gained less than
    a hundred times that, as happens along directions that the data leave undetermined.
    """

    def evaluate(at: State) -> tuple[float, Callable[[], Tensor]]:
        """The cost, and what gives its gradient. A step that is refused needs none."""
        step = torch.zeros_like(size, requires_grad=True)
        with torch.enable_grad():
            value = cost(move(at, step))
        return value.item(), lambda: torch.autograd.grad(value, step)[0]

    history: deque[tuple[Tensor, Tensor]] = deque(maxlen=_HISTORY)
    value, differentiate = evaluate(state)
    gradient = differentiate()
    recent: deque[float] = deque(maxlen=_PATIENCE)
    for iteration in range(max_iterations):
        recent.append(value)
        direction, shares = gradient.clone(), []
        for step, change in reversed(history):
            shares.append(step @ direction / (step @ change))
            direction -= shares[-1] * change
        direction = precondition(state, direction)
        for (step, change), share in zip(history, reversed(shares), strict=True):
            direction += (share - change @ direction / (step @ change)) * step
        crawling = len(recent) == _PATIENCE and recent[0] - value < _CRAWL * tolerance
        if crawling or gradient @ direction < tolerance:
            return state, iteration, True

        step = -direction / direction.abs().max().clamp_min(1)
        for _ in range(_HALVINGS):
            trial = move(state, step)
            trial_value, differentiate = evaluate(trial)
            if trial_value < value:
                break
            step = step / 2
        else:
            if not history:  # not even the preconditioned gradient descends: rounding is the limit
                return state, iteration, math.isfinite(value)
            history.clear()
            continue
        trial_gradient = differentiate()
        if step @ (trial_gradient - gradient) > 0:
            history.append((step, trial_gradient - gradient))
        state, value, gradient = trial, trial_value, trial_gradient
    return state, max_iterations, False
