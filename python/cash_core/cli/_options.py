"""The options and the JSON that several subcommands share."""

from __future__ import annotations

import argparse
import json
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from .._results.report.page import page
from .._results.result import Result
from .._spec.envelopes import Bounded, Calibrated, Envelope, PowerLaw
from .._spec.fitted import FittedEnvelope
from .._spec.goals import Measured

_DIRECTION = "default: what the metric's name says"


def _number(text: str) -> float:
    try:
        return int(text) if text.strip().isdecimal() else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number") from None


def numbers(text: str) -> list[float]:
    return [_number(part) for part in text.split(",")]


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _sigma(text: str) -> Any:
    if text == "estimate":
        return text
    values = numbers(text)
    return values[0] if len(values) == 1 else values


def _named(text: str) -> tuple[str, list[float]]:
    name, equals, values = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return name, numbers(values)


def _earlier(text: str) -> dict[str, str]:
    source, _, options = text.rpartition("?")
    if not source or Path(text).exists():
        return {"source": text}
    return {"source": source} | dict(parse_qsl(options))


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def add_search(parser: argparse.ArgumentParser, needs_epsilon: bool = True) -> None:
    add = parser.add_argument
    add(
        "--epsilon",
        type=float,
        required=needs_epsilon,
        help="how far behind the best the answer may be",
    )
    add("--delta", type=float, default=0.05, help="chance of a wrong certificate (default: 0.05)")
    add("--direction", choices=["maximize", "minimize"], help=_DIRECTION)
    add("--sigma", type=_sigma, help="noise: a number, one per rung, or 'estimate'")
    add("--budget", type=float, help="cap on the cost")
    add("--within-top", type=float, metavar="SHARE", help="this share of the pool may end better")
    add(
        "--features", type=_names, metavar="A,B", help="the columns to forecast from (default: all)"
    )
    add("--top-k", type=int, metavar="K", help="find the K best")
    add("--pareto", action="append", metavar="NAME", help="find the trade-off against this metric")
    add("--smallest", metavar="NAME", help="find the good arm that is lowest on this metric")
    add(
        "--limit",
        action="append",
        default=[],
        type=_named,
        metavar="NAME=MOST",
        help="exclude arms above this",
    )
    add("--prior", metavar="COLUMN", help="arms with higher values are tried first")
    add(
        "--like",
        action="append",
        type=_earlier,
        metavar="FILE",
        help="an earlier journal or log to learn from; 'FILE?metric=NAME' says how to read a log",
    )
    add("--envelope", default="learned", help="learned, calibrated, or a saved envelope's file")
    add("--power-law", type=numbers, metavar="G,ALPHA", help="a given envelope, in place of that")
    add(
        "--bounded",
        type=numbers,
        metavar="LOW,HIGH",
        help="the range of an example's score, for a proof",
    )
    add("--save-envelope", metavar="FILE", help="write the fitted envelope, for the next search")
    add("--policy", choices=["best_first", "rounds"], default="best_first")
    add("--shared-seeds", action="store_true", help="repeat n has one random seed for all arms")
    add("--no-resume", action="store_true", help="train every job from scratch")
    add("--seed", type=int, default=0, help="fixes every random choice (default: 0)")
    add_json(parser)


def add_measured(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--noisy",
        action="append",
        default=[],
        type=_named,
        metavar="NAME=SIGMA,TOLERANCE",
        help="a metric that the script measures with noise",
    )


def _exactly(count: int, flag: str, values: list[float]) -> list[float]:
    if len(values) != count:
        raise ValueError(f"{flag} takes {count} number(s), got {values}")
    return values


def _envelope(arguments: argparse.Namespace) -> Envelope | None:
    if arguments.power_law:
        return PowerLaw(*_exactly(2, "--power-law", arguments.power_law))
    if arguments.bounded:
        return Bounded(*_exactly(2, "--bounded", arguments.bounded))
    named = {"learned": None, "calibrated": Calibrated()}
    chosen = arguments.envelope
    return named[chosen] if chosen in named else FittedEnvelope.load(chosen)


def search_arguments(arguments: argparse.Namespace) -> dict[str, Any]:
    names = (
        "epsilon",
        "delta",
        "sigma",
        "budget",
        "seed",
        "policy",
        "shared_seeds",
        "features",
        "within_top",
        "like",
    )
    noisy = getattr(arguments, "noisy", [])
    return {
        name: getattr(arguments, name) for name in (*names, "top_k", "pareto", "smallest", "prior")
    } | {
        "resume": not arguments.no_resume,
        "envelope": _envelope(arguments),
        "constraints": {name: _exactly(1, "--limit", most)[0] for name, most in arguments.limit},
        "metrics": {name: Measured(*_exactly(2, "--noisy", pair)) for name, pair in noisy},
    }


def check_report(path: Path | None) -> None:
    """The suffix keeps a slip of the hand from overwriting a log or a journal."""
    if path is not None and path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"the report's name must end in .html, got {path}")


def write_report(
    path: Path | None, result: Result, findings: Sequence[str] = (), refutation: str = ""
) -> None:
    if path is not None:
        path.write_text(page(result, findings, refutation), encoding="utf-8", errors="replace")
        print(f"Wrote the report {path}.", file=sys.stderr)


def save_envelope(arguments: argparse.Namespace, result: Result) -> None:
    if arguments.save_envelope and result.envelope is None:
        print("There is no fitted envelope to save.", file=sys.stderr)
    elif arguments.save_envelope and result.envelope is not None:
        result.envelope.save(arguments.save_envelope)


def verdict(result: Result) -> dict[str, Any]:
    names = ("best", "score", "certified", "proved", "risk", "gap", "cost", "basis", "stop_reason")
    wider = ("top", "front", "certified_top", "assumptions", "fidelity", "gain", "retrain_score")
    return {name: getattr(result, name) for name in (*names, *wider)}


def print_json(fields: dict[str, Any]) -> None:
    print(json.dumps(_finite(fields), default=str, allow_nan=False))


def _finite(value: Any) -> Any:
    """JSON has no infinity or NaN, so they become null."""
    if isinstance(value, dict):
        return {name: _finite(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
