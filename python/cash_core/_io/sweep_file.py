"""A W&B sweep file, as a space and a command. The meanings are those of W&B's package `sweeps`."""

from __future__ import annotations

import json
import math
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from statistics import NormalDist
from typing import Any

from .._spec.errors import Argument, NeedsArgumentError
from .._spec.spaces.ranges import Continuous, Distribution, Integer, Literal
from .._spec.spaces.space import Space
from .sweep_schema import read_sweep_yaml

_DEFAULT_COMMAND = ("${env}", "${interpreter}", "${program}", "${args}")
# Names that can only mean the length of a training. Under any other group, such as `scheduler` or
# `env`, they may not.
_LENGTH = re.compile(
    r"((trainer|train|training|fit|args|config|cfg|hparams)\.)*"
    r"(((num|max|total)_)?(train_)?epochs?|((num|max|total)_)?train(ing)?_steps|(max|total)_steps"
    r"|total_timesteps|num_boost_round)",
    re.IGNORECASE,
)
# Names that may mean it. Beside a rollout's length, even `epochs` counts passes over one rollout.
_MAYBE_LENGTH = re.compile(r".*(epochs?|steps|iters?|iterations|rounds?|estimators|trees)", re.I)
_ROLLOUT = re.compile(r"(.*\.)?(n_steps|num_steps|rollout.*|horizon)", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
# A key for each level of nesting.
Place = tuple[str, ...]


def _quantile(kind: str, given: Mapping[str, Any]) -> Callable[[float], float]:
    if kind in ("normal", "log_normal"):
        normal = NormalDist(given.get("mu", 0), given.get("sigma", 1)).inv_cdf
        return normal if kind == "normal" else lambda u: math.exp(normal(u))
    low, high = given["min"], given["max"]
    Continuous(low, high, log=kind.endswith("_values"))
    laws: dict[str, Callable[[float], float]] = {
        "uniform": lambda u: low + u * (high - low),
        "log_uniform": lambda u: math.exp(low + u * (high - low)),
        "inv_log_uniform": lambda u: math.exp(-high + u * (high - low)),
        "log_uniform_values": lambda u: low * (high / low) ** u,
        "inv_log_uniform_values": lambda u: low * (high / low) ** u,
    }
    return laws[kind]


def _choice(name: str, given: Mapping[str, Any]) -> Any:
    if "parameters" in given:
        return {key: _choice(f"{name}.{key}", inner) for key, inner in given["parameters"].items()}
    if "value" in given or "values" in given:
        return Literal(map(_whole, given["values"] if "values" in given else [given["value"]]))
    whole = all(isinstance(given.get(end), int) for end in ("min", "max"))
    kind, step = given.get("distribution", "int_uniform" if whole else "uniform"), given.get("q", 1)
    if "min" in given and given["min"] == given["max"] and kind in ("int_uniform", "uniform"):
        return Literal([_whole(given["min"])])
    try:
        if kind == "int_uniform":
            return Integer(_whole(given["min"]), _whole(given["max"]))
        quantile = _quantile(kind.removeprefix("q_"), given)
        quantile(1e-12), quantile(1 - 1e-12)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the parameter {name} needs a sound min and max: {error}") from error
    except OverflowError:
        raise ValueError(
            f"the parameter {name} overflows, as {kind} takes exponents. For the values "
            "themselves, there is log_uniform_values"
        ) from None

    def rounded(unit: float) -> float:
        return float(round(round(quantile(unit) / step) * step, 12))

    own = rounded if kind.startswith("q_") else quantile
    return Distribution(
        lambda units: list(map(own, units.tolist())), own is rounded and step % 1 == 0
    )


def _whole(value: Any) -> Any:
    """W&B's server sends its agent 88 for 88.0."""
    if isinstance(value, dict):
        return {key: _whole(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_whole, value))
    return (
        int(value) if isinstance(value, float) and value % 1 == 0 and abs(value) < 1e21 else value
    )


def _counts(choices: Mapping[str, Any], under: Place = ()) -> Iterator[tuple[Place, int]]:
    """The parameters that have one positive whole value."""
    for name, own in choices.items():
        if isinstance(own, dict):
            yield from _counts(own, (*under, name))
        elif isinstance(own, list) and len(own) == 1 and type(own[0]) is int and own[0] > 0:
            yield (*under, name), own[0]


def _replaced(settings: Mapping[str, Any], place: Place, value: Any) -> dict[str, Any]:
    inner = _replaced(settings[place[0]], place[1:], value) if place[1:] else value
    return {**settings, place[0]: inner}


class SweepFile:
    def __init__(self, path: Path, length: str | None = None) -> None:
        """`length` names the parameter that says how long to train, or is "none"."""
        given = read_sweep_yaml(path)
        metric = given.get("metric", {})
        self.metric: str | None = metric.get("name")
        self.direction: str | None = metric.get("goal")
        self.trainings: int | None = _whole(given.get("run_cap"))
        self.command = [str(word) for word in given.get("command") or _DEFAULT_COMMAND]
        self.program: str | None = given.get("program")
        choices = {str(key): _choice(key, own) for key, own in given["parameters"].items()}
        self.space = Space(choices)
        counts = {".".join(map(str, place)): (place, n) for place, n in _counts(choices)}
        self._candidates = list(filter(_MAYBE_LENGTH.fullmatch, counts))
        if length is None:
            sure = list(filter(_LENGTH.fullmatch, counts))
            passes = len(sure) == 1 and "epoch" in sure[0] and any(map(_ROLLOUT.fullmatch, counts))
            length = sure[0] if len(sure) == 1 and not passes else None
        elif length not in (*counts, "none"):
            raise NeedsArgumentError(
                Argument("length", length),
                f" must name a parameter with one whole value, or be none. {path} has {[*counts]}",
            )
        self.length_name = length if length in counts else None
        self._length_place, self.length = counts.get(length or "", ((), 1))

    def cutting(self) -> str:
        """What a short job does, in a sentence."""
        if self.length_name:
            return (
                f"Short jobs cut {self.length_name}, which is {self.length:,} in a full training. "
                "--length names another parameter, or none."
            )
        maybe = f", such as {' or '.join(self._candidates)}," if self._candidates else ""
        return (
            "No parameter is cut, so every job is a full training. If one"
            f"{maybe} is the length of a training, name it with --length."
        )

    def __getstate__(self) -> dict[str, Any]:
        """Workers have no use for the space, whose functions cannot be pickled."""
        return vars(self) | {"space": None}

    def settings(self, config: dict[str, Any], fidelity: float) -> dict[str, Any]:
        cut = _replaced(config, self._length_place, fidelity) if self._length_place else config
        return dict(_whole(cut))

    def call(
        self, settings: dict[str, Any], json_file: Path, folder: Callable[[], Path]
    ) -> tuple[list[str], dict[str, str]]:
        """The words of the command, and the variables that it sets through ${env}."""
        pairs = [f"{name}={value}" for name, value in settings.items()]
        macros = {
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
        } | ({"program": [self.program]} if self.program else {})

        def filled(word: str) -> list[str]:
            word = word.replace("${folder}", str(folder())) if "${folder}" in word else word
            word = re.sub(r"\$\{envvar:(\w*)\}", lambda m: os.environ.get(m[1], m[0]), word)
            macro = re.fullmatch(r"\$\{(.*)\}", word)
            if macro and macro[1] == "program" and not self.program:
                raise NeedsArgumentError(
                    "the sweep file has no program: give ", Argument("program")
                )
            if macro and macro[1] not in macros:
                raise ValueError(f"the command has {word}, for which the sweep file gives nothing")
            return macros[macro[1]] if macro else [word]

        through_env = self.command[0] == "${env}"
        words = [own for word in self.command[through_env:] for own in filled(word)]
        if through_env and words and words[0].startswith("-"):
            return ["/usr/bin/env", *words], {}
        # This is what /usr/bin/env does, and Windows has none.
        variables = {}
        while through_env and words and (match := _ASSIGNMENT.fullmatch(words[0])):
            variables[match[1]], words = match[2], words[1:]
        if not words:
            raise ValueError("the sweep file's command names nothing to run")
        return words, variables
