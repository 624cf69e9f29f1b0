"""The command `cash-core`. Each subcommand is a module with `add_arguments` and `main`."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Sequence

from .._engine import __version__
from .._running.signals import Terminated
from .._spec.errors import NeedsArgumentError
from . import advise, bench, demo, export, replay, report, run, status

__all__ = ["main"]

_COMMANDS = {
    module.__name__.rpartition(".")[2]: module
    for module in (demo, replay, advise, run, status, report, export, bench)
}


_EXTRAS = {name: name for name in ("torch", "sklearn", "tensorboard", "optuna")} | {
    "google": "tensorboard",
    "distributed": "dask",
    "dask_jobqueue": "slurm",
}


def parser() -> argparse.ArgumentParser:
    whole = argparse.ArgumentParser(
        prog="cash-core",
        description="Finds the best candidate at the least training cost, and says how sure it is.",
    )
    whole.add_argument("--version", action="version", version=f"cash-core {__version__}")
    commands = whole.add_subparsers(dest="name", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        about = module.__doc__ or ""
        module.add_arguments(
            commands.add_parser(
                name, help=about.partition("\n")[0], description=about, allow_abbrev=False
            )
        )
    return whole


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 after any result, certified or not; 1 if a run broke; 2 for bad input."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A run's name may hold letters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    # What follows `run ... --` belongs to the user's script, whatever it looks like.
    split = words.index("--") if words[:1] == ["run"] and "--" in words else len(words)
    arguments = parser().parse_args(words[:split], argparse.Namespace(command=words[split + 1 :]))
    try:
        _COMMANDS[arguments.name].main(arguments)
        sys.stdout.flush()
    except NeedsArgumentError as error:
        print(f"cash-core {arguments.name}: {error.with_flags()}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        # Its reader, such as `head`, has had enough. Python would flush once more at its exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (ValueError, OSError, RuntimeError, MemoryError) as error:
        print(f"cash-core {arguments.name}: {error}", file=sys.stderr)
        return 1 if isinstance(error, RuntimeError) else 2
    except ModuleNotFoundError as error:
        extra = _EXTRAS.get((error.name or "").partition(".")[0], "bench")
        print(f"cash-core {arguments.name}: {error}. Install the extra `{extra}`", file=sys.stderr)
        return 2
    except KeyboardInterrupt as stop:
        print(f"cash-core {arguments.name}: {str(stop) or 'stopped'}", file=sys.stderr)
        return 143 if isinstance(stop, Terminated) else 130
    return 0
