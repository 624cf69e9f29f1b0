"""What `reporting` needs to know of a Lightning trainer.

Lightning asks installed packages for callbacks whenever a trainer is made. `pyproject.toml` names
`callbacks` for that, which gives one only inside a function that `reporting` wraps.
"""

from __future__ import annotations

import math
import sys
from contextlib import suppress
from typing import Any

from greenlet import getcurrent

from ..calls.attempt import MisuseError


def callback_with(name: str, **hooks: Any) -> Any:
    """Lightning has two package names, and each takes only callbacks of its own class."""
    modules = map(sys.modules.get, ("lightning.pytorch", "pytorch_lightning"))
    bases = tuple(module.Callback for module in modules if module is not None)
    if not bases:
        raise ModuleNotFoundError("import lightning, or pytorch_lightning, before this is called")
    return type(name, bases, hooks)()


def callbacks() -> list[Any]:
    watch = getattr(getcurrent(), "lightning", None)
    if watch is None:
        return []

    def setup(_: Any, trainer: Any, pl_module: Any, stage: str) -> None:
        watch.trainer = trainer

    return [callback_with("CashCore", setup=setup)]


def epochs_done(trainer: Any) -> float:
    batches = trainer.num_training_batches
    done = trainer.fit_loop.epoch_loop.batch_progress.current.completed
    return float(trainer.current_epoch + (done / batches if 0 < batches < math.inf else 1))


class Watch:
    """The trainer that one loop has set up last."""

    def __init__(self, final: float | None) -> None:
        self.trainer: Any = None
        self._final, self._reported = final, False

    def _in(self, call: str) -> bool:
        """Whether it is in this call, and the ladder counts its epochs."""
        trainer = self.trainer
        running = trainer is not None and trainer.state.status == "running"
        return bool(running and trainer.state.fn == call and trainer.max_epochs == self._final)

    def counts(self) -> bool:
        """Whether a report that comes now does. One of a `validate` beside `fit` is no epoch."""
        if self.trainer is not None and self.trainer.world_size > 1:
            raise MisuseError(
                f"this Lightning trainer runs on {self.trainer.world_size} devices, and so starts "
                "your whole program again on each. Pass devices=1, and give the search workers=n"
            )
        self._reported |= self._in("fit")
        return not self._in("validate") or bool(self.trainer.current_epoch and not self._reported)

    def epochs(self) -> float | None:
        """How many have run, unless it validates once in each, so that its reports count them."""
        trainer = self.trainer
        if not self._in("fit"):
            return float(trainer.current_epoch) if self._in("validate") else None
        batches = trainer.num_training_batches
        once = trainer.check_val_every_n_epoch == 1 and trainer.val_check_batch == batches
        return None if once or not 0 < batches < math.inf else epochs_done(trainer)

    def detach_loggers(self) -> None:
        """Finalises them now, as the trainer would tell them that a dropped run has failed."""
        if self.trainer is not None:
            for logger in self.trainer.loggers:
                with suppress(Exception):
                    logger.finalize("success")
            self.trainer.loggers = []
