"""The callbacks of scikit-learn 1.9 and later."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def fit_task(search: Any, X: Any, y: Any) -> Iterator[Callable[[], object]]:
    """The whole fit as a task. It gives a function that reports one evaluation as a subtask."""
    if not getattr(search, "_skl_callbacks", None):
        yield lambda: None
        return
    from sklearn.callback._callback_support import callback_management_context

    about = {"estimator": search, "X": X, "y": y}

    def notify() -> None:
        task = root.subcontext(task_name="candidate-evaluation")
        task.call_on_fit_task_begin(**about).call_on_fit_task_end(**about)

    with callback_management_context(search):
        root = search._init_callback_context(max_subtasks=None).call_on_fit_task_begin(**about)
        yield notify
        root.call_on_fit_task_end(**about)
