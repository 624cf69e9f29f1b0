"""The options of `run` that say where scripts run."""

from __future__ import annotations

import argparse
from contextlib import ExitStack
from typing import Any


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("where scripts run")
    add, where = group.add_argument, group.add_mutually_exclusive_group().add_argument
    add(
        "--workers",
        type=int,
        help="scripts to run at once (default: 1, or a Dask cluster's threads)",
    )
    add("--gpus-per-job", type=int, metavar="N", help="default: 1, or all for a lone local worker")
    where("--scheduler", metavar="ADDRESS", help="use the Dask cluster at this address")
    where("--slurm", action="store_true", help="start that many workers as SLURM jobs")
    add(
        "--sbatch",
        action="append",
        default=[],
        metavar="OPTION",
        help="such as --sbatch=--partition=gpu",
    )
    add(
        "--host",
        help="with --slurm, the address at which nodes reach this machine (default: its name)",
    )


def remote(arguments: argparse.Namespace) -> bool:
    return bool(arguments.scheduler or arguments.slurm)


def _slurm(arguments: argparse.Namespace) -> Any:
    from ._slurm import Slurm

    gpus = [f"--gres=gpu:{arguments.gpus_per_job}"] if arguments.gpus_per_job else []
    return Slurm(arguments.workers or 1, [*gpus, *arguments.sbatch], arguments.host)


def run_arguments(arguments: argparse.Namespace, stack: ExitStack) -> dict[str, Any]:
    """Those of `Eliminator.run`. The cluster is let go with the `stack`."""
    if (arguments.sbatch or arguments.host) and not arguments.slurm:
        raise ValueError("--sbatch and --host need --slurm")
    if not remote(arguments):
        workers = 1 if arguments.workers is None else arguments.workers
        return {
            "workers": workers,
            "gpus_per_job": arguments.gpus_per_job,
            "timeout": arguments.timeout,
        }
    if arguments.scheduler and arguments.gpus_per_job is not None:
        raise ValueError(
            "a Dask cluster's workers keep the GPUs that they were "
            "started with: drop --gpus-per-job"
        )
    from distributed import Client

    cluster = arguments.scheduler or stack.enter_context(_slurm(arguments))
    client: Any = Client(cluster)  # type: ignore[no-untyped-call]
    return {
        "executor": stack.enter_context(client),
        "workers": None if arguments.slurm else arguments.workers,
    }
