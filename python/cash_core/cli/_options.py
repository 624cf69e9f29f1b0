"""The options and the JSON that several subcommands share."""

from __future__ import annotations

import argparse
import json
import math
from typing import Any

from .._result import Result


def _number(text: str) -> float:
    try:
        return int(text) if text.strip().isdecimal() else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number") from None


def numbers(text: str) -> list[float]:
    return [_number(part) for part in text.split(",")]


def _sigma(text: str) -> Any:
    if text == "estimate":
        return text
    values = numbers(text)
    return values[0] if len(values) == 1 else values


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def add_search(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--epsilon", type=float, required=True, help="how far behind the best the answer may be")
    add("--delta", type=float, default=0.05, help="chance of a wrong certificate (default: 0.05)")
    add("--direction", choices=["maximize", "minimize"], default="maximize")
    add("--sigma", type=_sigma, default=0.0, help="noise: a number, one per rung, or 'estimate'")
    add("--budget", type=float, help="cap on the cost")
    add("--no-resume", action="store_true", help="train every job from scratch")
    add("--seed", type=int, default=0, help="fixes every random choice (default: 0)")
    add_json(parser)


def search_arguments(arguments: argparse.Namespace) -> dict[str, Any]:
    names = ("epsilon", "delta", "direction", "sigma", "budget", "seed")
    return {name: getattr(arguments, name) for name in names} | {"resume": not arguments.no_resume}


def verdict(result: Result) -> dict[str, Any]:
    names = ("best", "score", "certified", "proved", "gap", "cost", "basis", "stop_reason")
    return {name: getattr(result, name) for name in (*names, "assumptions")}


def print_json(fields: dict[str, Any]) -> None:
    print(json.dumps(_finite(fields), default=str, allow_nan=False))


def _finite(value: Any) -> Any:
    """JSON has no infinity or NaN, so they become null."""
    if isinstance(value, dict):
        return {name: _finite(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
