"""Python imports this as a sweep's script starts. It prints the score that goes to W&B."""

import importlib.util
import json
import os
from typing import Any


def _print_the_score(metric: str) -> None:
    run = importlib.import_module("wandb").Run
    log = run.log

    def printing(self: Any, data: dict[str, Any], *more: Any, **named: Any) -> Any:
        if metric in data:
            print("\n" + json.dumps({metric: float(data[metric])}), flush=True)
        return log(self, data, *more, **named)

    run.log = printing


if "CASH_CORE_METRIC" in os.environ and importlib.util.find_spec("wandb"):
    _print_the_score(os.environ["CASH_CORE_METRIC"])
