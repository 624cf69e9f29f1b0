"""The public names, arguments and flags of the installed package."""

import contextlib
import importlib
import inspect
import io
import re

from cash_core.cli import main

MODULES = ("", ".bench", ".checkpoints", ".cnn", ".proposer", ".sklearn", ".synthetic")
MODULES += (".tables", ".torch", ".loops", ".optuna")
COMMANDS = ("demo", "replay", "advise", "run", "status", "report", "export", "bench")


def _arguments(thing):
    """(name, kind, default) of each argument. A default is None if there is none."""
    try:
        parameters = inspect.signature(thing).parameters.values()
    except (TypeError, ValueError):
        return []
    plain = (type(None), bool, int, float, str, tuple)
    return [
        [
            each.name,
            each.kind.name,
            None
            if each.default is each.empty
            else (repr(each.default) if isinstance(each.default, plain) else "..."),
        ]
        for each in parameters
        if not each.name.startswith("_")
    ]


def _own(thing):
    thing = getattr(thing, "fget", None) or getattr(thing, "func", thing)
    return getattr(thing, "__module__", "").startswith("cash_core")


def names():
    found = {}
    for suffix in MODULES:
        module = importlib.import_module(f"cash_core{suffix}")
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = _arguments(thing)
            for attribute, member in inspect.getmembers(thing) if inspect.isclass(thing) else ():
                if not attribute.startswith("_") and _own(member):
                    found[f"{path}.{attribute}"] = _arguments(member)
    return found


def flags():
    found = {}
    for command in COMMANDS:
        with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
            main([command, "--help"])
        found[command] = sorted(set(re.findall(r"^  (--[\w-]+)", text.getvalue(), re.MULTILINE)))
    return found
