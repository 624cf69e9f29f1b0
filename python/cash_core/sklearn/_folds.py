"""Fitting and scoring one candidate on a fold, with some amount of the resource."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn import ensemble
from sklearn.base import clone
from sklearn.utils import _safe_indexing, get_tags

from .._spec.arguments import Integers

SAMPLES = "n_samples"
_GROWN_BY_TREES = (
    *(ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
    *(ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor),
    *(ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor),
)
_GROWN_BY_ITERATIONS = (
    ensemble.HistGradientBoostingClassifier,
    ensemble.HistGradientBoostingRegressor,
)
# Above this many samples, early_stopping="auto" is on.
_STOPS_EARLY_ABOVE = 10_000


def warm_start_is_sound(model: Any, resource: str, samples: int) -> bool:
    """Whether raising the resource and fitting again gives what one long fit would. It does not for
    solvers such as `SGDClassifier`, which start their count and their step sizes afresh."""
    # A generator that is passed in moves on with each fit.
    if isinstance(getattr(model, "random_state", None), np.random.RandomState):
        return False
    if type(model) in _GROWN_BY_TREES:
        return resource == "n_estimators" and getattr(model, "n_iter_no_change", None) is None
    if type(model) in _GROWN_BY_ITERATIONS and resource == "max_iter":
        stops = (
            samples > _STOPS_EARLY_ABOVE if model.early_stopping == "auto" else model.early_stopping
        )
        return not stops and model.max_features == 1
    return False


def nested_order(rows: Integers, classes: Any, rng: np.random.RandomState) -> Integers:
    """The rows shuffled so that every prefix has each class, in about its true share."""
    rows = rng.permutation(rows)
    if classes is None:
        return rows
    places = np.zeros(len(rows))
    for label in np.unique(classes):
        members = classes[rows] == label
        places[members] = np.linspace(0, 1, members.sum(), endpoint=False)
    return np.asarray(rows[np.argsort(places, kind="stable")])


def length(data: Any) -> int | None:
    if getattr(data, "shape", None):
        return int(data.shape[0])
    return len(data) if isinstance(data, list | tuple) else None


class Fitted(NamedTuple):
    """One fold. `model` is kept only for a warm start."""

    test_score: float
    train_score: float
    fit_time: float
    score_time: float
    model: Any = None
    error: Exception | None = None


@dataclass
class Folds:
    estimator: Any
    X: Any
    y: Any
    fit_params: Mapping[str, Any]
    score_params: Mapping[str, Any]
    scorer: Any
    # For each fold: its training rows, the same in nested order, and its test rows.
    splits: list[tuple[Integers, Integers, Integers]]
    resource: str
    train_scores: bool

    def _part(self, model: Any, rows: Integers, train: Integers) -> tuple[Any, Any]:
        cells = _safe_indexing(self.X, rows)
        if get_tags(model).input_tags.pairwise:
            cells = _safe_indexing(cells, train, axis=1)
        return cells, None if self.y is None else _safe_indexing(self.y, rows)

    def _of_rows(self, params: Mapping[str, Any], rows: Integers) -> dict[str, Any]:
        samples = length(self.X)
        return {
            n: _safe_indexing(v, rows) if length(v) == samples else v for n, v in params.items()
        }

    def fit(self, fold: int, params: Mapping[str, Any], amount: int, warm: Any) -> Fitted:
        train, nested, test = self.splits[fold]
        samples = length(self.X) or 0
        model = warm
        if model is None:
            model = clone(self.estimator).set_params(**clone(dict(params), safe=False))
        if self.resource != SAMPLES:
            model.set_params(**{self.resource: amount})
        elif amount < samples:
            train = np.sort(nested[: max(1, len(train) * amount // samples)])
        if keep := warm_start_is_sound(model, self.resource, len(train)):
            model.set_params(warm_start=True)
        cells, targets = self._part(model, train, train)
        extra = self._of_rows(self.fit_params, train)
        started = time.perf_counter()
        try:
            model.fit(cells, **extra) if targets is None else model.fit(cells, targets, **extra)
            fitted = time.perf_counter()
            score = self._score(model, test, train)
            times = fitted - started, time.perf_counter() - fitted
            own = self._score(model, train, train) if self.train_scores else np.nan
        except Exception as error:
            return Fitted(np.nan, np.nan, time.perf_counter() - started, 0.0, error=error)
        return Fitted(score, own, *times, model if keep else None)

    def _score(self, model: Any, rows: Integers, train: Integers) -> float:
        cells, targets = self._part(model, rows, train)
        extra = self._of_rows(self.score_params, rows)
        data = (cells,) if targets is None else (cells, targets)
        return float(self.scorer(model, *data, **extra))
