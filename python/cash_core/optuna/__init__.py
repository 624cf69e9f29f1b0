"""For Optuna: a sampler, a pruner, and searches as studies. It needs the extra `optuna`."""

try:
    import optuna as _optuna  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "cash_core.optuna needs Optuna: install cash-core with its extra `optuna`", name=error.name
    ) from error

from ._export import Mirror, to_study
from ._pruner import CashPruner
from ._sampler import CashSampler

__all__ = ["CashPruner", "CashSampler", "Mirror", "to_study"]
