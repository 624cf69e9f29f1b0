"""Replay a search on a sweep that was already run, and say what it would have saved.

LOG is CSV, Parquet or JSON Lines, long or wide, or what W&B, MLflow, Optuna, Ray Tune, Lightning,
Keras, TensorBoard or Transformers wrote.
"""

from __future__ import annotations

import argparse

from . import _curves, _options
from ._hindsight import findings, outcome, refutation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _curves.add_arguments(parser)
    add = parser.add_argument
    add("--fidelities", type=_options.numbers, help="rungs (default: down from the last, by 1.6)")
    add("--logged-costs", action="store_true", help="count cost by the column cost, not fidelity")


def main(arguments: argparse.Namespace) -> None:
    table, logged = _curves.read(arguments), arguments.logged_costs
    result = table.replay(logged_costs=logged, **_options.search_arguments(arguments))
    fields = outcome(table, result, logged)
    found, wrong = findings(fields, result), refutation(table, result)
    _options.save_envelope(arguments, result)
    _options.write_report(arguments.report, result, [_curves.reading(table), *found], wrong)
    if arguments.json:
        _options.print_json(_options.verdict(result) | fields | {"wrong": bool(wrong)})
    else:
        explained = map(result.explain, _curves.explained(arguments, table))
        print(
            *filter(None, [wrong]),
            _curves.reading(table),
            result,
            "\n".join(found),
            *explained,
            sep="\n\n",
        )
