"""Synthetic sweeps, drawn from a prior that is wider than any one source of real ones.

A curve is an error that falls from chance to a floor. The floor, the pace and each of several
effects (a schedule, overfitting, a late start, divergence) depend on the settings and on chance.
"""

import math

import cash_core as cc
import numpy as np
import polars as pl
from cash_core.bench._tabulated import Tabulated

Rng = np.random.Generator


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def no_columns(arms: int) -> pl.DataFrame:
    return pl.DataFrame({"arm": range(arms)})


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() + 1e-9)


class _Settings:
    """Numbers on 0..1, of which the first acts like a learning rate, and choices."""

    def __init__(self, rng: Rng, arms: int) -> None:
        self.rng, self.arms = rng, arms
        self.numbers = rng.random((int(rng.choice([1, 2, 2, 3, 3, 4, 5, 6, 8, 12])), arms))
        gridded = rng.random() < 0.2
        for column in self.numbers:
            if gridded or rng.random() < 0.15:
                values = rng.integers(2, 9)
                column[:] = (np.floor(column * values) + 0.5) / values
        self.choices = []
        for _ in range(rng.choice([0, 0, 0, 0, 1, 1, 2, 5])):
            count = rng.integers(2, 7) if rng.random() < 0.85 else int(log_uniform(rng, 8, 250))
            shares = rng.dirichlet(np.full(count, rng.choice([1.0, 30.0])))
            self.choices.append(rng.choice(count, arms, p=shares))
        self.rare = rng.random(arms) < log_uniform(rng, 0.01, 0.5) if rng.random() < 0.2 else None

    def effect(self, own: float) -> np.ndarray:
        """A random function of the settings. The share `own` of its spread is each arm's alone."""
        rng, terms = self.rng, []
        for x in self.numbers:
            shapes = (x, (x - rng.random()) ** 2, np.maximum(x - rng.uniform(0.2, 0.8), 0) ** 1.5)
            shape = rng.integers(4)
            wave = np.sin(rng.uniform(2, 8) * x + rng.uniform(0, 7))
            terms.append(shapes[shape] if shape < 3 else wave)
            if shape != 1 and rng.random() < 0.5:
                terms[-1] = -terms[-1]
        terms += [rng.normal(size=column.max() + 1)[column] for column in self.choices]
        terms = [_standard(term) for term in terms]
        for _ in range(rng.choice([0, 0, 1, 3])):
            terms.append(terms[rng.integers(len(terms))] * terms[rng.integers(len(terms))])
        weights = rng.dirichlet(np.full(len(terms), rng.choice([0.4, 2.0]))) ** 0.5
        shared = _standard(weights @ np.array(terms))
        return math.sqrt(1 - own**2) * shared + own * rng.normal(size=self.arms)

    def some(self) -> np.ndarray:
        return self.numbers[self.rng.integers(len(self.numbers))]

    def table(self) -> pl.DataFrame:
        """Users do not always list every setting."""
        columns = {f"x{at}": column for at, column in enumerate(self.numbers)}
        columns |= {f"c{at}": column.astype(str) for at, column in enumerate(self.choices)}
        columns |= {} if self.rare is None else {"rare": self.rare}
        hidden = self.rng.choice([0.0, 0.3, 1.0], p=[0.75, 0.17, 0.08])
        shown = {name: values for name, values in columns.items() if self.rng.random() >= hidden}
        return pl.DataFrame({"arm": np.arange(self.arms)} | shown)


def _ladder(rng: Rng) -> list[int]:
    top = round(log_uniform(rng, 5, 300))
    if top <= 15 and rng.random() < 0.3:
        return list(range(1, top + 1))
    first = 1 if rng.random() < 0.7 else max(1, round(top / log_uniform(rng, 4, 40)))
    return cc.ladder(first, top, rng.choice([1.6, 2, 3, 10], p=[0.76, 0.1, 0.11, 0.03]))[-15:]


