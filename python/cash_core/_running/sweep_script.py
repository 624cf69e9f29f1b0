"""The program of a W&B sweep file as an oracle."""

from __future__ import annotations

import json
import os
from pathlib import Path

import yaml

from .._io.sweep_file import SweepFile
from .._spec.jobs import Job
from .script import Scripts


class SweepOracle:
    """The program gets its settings as from W&B's agent: as arguments, and in `wandb.config`."""

    resumes = False

    def __init__(self, sweep: SweepFile, scripts: Scripts) -> None:
        self._sweep, self._scripts = sweep, scripts

    def __call__(self, job: Job) -> dict[str, float]:
        settings, log = self._sweep.settings(job.config, job.fidelity), self._scripts.log_of(job)
        as_json, as_yaml = log.with_suffix(".json"), log.with_suffix(".yaml")
        as_json.write_text(json.dumps(settings))
        as_yaml.write_text(yaml.safe_dump({name: {"value": v} for name, v in settings.items()}))
        paths = [str(Path(__file__).with_name("wandb_hook")), os.environ.get("PYTHONPATH")]
        environment = {
            "CASH_CORE_METRIC": self._sweep.metric,
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "WANDB_SWEEP_PARAM_PATH": str(as_yaml),
            # Each job would be a run of its own on the server, unless the user wants that.
            "WANDB_MODE": os.environ.get("WANDB_MODE", "offline"),
            "WANDB_DIR": os.environ.get("WANDB_DIR", str(log.parent)),
        }
        return self._scripts.run(job, self._sweep.words(settings, as_json), environment)
