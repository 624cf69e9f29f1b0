"""A W&B sweep file, as a space and a command. The meanings are those of W&B's package `sweeps`."""

from __future__ import annotations

import json
import math
import os
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist
from typing import Any

import yaml

from .._spec.ranges import Continuous, Integer
from .._spec.space import Space
from .table_files import read_text

# The search takes the place of the method and of early termination. The others only name things.
_KEYS = {"program", "command", "metric", "parameters", "run_cap", "method", "early_terminate"}
_KEYS |= {"name", "description", "project", "entity"}
_LENGTH = re.compile(r"((num|n|max|total)_)?(train_)?(epochs?|steps)", re.IGNORECASE)
_DEFAULT_COMMAND = ("${env}", "${interpreter}", "${program}", "${args}")
# YAML 1.1 takes 1e-4 for text, and W&B for a number.
_EXPONENT = re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+")


@dataclass(frozen=True)
class _Drawn(Continuous):
    """A distribution, by its quantile function."""

    quantile: Callable[[float], float] = float

    def _from_unit(self, unit: float) -> float:
        return self.quantile(min(max(unit, 1e-12), 1 - 1e-12))


def _numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _numbers(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_numbers, value))
    return float(value) if isinstance(value, str) and _EXPONENT.fullmatch(value) else value


def _quantile(kind: str, given: Mapping[str, Any]) -> Callable[[float], float] | None:
    if kind in ("normal", "log_normal"):
        normal = NormalDist(given.get("mu", 0), given.get("sigma", 1)).inv_cdf
        return normal if kind == "normal" else lambda u: math.exp(normal(u))
    if "uniform" not in kind:
        return None
    low, high = given["min"], given["max"]
    Continuous(low, high, log=kind.endswith("_values"))
    laws: dict[str, Callable[[float], float]] = {
        "uniform": lambda u: low + u * (high - low),
        "log_uniform": lambda u: math.exp(low + u * (high - low)),
        "inv_log_uniform": lambda u: math.exp(-high + u * (high - low)),
        "log_uniform_values": lambda u: low * (high / low) ** u,
        "inv_log_uniform_values": lambda u: low * (high / low) ** u,
    }
    return laws.get(kind)


def _choice(name: str, given: Any) -> Any:
    if not isinstance(given, dict):
        raise ValueError(
            f"the parameter {name} must have value, values, min and max, or parameters"
        )
    if "parameters" in given:
        return {key: _choice(f"{name}.{key}", inner) for key, inner in given["parameters"].items()}
    if "probabilities" in given:
        raise ValueError(f"the parameter {name} has probabilities, which cannot be honoured")
    if "value" in given or "values" in given:
        # A list or a dict is one value here, and no further choice.
        values = [given["value"]] if "value" in given else given["values"]
        return [_Literal(value) if isinstance(value, dict | list) else value for value in values]
    whole = all(isinstance(given.get(end), int) for end in ("min", "max"))
    kind = given.get("distribution", "int_uniform" if whole else "uniform")
    try:
        if kind == "int_uniform":
            return Integer(given["min"], given["max"])
        quantile, step = _quantile(kind.removeprefix("q_"), given), given.get("q", 1.0)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"the parameter {name} needs a sound min and max: {error}") from error
    if quantile is None:
        raise ValueError(
            f"the parameter {name} has the distribution {kind}, which cannot be honoured"
        )

    def rounded(unit: float) -> float:
        return round(round(quantile(unit) / step) * step, 12)  # type: ignore[no-any-return]

    return _Drawn(0, 1, quantile=rounded if kind.startswith("q_") else quantile)


@dataclass(frozen=True)
class _Literal:
    value: Any

    def __repr__(self) -> str:
        return repr(self.value)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    return value.value if isinstance(value, _Literal) else value


class SweepFile:
    def __init__(self, path: Path) -> None:
        try:
            given = _numbers(yaml.safe_load(read_text(path)))
        except yaml.YAMLError as error:
            raise ValueError(f"{path} is not YAML: {error}") from error
        metric = given.get("metric") if isinstance(given, dict) else None
        if not isinstance(metric, dict) or "name" not in metric or not given.get("parameters"):
            raise ValueError(f"{path} needs parameters, and a metric with a name")
        refused = [
            *given.keys() - _KEYS,
            *(f"metric.{key}" for key in metric.keys() - {"name", "goal"}),
        ]
        refused += ["method: custom"] * (given.get("method") == "custom")
        if refused:
            raise ValueError(f"{path} has {', '.join(sorted(refused))}, which cannot be honoured")
        self.metric, self.direction = str(metric["name"]), metric.get("goal", "minimize")
        self.trainings: int | None = given.get("run_cap")
        self.command = [str(word) for word in given.get("command") or _DEFAULT_COMMAND]
        self.program = given.get("program")
        choices = {name: _choice(name, own) for name, own in given["parameters"].items()}
        self.space = Space(choices)
        lengths = [
            (name, own[0])
            for name, own in choices.items()
            if _LENGTH.fullmatch(name) and isinstance(own, list) and len(own) == 1
            if type(own[0]) is int and own[0] > 0
        ]
        # The parameter that says how long to train, if there is just one, and its value.
        self.length_name: str | None
        self.length_name, self.length = lengths[0] if len(lengths) == 1 else (None, 1)
        self.words(self.settings(self.space.sample(1)[0], 1), path)

    def __getstate__(self) -> dict[str, Any]:
        """Workers have no use for the space, whose functions cannot be pickled."""
        return vars(self) | {"space": None}

    def settings(self, config: dict[str, Any], fidelity: float) -> dict[str, Any]:
        return _plain(config | ({self.length_name: fidelity} if self.length_name else {}))  # type: ignore[no-any-return]

    def words(self, settings: dict[str, Any], json_file: Path) -> list[str]:
        pairs = [f"{name}={value}" for name, value in settings.items()]
        macros = {
            "env": [],
            "interpreter": [sys.executable],
            "args": [f"--{pair}" for pair in pairs],
            "args_no_hyphens": pairs,
            "args_append_hydra": [f"+{pair}" for pair in pairs],
            "args_override_hydra": [f"++{pair}" for pair in pairs],
            "args_no_equals": [w for name, v in settings.items() for w in (f"--{name}", str(v))],
            "args_no_boolean_flags": [
                f"--{name}" if value is True else f"--{name}={value}"
                for name, value in settings.items()
                if value is not False
            ],
            "args_json": [json.dumps(settings)],
            "args_json_file": [str(json_file)],
        } | ({"program": [str(self.program)]} if self.program else {})

        def filled(word: str) -> list[str]:
            word = re.sub(r"\$\{envvar:(\w*)\}", lambda m: os.environ.get(m[1], m[0]), word)
            macro = re.fullmatch(r"\$\{(.*)\}", word)
            if macro and macro[1] not in macros:
                raise ValueError(f"the command has {word}, for which the sweep file gives nothing")
            return macros[macro[1]] if macro else [word]

        return [own for word in self.command for own in filled(word)]