def _errors(rng: Rng, settings: _Settings, t: np.ndarray) -> np.ndarray:
    """Without noise, by arm and by `t`, the part of the training that is done. Chance is 1."""
    rate, arms = settings.numbers[0][:, None], settings.arms
    quality = settings.effect(log_uniform(rng, 0.03, 1.0))[:, None]
    level, spread = log_uniform(rng, 0.03, 0.5), log_uniform(rng, 0.04, 0.7)
    floor = level * (np.exp(spread * quality) if rng.random() < 0.6 else 1 + spread / 2 * quality)
    pace = log_uniform(rng, 0.03, 0.8) * settings.effect(log_uniform(rng, 0.03, 1.0))[:, None]
    # Better arms are often slower.
    pace -= rng.choice([0, 1, 1, -0.5]) * rng.uniform(0, 0.6) * quality
    if rng.random() < 0.55:
        pace -= rng.uniform(1, 8) * (rate - 0.5)
        floor += level * rng.uniform(0, 3) * np.maximum(rate - rng.uniform(0.3, 0.8), 0) ** 1.5
    if settings.rare is not None:
        pace += rng.uniform(-0.5, 2.5) * settings.rare[:, None]
        floor -= level * spread * rng.uniform(-1, 4) * settings.rare[:, None]
    since = t[None, :]
    if rng.random() < 0.25:
        by = rng.random(arms) if rng.random() < 0.5 else settings.some()
        delay = log_uniform(rng, 0.02, 0.4) * rng.uniform(2, 30) ** (by[:, None] - 1)
        since = np.maximum(since - delay, 0)
        floor -= level * spread * rng.choice([0, 1]) * rng.random() * by[:, None]
    # Wide networks sit at chance for a while, and then end best.
    if rng.random() < 0.12:
        width = settings.some()[:, None] ** rng.uniform(1, 3)
        floor -= level * spread * rng.uniform(0.5, 4) * width
        onset = rng.uniform(0.1, 0.7) * width * np.exp(rng.uniform(0, 0.2) * pace)
        since = onset / 8 * np.logaddexp(0, 8 * (since - onset) / (onset + 1e-9)) + 1e-9 * since
    done, shape = since / (log_uniform(rng, 0.002, 0.25) * np.exp(pace)), rng.random()
    if shape < 0.06:
        # Still climbing at the end, and about as fast as at the start.
        left = (1 - since ** rng.uniform(0.6, 1.5) / (1 + np.exp(pace - rng.uniform(0, 4)))).clip(0)
    elif shape < 0.38:
        left = np.exp(-(done ** rng.uniform(0.5, 1.2)))
    else:
        left = (1 + done) ** -rng.uniform(0.35, 1.5)
    errors = floor + (1 - floor) * left
    if rng.random() < 0.36:
        late = (1 + np.cos(np.pi * t)) / 2, 1 - t, 0.2 ** ((t > 0.5) * 1 + (t > 0.75)), t < 0.85
        held = log_uniform(rng, 0.1, 4) * level * (rate ** rng.uniform(1, 2) + 0.1)
        errors += held * (late[rng.integers(4)] - rng.uniform(0, 0.4))
    if rng.random() < 0.3:
        onset = log_uniform(rng, 0.05, 0.6) * np.exp(rng.choice([0, 1]) * pace)
        strength = log_uniform(rng, 0.04, 0.6) * level * settings.some()[:, None]
        errors += strength * np.maximum(np.log(t / onset), 0)
    return errors


def _noisy(rng: Rng, errors: np.ndarray, spread: float) -> np.ndarray:
    kind = rng.random()
    if kind < 0.07:
        return errors
    if kind < 0.5:
        return errors + spread * log_uniform(rng, 0.01, 0.25) * rng.normal(size=errors.shape)
    noise = rng.standard_t(rng.choice([2.5, 5, 30]), errors.shape)
    noise = np.abs(noise) if rng.random() < 0.3 else noise
    noise = noise.cumsum(1) / 2 if rng.random() < 0.35 else noise
    size = np.exp(rng.uniform(0, 0.8) * rng.normal(size=(len(errors), 1)))
    size = size * np.linspace(rng.uniform(1, 4), 1, errors.shape[1])
    return errors + spread * log_uniform(rng, 0.01, 0.6) * size * noise


def synthetic(rng: Rng, arms: int) -> Tabulated:
    settings, rungs = _Settings(rng, arms), _ladder(rng)
    t = np.array(rungs) / rungs[-1]
    errors = _errors(rng, settings, t)
    spread = np.quantile(errors[:, -1], 0.3) - errors[:, -1].min() + 1e-4
    errors = _noisy(rng, errors, spread)
    if rng.random() < 0.6:
        errors = errors.clip(0 if rng.random() < 0.3 else -np.inf, 1)
    if rng.random() < 0.05:
        # Arms that never learn predict the commonest class, which beats the others at first.
        stuck = settings.numbers[0] > rng.uniform(0.05, 0.7)
        errors[stuck] = np.quantile(errors[:, rng.integers(len(rungs))], rng.uniform(0, 0.6))
    if rng.random() < 0.02:
        # Copies of a few runs, as when most settings do nothing.
        errors = errors[rng.integers(min(arms, rng.choice([1, 2, 8])), size=arms)]
    if rng.random() < 0.2:
        step = spread * log_uniform(rng, 0.02, 0.7)
        errors = np.round(errors / step) * step
    if rng.random() < 0.08:
        errors = np.minimum.accumulate(errors, 1)
    if rng.random() < 0.3:
        by = settings.numbers[0] if rng.random() < 0.7 else rng.random(arms)
        hot = (by > rng.uniform(0.65, 0.95))[:, None]
        errors = errors - hot * rng.choice([0, 0.3]) * np.abs(errors - errors[:, -1:])
        blown = hot & (t > t[0] ** rng.random((arms, 1)))
        errors = np.where(blown, rng.choice([1.0, 1e6, np.nan]), errors)
    share = log_uniform(rng, 0.015, 0.5)
    return Tabulated(rungs, -errors, settings.table(), float(spread * share), rng.random() > 0.12)


