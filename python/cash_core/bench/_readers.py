"""NATS-Bench and JAHS-Bench-201, as the (curves, arms) that `CurveTable` takes."""

from __future__ import annotations

import bz2
import os
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

_PLAIN_TYPES = {
    ("collections", "OrderedDict"),
    ("numpy", "dtype"),
    ("numpy.core.multiarray", "scalar"),
    ("numpy._core.multiarray", "scalar"),
}
_JAHS_FILES = ("train_set.pkl.gz", "valid_set.pkl.gz", "test_set.pkl.gz")


class _PlainUnpickler(pickle.Unpickler):
    """Builds only containers and numbers, so that a file cannot run code."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _PLAIN_TYPES:
            raise pickle.UnpicklingError(f"it holds a {module}.{name}, which is not plain data")
        return super().find_class(module, name)


def _unpickle(path: Path) -> Any:
    with bz2.open(path) as file:
        try:
            return _PlainUnpickler(file).load()
        except (pickle.UnpicklingError, EOFError, OSError) as error:
            raise ValueError(f"{path} is not a NATS-Bench file: {error}") from error


def _nats_records(path: Path) -> Iterator[dict[str, Any]]:
    """For each architecture, its results by the length of training."""
    if path.is_dir():
        files = path.glob("[0-9]*.pickle.pbz2")
        yield from map(_unpickle, sorted(files, key=lambda file: int(file.name.split(".")[0])))
        return
    whole = _unpickle(path)
    if not isinstance(whole, dict) or "arch2infos" not in whole:
        raise ValueError(f"{path} holds no 'arch2infos': give the whole benchmark, or its folder")
    yield from (whole["arch2infos"][index] for index in sorted(whole["arch2infos"]))


def _nats_curve(run: dict[str, Any]) -> dict[str, Any]:
    accuracy, epochs = run["eval_acc1es"], range(run["epochs"])
    # CIFAR-100 and ImageNet16 score their validation half only after the last epoch.
    split = "x-valid" if "x-valid@0" in accuracy else "ori-test"
    seconds = [(run["train_times"] or {}).get(epoch, np.nan) for epoch in epochs]
    return {
        "fidelity": np.arange(1, len(epochs) + 1),
        "score": np.array([accuracy[f"{split}@{epoch}"] for epoch in epochs], float) / 100,
        "cost": np.cumsum(np.array(seconds, float)),
    }


def read_nats_bench(
    path: str | os.PathLike[str], dataset: str = "cifar10-valid", epochs: int = 200
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Reads NATS-Bench, whose topology space is NAS-Bench-201.

    Args:
        path: The folder `NATS-…-simple`, or the one file `NATS-….pickle.pbz2`.
        dataset: "cifar10-valid", "cifar10", "cifar100" or "ImageNet16-120".
        epochs: The length of the runs to read: 12 or 200, or 12 or 90 in the size space.

    Scores are accuracies from 0 to 1, and costs are seconds. The arms have params and flops.
    """
    curves, arms = [], []
    for record in _nats_records(Path(path)):
        results = {int(length): result for length, result in record.items()}
        if epochs not in results:
            raise ValueError(f"epochs must be one of {sorted(results)}, got {epochs}")
        arm, runs = results[epochs]["arch_index"], results[epochs]["all_results"]
        wanted = sorted(key for key in runs if key[0] == dataset)
        if not wanted:
            raise ValueError(f"dataset must be one of {sorted({k[0] for k in runs})}: {dataset!r}")
        curves += [
            pl.DataFrame({"arm": arm, "seed": key[1], **_nats_curve(runs[key])}) for key in wanted
        ]
        first, name = runs[wanted[0]], results[epochs]["arch_str"]
        arms.append((arm, name, first["params"] * 1e6, first["flop"] * 1e6))
    if not arms:
        raise ValueError(f"{path} holds no files like 000000.pickle.pbz2")
    return pl.concat(curves), pl.DataFrame(arms, ["arm", "name", "params", "flops"], orient="row")


def read_jahs_bench(
    folder: str | os.PathLike[str], metric: str = "valid-acc"
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Reads the tabular data of one task of JAHS-Bench-201, such as `metric_data/cifar10`.

    It needs pandas. The files are pickles, which can run code: read only a copy that you trust.
    Each distinct configuration is an arm, and its repeats are seeds. Accuracies are from 0 to 1.
    The arms have their hyperparameters, and the benchmark's size_MB and FLOPS.
    """
    import pandas as pd

    files = [Path(folder, name) for name in _JAHS_FILES if Path(folder, name).exists()]
    if not files:
        raise ValueError(f"{folder} holds none of {_JAHS_FILES}")
    table = pd.concat(map(pd.read_pickle, files), ignore_index=True)
    features, labels = table["features"], table["labels"]
    if metric not in labels:
        raise ValueError(f"metric must be one of {list(labels.columns)}, got {metric!r}")
    choices = [name for name in features.columns if name != "epoch"]
    arm = features.groupby(choices, dropna=False, observed=True).ngroup().to_numpy()
    runs = table["sampling_index"]
    curves = pl.DataFrame(
        {
            "arm": arm,
            "seed": runs.groupby(list(runs.columns)).ngroup().to_numpy(),
            "fidelity": features["epoch"].to_numpy(np.int64),
            "score": labels[metric].to_numpy(float) / (100 if metric.endswith("-acc") else 1),
            "cost": labels["runtime"].to_numpy(float),
        }
    )
    names, first = np.unique(arm, return_index=True)
    known = pd.concat([features[choices], labels[["size_MB", "FLOPS"]]], axis=1).iloc[first]
    return curves, pl.DataFrame({"arm": names, **known.to_dict("list")})
