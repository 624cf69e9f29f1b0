"""Boosted trees. Each loop yields a validation loss after every round."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .datasets import Split


def lightgbm(
    data: Split, fixed: dict[str, Any], config: dict[str, Any], steps: int
) -> Iterator[float]:
    import lightgbm as lgb

    options = config | fixed | {"num_threads": 1, "verbose": -1, "bagging_freq": 1, "seed": 0}
    options |= {"force_col_wise": True}
    train = lgb.Dataset(data.x, data.y.ravel(), params=options)
    booster = lgb.Booster(options, train)
    booster.add_valid(lgb.Dataset(data.valid_x, data.valid_y.ravel(), train), "valid")
    for _ in range(steps):
        booster.update()
        yield float(booster.eval_valid()[0][2])


def xgboost(
    data: Split, fixed: dict[str, Any], config: dict[str, Any], steps: int
) -> Iterator[float]:
    import xgboost as xgb

    train, valid = xgb.DMatrix(data.x, data.y), xgb.DMatrix(data.valid_x, data.valid_y)
    booster = xgb.Booster(config | fixed | {"nthread": 1, "seed": 0}, [train, valid])
    for step in range(steps):
        booster.update(train, step)
        yield float(booster.eval(valid).rpartition(":")[2])
