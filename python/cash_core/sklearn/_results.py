"""The table `cv_results_`, laid out as that of `HalvingGridSearchCV`."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.stats import rankdata

from ._folds import SAMPLES, Fitted, Folds
from ._race import Evaluation


def cv_results(
    done: list[Evaluation], candidates: list[Any], folds: Folds, error_score: float | str
) -> dict[str, Any]:
    by_samples = folds.resource == SAMPLES
    params = [
        candidates[one.arm] | ({} if by_samples else {folds.resource: one.amount}) for one in done
    ]
    results: dict[str, Any] = {
        "iter": np.array([one.rung for one in done]),
        "n_resources": np.array([one.amount for one in done]),
        "n_folds": np.array([len(one.folds) for one in done]),
        "params": params,
    }
    for name in dict.fromkeys(name for candidate in params for name in candidate):
        cells = np.fromiter((candidate.get(name) for candidate in params), object)
        results[f"param_{name}"] = np.ma.array(cells, mask=[name not in c for c in params])
    missing = [Fitted(np.nan, np.nan, np.nan, np.nan)] * len(folds.splits)
    fits = [[*one.folds, *missing[len(one.folds) :]] for one in done]
    ran = np.arange(len(missing)) < results["n_folds"][:, None]
    failed = np.array([[fit.error is not None for fit in row] for row in fits])
    scores = ["test_score", "train_score"] if folds.train_scores else ["test_score"]
    for name in ("fit_time", "score_time", *scores):
        table = np.array([[getattr(fit, name) for fit in row] for row in fits])
        if name in scores:
            table[failed] = np.nan if error_score == "raise" else error_score
            results |= {f"split{fold}_{name}": column for fold, column in enumerate(table.T)}
        results |= {
            f"mean_{name}": table.mean(1, where=ran),
            f"std_{name}": table.std(1, where=ran),
        }
    # A score with more of the resource, or more folds, outranks any with less.
    means = np.array([one.score for one in done])
    merit = results["iter"] * len(done) + rankdata(np.nan_to_num(means), "min")
    ranks = rankdata(-np.where(np.isfinite(means), merit, 0), "min")
    return results | {"rank_test_score": ranks.astype(np.int32)}
