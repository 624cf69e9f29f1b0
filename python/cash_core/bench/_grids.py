"""The study of `CashSearchCV`, beside scikit-learn's own searches on its bundled data sets."""

from __future__ import annotations

import itertools
import time
from typing import Any

import numpy as np
import polars as pl
from sklearn import datasets, ensemble, model_selection, svm
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.preprocessing import scale

from ..sklearn import CashSearchCV
from ._trials import Bench, Rows

_EPSILON = 0.005
_CASES = ("digits, SVC, samples", "breast_cancer, boosting, trees", "diabetes, boosting, trees")


def _case(name: str, side: int, seed: int) -> tuple[Any, Any, Any, Any]:
    """The data, the estimator, a grid with `side` values along each axis, and the resource."""
    X, y = getattr(datasets, f"load_{name.partition(',')[0]}")(return_X_y=True)
    if name.endswith("samples"):
        grid: dict[str, Any] = {
            "C": np.geomspace(0.1, 300, side),
            "gamma": np.geomspace(1e-4, 0.1, side),
        }
        return (scale(X), y), svm.SVC(), grid, {}
    kind = (
        ensemble.GradientBoostingRegressor
        if "diabetes" in name
        else ensemble.GradientBoostingClassifier
    )
    grid = {"learning_rate": np.geomspace(0.01, 1, side), "max_depth": np.arange(1, side + 1)}
    model = kind(n_estimators=81, max_features="sqrt", random_state=seed)
    return (X, y), model, grid, {"resource": "n_estimators", "max_resources": 81}


def _searches(name: str, side: int, seed: int) -> Rows:
    data, model, grid, resource = _case(name, side, seed)
    shared = {"cv": model_selection.KFold(3, shuffle=True, random_state=seed), "refit": False}
    full = model_selection.GridSearchCV(model, grid, **shared)
    shared |= resource | {"random_state": seed, "return_train_score": False}
    halving = model_selection.HalvingGridSearchCV(model, grid, **shared)
    rows = []
    for search in (full, halving, CashSearchCV(model, grid, epsilon=_EPSILON, **shared)):
        started = time.process_time()
        search.fit(*data)
        seconds, chosen = time.process_time() - started, {n: search.best_params_[n] for n in grid}
        regret = (
            full.best_score_
            - full.cv_results_["mean_test_score"][full.cv_results_["params"].index(chosen)]
        )
        rows.append(
            {"case": name, "search": type(search).__name__, "seconds": seconds, "regret": regret}
        )
    return rows


def sklearn(bench: Bench) -> None:
    trials = bench.map(
        _searches, itertools.product(_CASES, [bench.size(6, 2)], range(bench.count(20)))
    )
    summary = trials.group_by("case", "search", maintain_order=True).agg(
        pl.mean("seconds").round(1),
        pl.mean("regret").round(4),
        pl.format("{} of {}", (pl.col("regret") > _EPSILON).sum(), pl.len()).alias(
            "more than ε behind"
        ),
    )
    bench.save(trials, summary)