def near_ties(rng: Rng, arms: int) -> Tabulated:
    """Many arms end within a few ε of the best, and until late their scores are far further apart.
    Scores may come in steps, so that a tie for the lead does not show that the lead is the top."""
    settings, rungs = _Settings(rng, arms), np.array(_ladder(rng))
    # Arms with more of this lag further, and may end better.
    size = settings.some()
    final = settings.effect(rng.choice([1.0, rng.uniform(0.3, 1)])) * log_uniform(rng, 0.4, 2)
    final += rng.choice([0, 1, 1]) * rng.uniform(0, 3) * size
    if rng.random() < 0.15:
        final = final.clip(None, np.quantile(final, rng.uniform(0.8, 1)))
    if rng.random() < 0.55:
        step = log_uniform(rng, 0.8, 3)
        final = np.round(final / step + rng.random()) * step
    poor = rng.random(arms) < rng.choice([0, 1, 1]) * rng.uniform(0.1, 0.8)
    final -= poor * rng.exponential(log_uniform(rng, 2, 20), arms)
    lag = rng.uniform(0, 3) * (size - 0.5) + rng.uniform(0.1, 0.6) * settings.effect(rng.random())
    left = (rungs / rungs[0]) ** -rng.uniform(0.2, 0.9)
    # The lag fades out, or lasts until the last rung, as under a schedule that anneals.
    left = np.append(left[:-1] - rng.integers(2) * left[-1], 0)
    scores = final[:, None] - log_uniform(rng, 4, 60) * np.exp(lag)[:, None] * left
    return Tabulated(rungs.tolist(), scores, settings.table(), 1.0, rng.random() > 0.12)


def running_means(rng: Rng, arms: int) -> Tabulated:
    """Means over ever more examples or folds, which are the same for every arm."""
    settings, count = _Settings(rng, arms), round(log_uniform(rng, 5, 4000))
    rungs = np.array(cc.ladder(max(1, round(count / log_uniform(rng, 30, 300))), count, 1.6))
    skill = log_uniform(rng, 0.08, 1.2) * settings.effect(rng.choice([1.0, rng.random()]))
    ease = rng.normal(rng.uniform(-1, 2), rng.uniform(0, 2.5), count)
    scores = skill[:, None] + ease + rng.logistic(size=(arms, count))
    scores = scores > 0 if count > 50 and rng.random() < 0.7 else scores
    means = scores.cumsum(1)[:, rungs - 1] / rungs
    epsilon = float(scores.std() / math.sqrt(count) * log_uniform(rng, 0.2, 2.5))
    pool = settings.table() if rng.random() < 0.5 else no_columns(arms)
    return Tabulated(rungs.tolist(), means, pool, epsilon)


def well_behaved(rng: Rng, arms: int) -> Tabulated:
    """Power laws with normal noise, whose settings say little of the final score. No arm surprises,
    however many are trained."""
    rungs, columns = _ladder(rng), rng.random((rng.integers(1, 4), arms))
    final = rng.normal(size=arms) + rng.uniform(0, 4) * columns[0]
    lag = log_uniform(rng, 1, 30) * (0.1 + columns[0] ** 2) * rng.uniform(rng.random(), 1, arms)
    left = np.array(rungs, float) ** -rng.uniform(0.3, 1)
    scores = final[:, None] - lag[:, None] * (left - left[-1]) / left[0]
    noise = log_uniform(rng, 0.02, 0.5) * rng.normal(size=(arms, rng.choice([1, len(rungs)])))
    pool = pl.DataFrame({f"x{at}": own for at, own in enumerate(columns)})
    return Tabulated(rungs, scores + noise, pool, log_uniform(rng, 0.02, 0.4))
