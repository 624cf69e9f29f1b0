"""The estimator: a search over a grid of parameters, as scikit-learn expects one."""

from __future__ import annotations

import math
import numbers
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid, ParameterSampler, check_cv
from sklearn.model_selection._search import BaseSearchCV
from sklearn.utils import check_random_state, get_tags, indexable
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.parallel import Parallel

from .._eliminator import Eliminator
from .._spec.arguments import floats, integer
from .._spec.ladder import ladder
from .._spec.pool import Pool
from ._callbacks import fit_task
from ._folds import SAMPLES, Folds, length, nested_order
from ._race import Evaluation, Race, Rung, rungs_of
from ._results import cv_results

# By default the first rung is this many factors below the last.
_STEPS_DOWN = 3


class CashSearchCV(BaseSearchCV):  # type: ignore[misc]
    """Finds a candidate whose mean cross-validation score is within `epsilon` of the grid's best.

    The certificate is about the scores that `GridSearchCV` would get on these folds. It says
    nothing of new data: folds overlap, so they are not independent seeds, and are not used as such.

    Args:
        estimator, param_grid, cv, scoring, refit, error_score, return_train_score, n_jobs, verbose:
            As for `HalvingGridSearchCV`.
        resource: "n_samples", or a parameter such as "n_estimators" or "max_iter".
        min_resources: The first rung. By default the last over `factor`³, but no fewer samples than
            two for each class and fold. "smallest" and "exhaust" mean the default.
        max_resources: The last rung. By default all samples.
        factor: The ratio between rungs.
        epsilon: How far behind the best the answer may be, in the unit of `scoring`.
        delta: The chance allowed for a wrong certificate.
        capacity: A parameter's name, or a function of the parameters, that is larger for candidates
            that start slowly. The forecast reads every parameter in any case.
        random_state: Fixes the subsamples and the order of work.
        n_candidates: How many are drawn, if `param_grid` holds distributions.

    Attributes:
        result_: The search's `Result`. Its arms are the candidates of `ParameterGrid(param_grid)`.
        cv_results_: A row for each candidate and rung, with `iter`, `n_resources` and `n_folds`.
        best_estimator_, best_params_, best_score_, best_index_: As for `HalvingGridSearchCV`.

    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> search = CashSearchCV(SVC(), {"C": [0.001, 10]}, random_state=0)
    >>> search.fit(*load_iris(return_X_y=True)).best_params_, search.result_.certified
    ({'C': 10}, True)
    """

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        factor: float = 3,
        resource: str = SAMPLES,
        max_resources: int | str = "auto",
        min_resources: int | str = "auto",
        epsilon: float = 0.005,
        delta: float = 0.05,
        capacity: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        refit: Any = True,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        n_candidates: int = 100,
    ) -> None:
        super().__init__(
            estimator,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.param_grid, self.factor, self.resource = param_grid, factor, resource
        self.max_resources, self.min_resources = max_resources, min_resources
        self.epsilon, self.delta, self.capacity = epsilon, delta, capacity
        self.random_state, self.n_candidates = random_state, n_candidates

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        tags.target_tags.multi_output = get_tags(self.estimator).target_tags.multi_output
        return tags

    def fit(self, X: Any, y: Any = None, **params: Any) -> CashSearchCV:
        """`params` are routed to the splitter, estimator and scorer, as by `GridSearchCV`."""
        X, y = indexable(X, y)
        with fit_task(self, X, y) as notify:
            return self._fit(X, y, params, notify)

    def _fit(self, X: Any, y: Any, params: Any, notify: Callable[[], object]) -> CashSearchCV:
        self.scorer_, self.multimetric_ = check_scoring(self.estimator, self._one_metric()), False
        routed = self._get_routed_params_for_fit(params)
        params, rng = routed.estimator.fit, check_random_state(self.random_state)
        candidates = self._candidates(rng)
        cv, rows = (
            check_cv(self.cv, y, classifier=is_classifier(self.estimator)),
            np.arange(length(X) or 0),
        )
        # A fold may be a mask.
        splits = [
            (rows[train], rows[test]) for train, test in cv.split(X, y, **routed.splitter.split)
        ]
        classes = self._classes(y)
        self.n_splits_ = len(splits)
        rungs = rungs_of(self._amounts(length(X) or 0, classes, candidates), len(splits))
        self.n_resources_ = [rung.amount for rung in rungs]
        self.min_resources_, self.max_resources_ = rungs[0].amount, rungs[-1].amount
        nested = [(train, nested_order(train, classes, rng), test) for train, test in splits]
        folds = Folds(
            self.estimator,
            X,
            y,
            params,
            routed.scorer.score,
            self.scorer_,
            nested,
            self.resource,
            self.return_train_score,
        )
        done = self._search(folds, candidates, rungs, int(rng.randint(2**31)), notify)
        self.cv_results_ = cv_results(done, candidates, folds, self.error_score)
        self.n_candidates_ = [sum(one.rung == rung for one in done) for rung in range(len(rungs))]
        self.n_iterations_ = len(rungs)
        self.best_index_ = max(at for at, one in enumerate(done) if one.arm == self.result_.best)
        if callable(self.refit):
            self.best_index_ = self.refit(self.cv_results_)
        self.best_params_ = self.cv_results_["params"][self.best_index_]
        self.best_score_ = self.cv_results_["mean_test_score"][self.best_index_]
        if self.refit:
            self._refit(X, y, params)
        return self

    def _one_metric(self) -> Any:
        scoring = self.scoring
        if isinstance(scoring, list | tuple | set | dict) and len(scoring) == 1:
            (scoring,) = scoring.values() if isinstance(scoring, dict) else scoring
        if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
            raise ValueError(f"scoring must be one metric, got {self.scoring!r}")
        return scoring

    def _get_scorers(self) -> tuple[Any, str]:
        """The base class routes by this."""
        return check_scoring(self.estimator, self._one_metric()), "score"

    def _candidates(self, rng: np.random.RandomState) -> list[Any]:
        grids = self.param_grid if isinstance(self.param_grid, list | tuple) else [self.param_grid]
        if any(
            hasattr(v, "rvs") for grid in grids if isinstance(grid, Mapping) for v in grid.values()
        ):
            return list(
                ParameterSampler(
                    self.param_grid, integer("n_candidates", self.n_candidates, 1), random_state=rng
                )
            )
        return list(ParameterGrid(self.param_grid))

    def _classes(self, y: Any) -> Any:
        if (
            y is None
            or not is_classifier(self.estimator)
            or type_of_target(y) not in ("binary", "multiclass")
        ):
            return None
        return np.unique(np.ravel(np.asarray(y)), return_inverse=True)[1]

    def _amounts(self, samples: int, classes: Any, candidates: list[Any]) -> list[int]:
        by_samples = self.resource == SAMPLES
        if not by_samples and self.resource not in self.estimator.get_params():
            raise ValueError(
                f"resource must be {SAMPLES!r} or a parameter's name, got {self.resource!r}"
            )
        if any(self.resource in candidate for candidate in candidates):
            raise ValueError(f"the resource {self.resource!r} cannot be in param_grid too")
        if self.max_resources == "auto" and not by_samples:
            raise ValueError(f"the resource {self.resource!r} needs max_resources")
        stated = samples if self.max_resources == "auto" else self.max_resources
        most = integer("max_resources", stated, 1, samples if by_samples else None)
        least = self.min_resources
        if least in ("auto", "smallest", "exhaust"):
            floor = 2 * self.n_splits_ * (1 if classes is None else int(classes.max()) + 1)
            least = min(
                most, max(floor if by_samples else 1, math.ceil(most / self.factor**_STEPS_DOWN))
            )
        return list(map(int, ladder(integer("min_resources", least, 1, most), most, self.factor)))

    def _capacities(self, candidates: list[Any]) -> list[float]:
        if isinstance(self.capacity, str):
            known = self.estimator.get_params()
            if self.capacity not in known:
                raise ValueError(
                    f"capacity must be a parameter of the estimator, got {self.capacity!r}"
                )
            values = [(known | candidate)[self.capacity] for candidate in candidates]
            for value in values:
                if not (value is None or isinstance(value, numbers.Real)):
                    raise ValueError(
                        f"capacity names {self.capacity!r}, whose value "
                        f"{value!r} is no number. Leave "
                        "capacity out, or give a function of the parameters"
                    )
            # None stands for "no limit" in max_depth and its like.
            return [np.finfo(float).max if value is None else value for value in values]
        return [self.capacity(candidate) if self.capacity else 0.0 for candidate in candidates]

    def _search(
        self,
        folds: Folds,
        candidates: list[Any],
        rungs: list[Rung],
        seed: int,
        notify: Callable[[], object],
    ) -> list[Evaluation]:
        search = Eliminator(
            Pool.of(floats("capacity", self._capacities(candidates)), candidates),
            fidelities=[rung.amount * rung.folds for rung in rungs],
            epsilon=self.epsilon,
            delta=self.delta,
            direction="maximize",
            seed=seed,
        )
        with Parallel(n_jobs=self.n_jobs, verbose=self.verbose) as parallel:
            done = Race(
                folds, candidates, rungs, parallel, self.error_score == "raise", notify
            ).run(search)
        self.result_ = search.result()
        if self.result_.best is None:
            error = next((one.error for one in done if one.error), None)
            raise ValueError(
                f"Every candidate failed or scored NaN. The first error: {error!r}"
            ) from error
        return done

    def _refit(self, X: Any, y: Any, params: dict[str, Any]) -> None:
        self.best_estimator_ = clone(self.estimator).set_params(
            **clone(self.best_params_, safe=False)
        )
        started = time.perf_counter()
        self.best_estimator_.fit(*((X,) if y is None else (X, y)), **params)
        self.refit_time_ = time.perf_counter() - started
        if hasattr(self.best_estimator_, "feature_names_in_"):
            self.feature_names_in_ = self.best_estimator_.feature_names_in_
