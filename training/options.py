"""Fits the numbers of `trained/options.txt` by an evolution strategy, on whole searches.

Each task is searched twice, with the numbers moved at random one way and the other.
"""

import math
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import rollouts
from tasks import Task

# A wrong answer counts as e to this power times the cost.
_PRICE_OF_ERROR = 3.0
# These may have either sign, and move by about this much. Shares move in their logit, and the rest
# in their logarithm.
_SIGNED = {
    "openers_exponent": 0.15,
    "ucb_beta": 0.3,
    "exploit_chance": 0.08,
    "exploit_progress": 0.3,
    "exploit_cost": 0.1,
    "cost_exponent": 0.2,
    "greed": 0.3,
    "curiosity": 0.4,
    "novelty": 0.5,
    "leap": 0.3,
    "leap_by_chance": 1.0,
    "stay_for_odds": 0.7,
    "stay_to_exploit": 0.25,
    **dict.fromkeys(("begun_early", "begun_late", "paused", "restart"), 0.25),
    **dict.fromkeys(("cost_early", "cost_late", "left_exponent", "below_best"), 0.2),
    "edge_penalty": 0.08,
}
_SHARES = ("shared", "target_noise", "first_noise", "forgetting", "transient_drop", "single")
_SHARES += ("explore", "exploit", "leap_to_top")
_SHARES += ("near_quantile", "failure_quantile", "first_part", "early_without_budget")
# These factors change much for a small move.
_SENSITIVE = ("spread_early", "spread_late", "spread_of_begun", "growth", "tilt")
# The head was trained for the forecast's numbers as they are, so those move less.
_SPREAD, _FORECAST_SPREAD = 0.5, 0.25

# The pairs of searches for one step.
_PAIRS = 48
# These are fitted by values.py, on no table.
OF_THE_SURROGATE = ("scores", "surrogate", "value")

Options = dict[str, float]


def guesses(options: Options) -> Options:
    """The forecast's numbers and its scheduler's, each set by its kind and by no data."""

    def guess(field: str) -> float:
        if field.startswith("by_") or field in ("explore", "exploit"):
            return 0.1
        if field in _SIGNED:
            return 0.5 if field == "cost_exponent" else 0.0
        if field in ("openers", "pooling"):
            return 8.0
        is_part = field.startswith(("least_", "unit_of_l", "prior_v", "inherited"))
        return 0.25 if is_part else 0.5 if field in _SHARES or "sharpness" in field else 1.0

    own = [name for name in options if not name.startswith(OF_THE_SURROGATE)]
    return options | {name: guess(name.split(".")[1]) for name in own}


def read(path: Path) -> Options:
    return {name: float(value) for name, value in map(str.split, path.read_text().splitlines())}


def write(path: Path, options: Options) -> None:
    path.write_text("".join(f"{name} {value:.4g}\n" for name, value in options.items()))


def moved(options: Options, steps: np.ndarray) -> Options:
    def move(name: str, value: float, step: float) -> float:
        group, field = name.split(".")
        if field in _SIGNED:
            return value + _SIGNED[field] * step
        spread = (
            0.15 if field in _SENSITIVE else _FORECAST_SPREAD if group == "forecast" else _SPREAD
        )
        factor = math.exp(step * spread)
        return value * factor / (1 + value * (factor - 1) if field in _SHARES else 1)

    pairs = zip(options.items(), steps.tolist(), strict=True)
    return {name: move(name, value, step) for (name, value), step in pairs}


def _matters(name: str, task: Task) -> bool:
    group, field = name.split(".")
    if group == "restart":
        return (
            task.one_loop
            if field.startswith("stay")
            else (not task.problem.resume or (task.one_loop and field == "cost_exponent"))
        )
    if field == "exploit_cost" and "unit_cost" not in task.arguments:
        return False
    if group == "certifying" and field in ("closing", "openers_exponent"):
        return False
    return group in ("forecast", "low_budget" if task.trainings else "certifying")


def slope(task: Task, options: Options, weights: np.ndarray) -> np.ndarray:
    """A noisy one of the task's loss along each number. NaN for those that it does not use."""
    used = np.array([_matters(name, task) for name in options])
    steps = np.random.default_rng([task.seed, 7]).choice([-1.0, 1.0], len(options)) * used

    def loss(sign: int) -> float:
        cost, place = rollouts.outcome(task, moved(options, sign * steps) | {"weights": weights})
        return math.log(place) if task.trainings else math.log(cost) + _PRICE_OF_ERROR * (place > 1)

    return np.where(used, steps * (loss(1) - loss(-1)) / 2, np.nan)


def descend(
    options: Options,
    slopes: Callable[[Options, range], Iterable],
    seeds: range,
    rates: tuple[float, float],
) -> Options:
    """Stochastic gradient descent, at a rate that falls from the first of `rates` to the second.
    `slopes` gives one for each seed."""
    starts = range(0, len(seeds), _PAIRS)
    for start, rate in zip(starts, np.linspace(*rates, len(starts)), strict=True):
        found = np.array(list(slopes(options, seeds[start : start + _PAIRS])))
        counts = np.maximum(np.isfinite(found).sum(0), _PAIRS / 4)
        options = moved(options, -rate * np.nansum(found, 0) / counts)
    return options
