"""`CashSearchCV`, held against scikit-learn's own searches and checks."""

import pickle

import numpy as np
import pandas as pd
import pytest
from cash_core.sklearn import CashSearchCV
from sklearn.datasets import load_breast_cancer, load_iris, make_classification
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

CANCER, IRIS = load_breast_cancer(return_X_y=True), load_iris(return_X_y=True)


@parametrize_with_checks(
    [
        CashSearchCV(model, {name: [0.1, 1.0]}, cv=2, error_score="raise", random_state=0)
        for model, name in ((Ridge(), "alpha"), (LogisticRegression(), "C"))
    ]
)
@pytest.mark.filterwarnings("ignore")
def test_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_in_a_pipeline_it_finds_what_the_full_grid_does_for_less(n_jobs):
    grid = {"C": np.geomspace(0.01, 1000, 8), "gamma": np.geomspace(1e-4, 10, 8)}
    ours = CashSearchCV(SVC(), grid, cv=3, n_jobs=n_jobs, random_state=0)
    full = GridSearchCV(SVC(), grid, cv=3)
    for search in (ours, full):
        assert make_pipeline(StandardScaler(), search).fit(*CANCER).score(*CANCER) > 0.95
    at = full.cv_results_["params"].index(ours.best_params_)
    assert ours.best_score_ == full.cv_results_["mean_test_score"][at] >= full.best_score_ - 0.005
    table = pd.DataFrame(ours.cv_results_)
    assert table["rank_test_score"][ours.best_index_] == 1
    assert table.query("n_resources == 569")["params"].astype(str).nunique() < 48
    assert pickle.loads(pickle.dumps(ours)).result_.certified


@pytest.mark.parametrize(
    ("model", "resource", "grid", "warm"),
    [
        (RandomForestClassifier(random_state=0), "n_estimators", {"max_depth": [1, None]}, True),
        (
            GradientBoostingClassifier(subsample=0.5, random_state=0),
            "n_estimators",
            {"max_depth": [1, 2]},
            True,
        ),
        (HistGradientBoostingClassifier(random_state=0), "max_iter", {"max_depth": [1, 2]}, True),
        (SGDClassifier(tol=None, random_state=0), "max_iter", {"alpha": [0.1, 1]}, False),
        (
            make_pipeline(StandardScaler(), SGDClassifier(tol=None, random_state=0)),
            "sgdclassifier__max_iter",
            {"sgdclassifier__alpha": [0.1, 1]},
            False,
        ),
    ],
)
def test_a_warm_start_is_used_only_where_it_changes_no_score(model, resource, grid, warm):
    settings = {"resource": resource, "max_resources": 9, "cv": 2, "scoring": "roc_auc"}
    search = CashSearchCV(model, grid, capacity=next(iter(grid)), **settings).fit(*CANCER)
    assert (search.result_.log.filter(fidelity=9)["start"].max() > 0) == warm
    assert search.best_params_[resource] == 9
    cold = cross_val_score(search.best_estimator_, *CANCER, cv=2, scoring="roc_auc")
    assert search.best_score_ == pytest.approx(cold.mean(), abs=1e-12)


def test_poor_candidates_see_few_folds():
    search = CashSearchCV(SVC(), {"C": np.geomspace(1e-3, 1e3, 30)}, random_state=0).fit(*CANCER)
    folds, best = search.cv_results_["n_folds"], search.best_index_
    assert (folds[best], search.cv_results_["rank_test_score"][best]) == (5, 1)
    assert np.array_equal(np.isnan(search.cv_results_["split4_test_score"]), folds < 5)
    assert (folds == 5).sum() < 20


def test_a_candidate_that_needs_more_samples_gets_them():
    search = CashSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 40]}).fit(*IRIS)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()


def test_a_failed_candidate_is_warned_of_and_never_wins():
    with pytest.warns(FitFailedWarning, match="'C': -1"):
        search = CashSearchCV(SVC(), {"C": [-1, 1]}, error_score=5).fit(*IRIS)
    assert search.best_params_ == {"C": 1}
    with pytest.warns(FitFailedWarning), pytest.raises(ValueError, match="Every candidate failed"):
        CashSearchCV(SVC(), {"C": [-1]}).fit(*IRIS)


def test_groups_weights_and_kernels_reach_the_folds():
    X, y = IRIS
    extra = {"groups": np.arange(150) % 3, "sample_weight": 1.0 + y}
    ours, full = (
        kind(SVC(kernel="precomputed"), {"C": [0.01]}, cv=GroupKFold(3)).fit(X @ X.T, y, **extra)
        for kind in (CashSearchCV, GridSearchCV)
    )
    assert ours.best_score_ == full.best_score_


def weighted(model, X, y, sample_weight=None):
    return np.average(model.predict(X) == y, weights=sample_weight)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("scoring", [weighted, ["accuracy"]])
def test_weights_routing_and_masks_are_those_of_the_grid_search(routing, scoring):
    import sklearn
    from sklearn.metrics import accuracy_score, make_scorer
    from sklearn.tree import DecisionTreeClassifier

    X, y = make_classification(200, 5, weights=[0.8], flip_y=0.2, random_state=0)
    mask, tree = np.arange(200) < 120, DecisionTreeClassifier(random_state=0)
    with sklearn.config_context(enable_metadata_routing=routing):
        if routing:
            tree.set_fit_request(sample_weight=True)
            scoring = make_scorer(accuracy_score).set_score_request(
                sample_weight=scoring is weighted
            )
        one = scoring[0] if isinstance(scoring, list) else scoring
        ours, theirs = (
            kind(tree, {"max_depth": [1, 3]}, scoring=own, cv=[(mask, ~mask)]).fit(
                X, y, sample_weight=1 + 9 * y
            )
            for kind, own in ((CashSearchCV, scoring), (GridSearchCV, one))
        )
    assert (ours.best_params_, ours.best_score_) == (theirs.best_params_, theirs.best_score_)


def test_distributions_are_sampled_and_a_capacity_must_be_a_number():
    from scipy.stats import loguniform
    from sklearn.linear_model import RidgeClassifier

    X, y = make_classification(100, random_state=0)
    search = CashSearchCV(RidgeClassifier(), {"alpha": loguniform(0.01, 10)}, n_candidates=5, cv=2)
    assert search.fit(X, y).result_.arms["alpha"].n_unique() == 5
    with pytest.raises(ValueError, match=r"capacity names 'solver'.*a function"):
        CashSearchCV(RidgeClassifier(), {"solver": ["svd"]}, capacity="solver").fit(X, y)
