"""The program of a W&B sweep file as an oracle."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path

import yaml

from ..._io.sweep_file import SweepFile
from ..._spec.jobs import Job
from ...checkpoints import CheckpointStore
from ..calls.attempt import Sourced
from .script import Scripts

# What W&B itself keeps among a run's files.
_OF_WANDB = shutil.ignore_patterns(
    "wandb-*.json*", "config.yaml", "output.log", "requirements.txt", "conda-*.yaml", "diff*.patch"
)


class SweepOracle:
    """The program gets its settings as from W&B's agent: as arguments, and in `wandb.config`."""

    resumes = False

    def __init__(
        self, sweep: SweepFile, metric: str, store: CheckpointStore, scripts: Scripts
    ) -> None:
        self._sweep, self._metric, self.checkpoints, self._scripts = sweep, metric, store, scripts

    def __call__(self, job: Job) -> dict[str, float]:
        settings, log = self._sweep.settings(job.config, job.fidelity), self._scripts.log_of(job)
        as_json, as_yaml, summary = map(log.with_suffix, (".json", ".yaml", ".summary"))
        as_json.write_text(json.dumps(settings))
        as_yaml.write_text(yaml.safe_dump({name: {"value": v} for name, v in settings.items()}))
        summary.unlink(missing_ok=True)
        words, variables = self._sweep.call(settings, as_json, lambda: job.folder)
        environment = {
            # Each job would be a run of its own on the server, unless the user wants that.
            "WANDB_MODE": os.environ.get("WANDB_MODE", "offline"),
            "WANDB_DIR": os.environ.get("WANDB_DIR", str(log.parent)),
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
        } | variables
        paths = [str(Path(__file__).with_name("wandb_hook")), environment["PYTHONPATH"]]
        environment |= {
            "CASH_CORE_METRIC": self._metric,
            "CASH_CORE_SUMMARY": str(summary),
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "WANDB_SWEEP_PARAM_PATH": str(as_yaml),
        }
        return self._scripts.run(job, words, environment, lambda: self._logged(job, summary))

    def _logged(self, job: Job, summary: Path) -> Sourced | None:
        """The run's summary, if it has the score. What the run saved goes to the job's folder."""
        if not summary.exists():
            return None
        kept = json.loads(summary.read_text())
        names = os.listdir(files) if (files := kept["files"]) and os.path.isdir(files) else []
        if set(names) - _OF_WANDB(files, names):
            shutil.copytree(
                files,
                job.folder,
                ignore=_OF_WANDB,
                ignore_dangling_symlinks=True,
                dirs_exist_ok=True,
            )
        numbers = Sourced({self._metric: kept["score"]})
        numbers.source = f"The first score is {kept['score']:g}, read from the run's W&B summary."
        return numbers
