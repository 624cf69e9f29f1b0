"""Optuna studies: the object, its SQLite file, or its journal. Only the last needs Optuna."""

from __future__ import annotations

import json
import sqlite3
from collections import defaultdict
from pathlib import Path
from typing import Any

from ..._spec.errors import Argument, NeedsArgumentError
from ..table_files import from_records
from .log import Hints, Log, Part

_SPECIAL = {"NAN": "nan", "INF_POS": "inf", "INF_NEG": "-inf"}


def _log(
    name: str, points: list[Any], settings: dict[int, Any], directions: list[str], hints: Hints
) -> Log:
    if not points:
        raise ValueError(f"{name} has no curves: trials must call trial.report")
    columns = (hints.run or "arm", "step", hints.metric or "value")
    curves = from_records(name, [dict(zip(columns, point, strict=True)) for point in points])
    known = from_records(
        name, [{**cells, columns[0]: number} for number, cells in settings.items()]
    )
    direction = directions[0].lower() if len(directions) == 1 else None
    return Log("an Optuna study", [Part(curves)], "step", None, [Part(known)], direction)


def _cells(params: dict[str, Any]) -> dict[str, Any]:
    return {f"params_{name}": value for name, value in params.items()}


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
    trials = study.get_trials(deepcopy=False)
    points = [(t.number, *point) for t in trials for point in t.intermediate_values.items()]
    settings = {t.number: _cells(t.params) | t.user_attrs | {"state": t.state.name} for t in trials}
    return _log("the study", points, settings, [d.name for d in study.directions], hints)


def of_database(database: sqlite3.Connection, name: str, hints: Hints) -> Log:
    studies = dict(database.execute("SELECT study_name, study_id FROM studies"))
    study = [studies[_chosen(name, list(studies), hints)]]

    def rows(columns: str, table: str) -> sqlite3.Cursor:
        query = f"SELECT number, {columns} FROM {table} JOIN trials USING (trial_id)"
        return database.execute(f"{query} WHERE study_id = ?", study)

    reports = rows("step, intermediate_value, intermediate_value_type", "trial_intermediate_values")
    points = [(number, step, _SPECIAL.get(kind, value)) for number, step, value, kind in reports]
    settings: dict[int, dict[str, Any]] = defaultdict(dict)
    for number, key, value, kind in rows(
        "param_name, param_value, distribution_json", "trial_params"
    ):
        # A categorical parameter is stored as its place among the choices.
        choices = json.loads(kind)["attributes"].get("choices")
        settings[number] |= _cells({key: choices[int(value)] if choices else value})
    for number, key, value in rows("key, value_json", "trial_user_attributes"):
        settings[number][key] = json.loads(value)
    for number, state in database.execute(
        "SELECT number, state FROM trials WHERE study_id = ?", study
    ):
        settings[number]["state"] = state
    directions = database.execute(
        "SELECT direction FROM study_directions WHERE study_id = ?", study
    )
    return _log(name, points, settings, [row[0] for row in directions], hints)
