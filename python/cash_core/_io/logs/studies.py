"""Optuna studies: the object, its SQLite file, or its journal. Only the last needs Optuna."""

from __future__ import annotations

import json
import math
import sqlite3
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..._spec.errors import Argument, NeedsArgumentError
from ..table_files import from_records
from .log import STUDY, Hints, Log, Part

_SPECIAL = {"NAN": math.nan, "INF_POS": math.inf, "INF_NEG": -math.inf}


class _Trial(NamedTuple):
    state: str
    reports: dict[int, float]
    values: list[float]
    params: dict[str, Any]
    user_attrs: dict[str, Any]
    system_attrs: dict[str, Any]


def is_feasible(system_attrs: Mapping[str, Any]) -> bool:
    """Optuna 4 keeps a trial's constraints as one list, and Optuna 5 keeps each under its name."""
    kept = (
        value for name, value in system_attrs.items() if name.partition(":")[0] == "constraints"
    )
    lists = (value if isinstance(value, list | tuple) else [value] for value in kept)
    return all(value is None or value <= 0 for values in lists for value in values)


def _log(name: str, trials: dict[int, _Trial], directions: Sequence[str], hints: Hints) -> Log:
    """Optuna ranks the feasible trials by their values, so a complete one ends at that."""
    run, points, settings = hints.run or "arm", [], []
    only_finals = not any(trial.reports for trial in trials.values())
    for number, trial in trials.items():
        feasible = is_feasible(trial.system_attrs)
        reports = dict(trial.reports if feasible else {})
        if (
            feasible
            and (reports or only_finals)
            and trial.state == "COMPLETE"
            and len(trial.values) == 1
        ):
            reports[max(reports, default=1)] = trial.values[0]
        points += [
            {run: number, "step": step, hints.metric or "value": float(score)}
            for step, score in reports.items()
        ]
        settings.append(
            {f"params_{key}": value for key, value in trial.params.items()}
            | {f"user_attrs_{key}": value for key, value in trial.user_attrs.items()}
            | {"state": trial.state, run: number}
        )
    if not points:
        raise ValueError(f"{name} has no feasible trial with a report, or with one value")
    direction = directions[0].lower() if len(directions) == 1 else None
    curves, known = from_records(name, points), from_records(name, settings)
    return Log(STUDY, [Part(curves)], "step", None, [Part(known)], direction, (), only_finals)


def _chosen(name: str, studies: list[str], hints: Hints) -> str:
    if hints.study not in studies and (hints.study or len(studies) != 1):
        raise NeedsArgumentError(
            f"{name} holds the studies {studies}: choose one with ", Argument("study")
        )
    return hints.study or studies[0]


def of_journal(path: Path, hints: Hints) -> Log:
    import optuna
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    try:
        # It takes the file's lock, and writes, only when a study is changed.
        storage = JournalStorage(JournalFileBackend(str(path)))
        names = optuna.get_all_study_names(storage)
    except (ValueError, KeyError, TypeError, AssertionError) as error:
        raise ValueError(
            f"{path} looks like Optuna's journal, but Optuna cannot read it: {error!r}"
        ) from error
    return of_study(
        optuna.load_study(study_name=_chosen(str(path), names, hints), storage=storage), hints
    )


def of_study(study: Any, hints: Hints) -> Log:
    trials = {
        t.number: _Trial(
            t.state.name,
            t.intermediate_values,
            t.values or [],
            t.params,
            t.user_attrs,
            t.system_attrs,
        )
        for t in study.get_trials(deepcopy=False)
    }
    return _log("the study", trials, [d.name for d in study.directions], hints)


def of_database(database: sqlite3.Connection, name: str, hints: Hints) -> Log:
    studies = dict(database.execute("SELECT study_name, study_id FROM studies"))
    study = [studies[_chosen(name, list(studies), hints)]]

    def rows(columns: str, table: str) -> sqlite3.Cursor:
        query = f"SELECT number, {columns} FROM {table} JOIN trials USING (trial_id)"
        return database.execute(f"{query} WHERE study_id = ?", study)

    def numbers(place: str, value: str, table: str) -> list[tuple[int, int, float]]:
        # Before Optuna 3 there was no column for the kind, and NaN was null.
        columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
        kind = f"{value}_type" if f"{value}_type" in columns else "NULL"
        return [
            (number, at, _SPECIAL.get(special, math.nan if plain is None else plain))
            for number, at, plain, special in rows(f"{place}, {value}, {kind}", table)
        ]

    listed = database.execute("SELECT number, state FROM trials WHERE study_id = ?", study)
    trials = {number: _Trial(state, {}, [], {}, {}, {}) for number, state in sorted(listed)}
    for number, step, score in numbers("step", "intermediate_value", "trial_intermediate_values"):
        trials[number].reports[step] = score
    for number, _, score in numbers("objective", "value", "trial_values"):
        trials[number].values.append(score)
    for number, key, value, kind in rows(
        "param_name, param_value, distribution_json", "trial_params"
    ):
        # A categorical parameter is stored as its place among the choices.
        choices = json.loads(kind)["attributes"].get("choices")
        trials[number].params[key] = choices[int(value)] if choices else value
    for number, key, value in rows("key, value_json", "trial_user_attributes"):
        trials[number].user_attrs[key] = json.loads(value)
    for number, key, value in rows("key, value_json", "trial_system_attributes"):
        trials[number].system_attrs[key] = json.loads(value)
    directions = database.execute(
        "SELECT direction FROM study_directions WHERE study_id = ?", study
    )
    return _log(name, trials, [row[0] for row in directions], hints)
