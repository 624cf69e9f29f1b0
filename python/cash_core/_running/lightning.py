"""What `reporting` does for a Lightning trainer that it finds on the stack of a `fit`."""

from __future__ import annotations

import math
import sys
from contextlib import suppress
from types import FrameType
from typing import Any

from .attempt import MisuseError


def _trainer(frame: FrameType | None) -> Any:
    modules = map(sys.modules.get, ("lightning.pytorch", "pytorch_lightning"))
    kinds = tuple(module.Trainer for module in modules if module is not None)
    while kinds and frame is not None:
        if frame.f_code.co_name == "_run" and isinstance(frame.f_locals.get("self"), kinds):
            return frame.f_locals["self"]
        frame = frame.f_back
    return None


def epochs(frame: FrameType | None, final: float | None) -> float | None:
    """How many have run, if the ladder counts them and the trainer does not validate once in
    each. Counting its reports would then be wrong."""
    trainer = _trainer(frame)
    if trainer is not None and trainer.world_size > 1:
        raise MisuseError(
            f"this Lightning trainer runs on {trainer.world_size} devices, and so starts your "
            "whole program again on each. Pass devices=1, and give the search workers=n"
        )
    if trainer is None or trainer.max_epochs != final or trainer.state.fn != "fit":
        return None
    batches = trainer.num_training_batches
    once = trainer.check_val_every_n_epoch == 1 and trainer.val_check_batch == batches
    if once or not 0 < batches < math.inf:
        return None
    done = trainer.fit_loop.epoch_loop.batch_progress.current.completed
    return float(trainer.current_epoch + done / batches)


def detach_loggers(frame: FrameType | None) -> None:
    """Finalises them now, as the trainer would tell them that a dropped run has failed."""
    if (trainer := _trainer(frame)) is not None:
        for logger in trainer.loggers:
            with suppress(Exception):
                logger.finalize("success")
        trainer.loggers = []
