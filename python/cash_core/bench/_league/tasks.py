"""The tasks, and a run of one: its losses, and the processor time of each step."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from ..._spec.spaces.ranges import Continuous, Integer
from . import boosting, datasets, networks

Config = dict[str, Any]
Loop = Callable[[Config, int], Iterator[float]]


@dataclass(frozen=True)
class Task:
    name: str
    steps: int
    loop: Loop
    ranges: dict[str, Any]
    # Whether it was kept out of all tuning of the library.
    held_out: bool = False

    def run(self, config: Config) -> Iterator[tuple[float, float]]:
        """Each step's loss and seconds. The losses repeat, whatever runs between the steps."""
        torch.set_num_threads(1)
        state, losses = torch.manual_seed(0).get_state(), None
        for _ in range(self.steps):
            torch.set_rng_state(state)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                began = time.process_time()
                losses = losses or self.loop(config, self.steps)
                loss, seconds = next(losses), time.process_time() - began
            state = torch.get_rng_state()
            yield (loss if math.isfinite(loss) else math.nan), seconds


def _log(low: float, high: float) -> Continuous:
    return (Integer if type(low) is type(high) is int else Continuous)(low, high, log=True)


def _trees(library: Callable[..., Iterator[float]], data: Callable[[], Any], **fixed: Any) -> Loop:
    return lambda config, steps: library(data(), fixed, config, steps)


_LIGHTGBM = {
    "learning_rate": _log(0.005, 1.0),
    "num_leaves": _log(2, 128),
    "min_data_in_leaf": _log(2, 200),
    "feature_fraction": Continuous(0.1, 1),
    "bagging_fraction": Continuous(0.3, 1),
    "lambda_l2": _log(1e-3, 100.0),
}
_XGBOOST = {
    "eta": _log(0.005, 1.0),
    "max_depth": Integer(1, 12),
    "min_child_weight": _log(0.1, 50.0),
    "subsample": Continuous(0.3, 1),
    "lambda": _log(1e-3, 100.0),
    "alpha": _log(1e-3, 10.0),
}
_ADAM = {"lr": _log(1e-4, 0.3), "batch": _log(32, 512), "width": _log(8, 256)}
_SGD = _ADAM | {"lr": _log(1e-3, 3.0), "friction": _log(0.01, 1.0), "decay": _log(1e-6, 0.05)}
_DECAY, _DROPOUT = {"decay": _log(1e-5, 1.0)}, {"dropout": Continuous(0, 0.7)}
_COSINE, _DEEP = {"warmup": Continuous(0, 0.4)}, {"layers": Integer(1, 3)}
_ACTIVATION = {"activation": ["relu", "tanh", "gelu"]}

TASKS = {
    task.name: task
    for task in (
        Task(
            "lightgbm_digits",
            50,
            _trees(boosting.lightgbm, datasets.digits, objective="multiclass", num_class=10),
            _LIGHTGBM | {"lambda_l1": _log(1e-3, 10.0)},
        ),
        Task(
            "lightgbm_visits",
            100,
            _trees(boosting.lightgbm, datasets.doctor_visits, objective="poisson"),
            _LIGHTGBM | {"num_leaves": _log(2, 512), "extra_trees": [False, True]},
        ),
        Task(
            "xgboost_terrain",
            80,
            _trees(boosting.xgboost, datasets.terrain),
            _XGBOOST | {"max_bin": _log(16, 512)},
        ),
        Task(
            "xgboost_cancer",
            100,
            _trees(boosting.xgboost, datasets.cancer, objective="binary:logistic"),
            _XGBOOST | {"colsample_bytree": Continuous(0.05, 1)},
        ),
        Task("mlp_digits", 30, networks.classifier, _ADAM | _DECAY | _DROPOUT | _COSINE | _DEEP),
        Task(
            "sgd_mislabelled",
            40,
            networks.mislabelled,
            _SGD | _DROPOUT | {"smoothing": Continuous(0, 0.4)},
        ),
        Task(
            "cnn_digits",
            15,
            networks.convolutional,
            _SGD | _DROPOUT | {"channels": _log(2, 48), "norm": [False, True]},
        ),
        Task(
            "language_model",
            20,
            networks.language,
            _ADAM | _DECAY | _COSINE | {"embedding": _log(2, 48), "context": Integer(1, 8)},
        ),
        Task(
            "fourier_image",
            40,
            networks.image,
            _ADAM | _DEEP | {"frequencies": _log(4, 64), "scale": _log(0.3, 30.0)},
        ),
        Task(
            "lightgbm_patches",
            60,
            _trees(boosting.lightgbm, datasets.patches, objective="binary"),
            _LIGHTGBM | {"max_bin": _log(4, 255)},
            held_out=True,
        ),
        Task(
            "autoencoder",
            25,
            networks.autoencoder,
            _ADAM | _DECAY | _COSINE | _DEEP | _ACTIVATION,
            held_out=True,
        ),
        Task(
            "sklearn_survey",
            30,
            networks.survey,
            {
                "learning_rate_init": _log(1e-4, 1.0),
                "alpha": _log(1e-5, 10.0),
                "batch_size": _log(16, 512),
                "friction": _log(0.01, 1.0),
                "width": _log(4, 128),
                "layers": Integer(1, 3),
                "activation": ["relu", "tanh"],
            },
            held_out=True,
        ),
    )
}
