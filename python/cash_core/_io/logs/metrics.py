"""Which column is the score, and which way it is better."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..._spec.errors import Argument, NeedsArgumentError
from ..table_cells import key_of
from .log import RUNS, STEPS, Hints

_LOW = {
    "loss",
    "error",
    "err",
    "perplexity",
    "ppl",
    "mse",
    "rmse",
    "mae",
    "mape",
    "nll",
    "wer",
    "cer",
    "logloss",
    "mlogloss",
    "msle",
    "rmsle",
    "crossentropy",
    "bpc",
    "bpb",
    "fid",
    "eer",
    "losses",
    "errors",
    "bce",
    "smape",
    "brier",
}
_HIGH = {
    "acc",
    "accuracy",
    "f1",
    "auc",
    "auroc",
    "precision",
    "recall",
    "bleu",
    "rouge",
    "reward",
    "iou",
    "miou",
}
_LOW_ALONE = re.compile(
    r"cross.?entropy|(val|valid|eval|test|train|dev)(loss|err)|(?<![a-z])l[12]$"
)
_HIGH_ALONE = re.compile(
    r"(?<![a-z])(map|top_?[15]|dice|psnr|ssim|ndcg|mrr|mcc|rouge[12l]|return)(?![a-z])|[_/]r2$"
)
_OUTCOMES = {
    *(
        "score",
        "value",
        "values",
        "metric",
        "metrics",
        "objective",
        "result",
        "best",
        "final",
        "test",
        "rank",
    ),
    *("state", "status", "done", "pruned", "stopped", "diverged", "winner", "completed", "system"),
    *("cost", "time", "timestamp", "runtime", "duration", "seconds", "date", "datetime", "flos"),
    *("pid", "hostname", "ip", "restore", "checkpoint"),
}
_VALIDATION = {"val", "valid", "validation", "eval", "dev"}
_BOOKKEEPING = re.compile(
    r"seed|cost|lr([-_/].*)?|learning_rate|grad_norm|pid|date|done|hostname|node_ip|total_flos|"
    r"config[/_].*|st_.*|state|status|hp_metric|.*(timestamp|runtime|_per_second|_since_restore|_time)|time(_.*)?"
)


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+\d*", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).casefold()))


def direction_of(metric: str) -> str | None:
    """None unless the name leaves no doubt."""
    words = _words(metric)
    low, high = bool(words & _LOW), bool(words & _HIGH) or key_of(metric) == "score"
    low = low or (not high and bool(_LOW_ALONE.search(metric.casefold())))
    # These name a loss too, as in dice_loss and top1_error.
    high = high or (not low and bool(_HIGH_ALONE.search(metric.casefold())))
    if words & {"neg", "negative", "minus"}:
        # The negative log-likelihood is itself a loss.
        return "maximize" if low and not high else "minimize" if "likelihood" in words else None
    if low == high or "inverse" in words:
        return None
    return "minimize" if low else "maximize"


def is_outcome(name: str) -> bool:
    """Whether a column may say how a run went."""
    return (
        bool(_words(name) & (_LOW | _HIGH | _VALIDATION | _OUTCOMES))
        or direction_of(name) is not None
    )


def may_be_metric(name: str) -> bool:
    return key_of(name) not in (*RUNS, *STEPS) and not _BOOKKEEPING.fullmatch(key_of(name))


def choose_metric(names: Sequence[str], hints: Hints, where: str) -> str:
    """The one that is named; else `score`, the only metric, or the only one of validation."""
    if hints.metric is not None:
        fitting = [n for n in names if n == hints.metric] or [
            n for n in names if key_of(n) == key_of(hints.metric)
        ]
        if len(fitting) != 1:
            raise ValueError(
                f"{where} has no one metric {hints.metric!r}; it has {list(names)[:40]}"
            )
        return fitting[0]
    metrics = list(filter(may_be_metric, names))
    validation = [name for name in metrics if _words(name) & _VALIDATION]
    for fitting in ([name for name in names if key_of(name) == "score"], metrics, validation):
        if len(fitting) == 1:
            return fitting[0]
    if not metrics:
        raise NeedsArgumentError(
            f"{where} has no row with a score, or no column of scores for ", Argument("metric")
        )
    raise NeedsArgumentError(
        f"{where} has several metrics, {metrics[:40]}: choose one with ", Argument("metric")
    )
