"""A stand-in for scikit-learn's `HalvingGridSearchCV`. It needs the extra `sklearn`."""

try:
    import sklearn as _sklearn  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "cash_core.sklearn needs scikit-learn: install cash-core with its extra `sklearn`",
        name=error.name,
    ) from error

from ._search import CashSearchCV

__all__ = ["CashSearchCV"]
