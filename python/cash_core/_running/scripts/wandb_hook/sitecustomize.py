"""Python imports this as a sweep's script starts. It keeps the score that W&B would rank the run
by, that of its summary, in the file that CASH_CORE_SUMMARY names.

It runs in the script's own Python, which may lack cash-core and have any version of W&B. No fault
of its own may reach the script.
"""

import atexit
import functools
import importlib.machinery
import importlib.util
import json
import os
import sys
from contextlib import suppress
from typing import Any


def _find(values: Any, name: str) -> Any:
    """A dotted name may be one key, or several levels."""
    with suppress(Exception):
        return values[name]
    for at in (at for at, letter in enumerate(name) if letter == "."):
        with suppress(Exception):
            if (found := _find(values[name[:at]], name[at + 1 :])) is not None:
                return found
    return None


def _keep(run: Any, values: Any) -> None:
    value = _find(values, os.environ["CASH_CORE_METRIC"])
    # `define_metric(summary="max")` leaves {"max": 0.9}.
    if hasattr(type(value), "keys") and len(keys := [*value.keys()]) == 1:
        value = value[keys[0]]
    kept = {"score": float(value), "files": None}
    with suppress(Exception):
        kept["files"] = None if run.disabled else run.dir
    with open(os.environ["CASH_CORE_SUMMARY"], "w") as file:
        json.dump(kept, file)


def _watch(run: Any, wandb: Any) -> None:
    log, state = run.log, {"open": True}

    @functools.wraps(log)
    def logging(*given: Any, **named: Any) -> Any:
        # For a script that ends without a summary, or whose last value is None.
        with suppress(Exception):
            _keep(run, given[0] if given else named["data"])
        return log(*given, **named)

    def read_summary() -> None:
        if state.pop("open", False):
            # What was logged with a `step` is not in the summary until its row is committed.
            with suppress(Exception):
                log({}, commit=True)
            with suppress(Exception):
                _keep(run, run.summary)

    def after_reading(finish: Any) -> Any:
        @functools.wraps(finish)
        def finishing(*given: Any, **named: Any) -> Any:
            read_summary()
            return finish(*given, **named)

        return finishing

    run.log = logging
    if getattr(wandb, "run", None) is run:
        wandb.log = logging
    for name in ("finish", "_finish"):
        if hasattr(run, name):
            setattr(run, name, after_reading(getattr(run, name)))
    atexit.register(read_summary)


def _wrap_init(wandb: Any) -> None:
    init = wandb.init

    @functools.wraps(init)
    def watching(*given: Any, **named: Any) -> Any:
        run = init(*given, **named)
        with suppress(Exception):
            if "_cash_core" not in vars(run):
                vars(run)["_cash_core"] = True
                _watch(run, wandb)
        return run

    wandb.init = watching


class _AfterImport:
    """W&B is imported only when the script does that, as it reads the environment then."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        others = (finder for finder in sys.meta_path if name == "wandb" and finder is not self)
        spec: Any = next(filter(None, (own.find_spec(name, path, target) for own in others)), None)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def then_wrap(module: Any) -> None:
                execute(module)
                with suppress(Exception):
                    _wrap_init(module)

            spec.loader.exec_module = then_wrap
        return spec


def _run_the_one_that_this_hides() -> None:
    paths = [path for path in sys.path if path != os.path.dirname(__file__)]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", paths)
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if "CASH_CORE_SUMMARY" in os.environ:
    sys.meta_path.insert(0, _AfterImport())
    _run_the_one_that_this_hides()
