"""cash-core inside Optuna: a pruner that says how sure it is. It needs the extra `optuna`."""

try:
    import optuna as _optuna  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "cash_core.optuna needs Optuna: install cash-core with its extra `optuna`", name=error.name
    ) from error

from ._pruner import CashPruner

__all__ = ["CashPruner"]
