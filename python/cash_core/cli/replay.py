"""Replay a search on learning curves that were already run.

CURVES is Parquet or CSV with the columns arm, fidelity and score, and maybe seed and cost.
"""

from __future__ import annotations

import argparse
from typing import Any

import numpy as np

from .._result import Result
from .._wording import amount, describe
from ..tables import CurveTable
from . import _options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("curves", metavar="CURVES")
    add("--arms", metavar="ARMS", help="a table with the column arm and the capacity column")
    add("--capacity", metavar="COLUMN", help="such as params (default: all capacities are equal)")
    add("--fidelities", type=_options.numbers, help="rungs (default: down from the last, by 1.6)")
    add("--logged-costs", action="store_true", help="count cost by the column cost, not fidelity")
    _options.add_search(parser)


def main(arguments: argparse.Namespace) -> None:
    if arguments.arms is not None and arguments.capacity is None:
        raise ValueError("--arms needs --capacity, the column to read from it")
    table = CurveTable(
        arguments.curves,
        arguments.arms,
        capacity=arguments.capacity,
        fidelities=arguments.fidelities,
        direction=arguments.direction,
    )
    logged, search = arguments.logged_costs, _options.search_arguments(arguments)
    result = table.replay(logged_costs=logged, **search)
    _options.save_envelope(arguments, result)
    noisy = arguments.sigma == "estimate" or bool(np.any(arguments.sigma))
    if arguments.json:
        _options.print_json(_options.verdict(result) | outcome(table, result, logged, noisy))
    else:
        print(report(table, result, logged, noisy))


def outcome(table: CurveTable, result: Result, logged: bool, noisy: bool) -> dict[str, Any]:
    return {
        "best": None if result.best is None else table.names[result.best],
        "top": [table.names[arm] for arm in result.top],
        "front": result.front and [table.names[arm] for arm in result.front],
        "cost_fraction": result.cost / table.full_cost(logged),
        "regret": table.regret(result.best, all_seeds=noisy),
        "fidelities": table.fidelities,
    }


def report(table: CurveTable, result: Result, logged: bool = False, noisy: bool = False) -> str:
    fields = outcome(table, result, logged, noisy)
    return (
        f"{describe(result, table.names)}\n"
        f"Cost fraction: {fields['cost_fraction']:.1%} of the {amount(table.full_cost(logged))} "
        f"that training all {len(table):,} arms costs.\n"
        f"Regret: {fields['regret']:.3g}, against the best final score in the table."
    )
