"""A journal that goes on with other candidates, another length of training, or another σ.

It is written anew, in one step, as the journal of the edited search with the old jobs in it. What
cannot be carried over stays in a copy of the old journal beside it.
"""

from __future__ import annotations

import itertools
import os
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._engine import Engine
from .._journal import events
from .._journal.file import ChangedError, JournalError, JournalFile, Row
from .._journal.loading import load, read_journal
from .._journal.rows import decode, encode
from .._journal.setup_rows import LIMITS, POOL, SETUP_KINDS, differences, setup_rows
from .._spec.arguments import flag
from .._spec.boundary import setup_of
from .._spec.errors import Argument
from .._spec.folders import Root, copy_arm, remove
from .._spec.ladder import FACTOR, ladder
from .._spec.notes import Repeat
from .._spec.pool import Pool
from .._spec.settings import Settings
from . import earlier_fits
from .carrying import Carried, Old, into_space, into_table
from .earlier_sweeps import with_earlier
from .space_pool import SpacePool

# Rows that the new set-up replaces, and facts that hold whatever the candidates are.
_REPLACED = (*SETUP_KINDS, "limits", "note", "reset")
_LASTING = ("metric", "command", "folders", "folders_needed", "timed")
_JOB = ("id", "seed", "rung", "score")


class Call(NamedTuple):
    """The edited search."""

    pool: Pool
    space: SpacePool | None
    # Gives its settings, for this first pool.
    read: Callable[[Pool], Settings]
    given: dict[str, Any]


def edit(path: str | os.PathLike[str], call: Call) -> None:
    with closing(JournalFile(path)) as journal:
        journal.lock()
        _Edit(journal, call).write()


class _Edit:
    def __init__(self, journal: JournalFile, call: Call) -> None:
        loaded = load(journal)
        assert loaded is not None
        self._journal, self._call, (self._stored, self._old) = journal, call, loaded
        with journal.read() as rows:
            self._rows = [row for _, own in (rows.chunks(0) if rows else ()) for row in own]
        self._wanted = call.read(call.pool)
        self._changed = differences(self._stored, self._wanted, call.pool).keys()
        longer = self._wanted.fidelities[-1] > self._old.settings.fidelities[-1]
        goes_on = flag("same_schedule", call.given["same_schedule"]) and longer
        # Whether the old scores mean what they did.
        self._counts = "fidelities" not in self._changed or goes_on
        self._tried = np.unique(
            np.hstack(
                [self._old.engine.log(lost)["arm"] for lost in (False, True)]
                + [self._old.engine.jobs_out()[1]]
            )
        )
        self._check()

    def _refuse(self, *parts: str | Argument) -> ChangedError:
        return ChangedError(f"the journal {self._journal.path} was not changed: ", *parts)

    def _check(self) -> None:
        old, new = self._old.settings, self._wanted
        if not self._counts and old.fidelities[-1] == new.fidelities[-1]:
            raise self._refuse(f"its rungs are {old.fidelities}. Keep those, or give another path")
        if new.summary == "mean" and "fidelities" in self._changed and self._counts:
            raise self._refuse(
                "more examples have another order, so leave out ", Argument("same_schedule", True)
            )
        if new.bounds and self._changed & set(POOL):
            raise self._refuse("the proof for Bounded needs a fixed pool. Give another path")
        repeated = self._old.engine.log(False)["seed"].any()
        if self._counts and old.noisy and not new.noisy and repeated:
            raise self._refuse("it has several seeds of some arms, so it needs ", Argument("sigma"))

    def _ladder(self) -> dict[str, Any]:
        """Scores keep their rungs, so a longer training adds rungs above the old ones."""
        old, new = self._old.settings.fidelities, self._wanted
        rungs = new.fidelities
        if self._counts and new.laid_out:
            rungs = old + (ladder(old[-1], rungs[-1], FACTOR)[1:] if rungs[-1] > old[-1] else [])
        elif self._counts and rungs[: len(old)] != old:
            raise self._refuse(f"to go on with its scores, fidelities must begin with {old}")
        sigma = new.sigma and (new.sigma[:1] * len(rungs) if new.laid_out else new.sigma)
        whole = all(isinstance(fidelity, int) for fidelity in rungs)
        return {"fidelities": rungs, "whole_fidelities": whole, "sigma": sigma}

    def _with_hints(self, settings: Settings, pool: Pool) -> Settings:
        if fits := self._old.settings.like:
            columns = earlier_fits.columns_of(pool, settings.of_space is not None)
            settings = replace(
                settings, like=fits, hints=earlier_fits.predict(fits, columns, len(pool))
            )
        if self._counts or settings.basis != "learned" or not len(self._tried):
            return settings
        return with_earlier(settings, pool, read_journal(self._journal.path))

    def _carried(self) -> Carried:
        first, call = self._stored.settings, self._call
        pools = [Pool.of(first.capacity, self._stored.table), *(b.pool for b in self._old.batches)]
        tried = self._tried.tolist() if self._counts else []
        was = call.given["was"] or {}
        if not isinstance(was, Mapping):
            raise TypeError(f"was must map each new setting to the value that it had, got {was!r}")

        def read(pool: Pool) -> Settings:
            return self._with_hints(replace(call.read(pool), **self._ladder()), pool)

        try:
            if call.space is not None:
                return into_space(pools, tried, was, call.space, read)
            retired = (
                decode(row).integers("arm").tolist() for row in self._rows if row[0] == "retire"
            )
            old = Old(pools, self._old.settings, set(itertools.chain(*retired)))
            return into_table(old, tried, was, call.pool, read, call.given)
        except ChangedError as error:
            raise self._refuse(*error.args) from None

    def write(self) -> None:
        old, search, moved = self._old, self._stored.search, False
        if self._changed & set(POOL) or not self._counts:
            new = self._carried()
            moved = any(before != now for before, now in new.arms.items())
            search = uuid.uuid4().hex if moved or not self._counts else search
            rows = self._with_other_pool(search, new)
        else:
            new, rows = None, self._with_same_pool()
        rows.append(events.TAKEOVER)
        self._verify(rows)
        if not self._counts or old.notes.set_aside is not None:
            names = (Path(f"{self._journal.path}.before-edit-{at}") for at in itertools.count(1))
            with closing(JournalFile(next(name for name in names if not name.exists()))) as copy:
                folders = encode("note", {"folders": self._root.directory})
                copy.append([*self._rows, folders], replacing=True)
        for before, now in new.arms.items() if new and moved else ():
            if (folder := self._root.of_arm(self._stored.search, before)).exists():
                copy_arm(folder, self._root.of_arm(search, now))
        self._journal.append(rows, replacing=True)
        if moved:
            remove(Path(self._root.directory, self._stored.search))

    @property
    def _root(self) -> Root:
        return self._old.notes.folders(Root.beside(self._journal.path))

    def _setup(self, search: str, settings: Settings, pool: Pool) -> list[Row]:
        ledger = Engine(setup_of(settings)).summary()["ledger"]
        return list(setup_rows(search, settings, pool, ledger))

    def _with_same_pool(self) -> list[Row]:
        names = (*LIMITS, "minimize", "direction_stated")
        stated = {name: getattr(self._wanted, name) for name in names}
        settings = replace(self._stored.settings, **stated, **self._ladder())
        facts = {
            n: v
            for n, v in self._old.notes.facts.items()
            if n in _LASTING or n.startswith("points ")
        }
        rows = self._setup(self._stored.search, settings, self._call.pool)
        rows += self._jobs(lambda arm: arm, _REPLACED)
        return [*rows, encode("note", facts | self._of_arms(lambda arm: arm))]

    def _with_other_pool(self, search: str, new: Carried) -> list[Row]:
        old = self._old
        seeds = sorted([now, old.engine.random_seed(before)] for before, now in new.arms.items())
        rows = self._setup(search, replace(new.settings, kept_seeds=seeds or None), new.pool)
        rows += map(events.add_row, new.batches)
        facts = {name: value for name, value in old.notes.facts.items() if name in _LASTING}
        if not self._counts:
            return [*rows, encode("note", facts)]
        rows += self._jobs(new.arms.get, (*_REPLACED, "add", "retire"))
        # A checkpoint that the user keeps under the arm's number would now be another arm's.
        unknown = [
            now
            for before, now in new.arms.items()
            if before != now and not self._root.of_arm(self._stored.search, before).exists()
        ]
        ids, arms, *_ = old.engine.jobs_out()
        stopped = ids[np.isin([new.arms[arm] for arm in arms.tolist()], new.retired + unknown)]
        rows += [
            encode("forget", {}, arm=np.array(unknown, np.int64)),
            encode("retire", {}, arm=np.array(new.retired, np.int64)),
            encode("fail", {"reason": "the search was edited", "retry": True}, id=stopped),
        ]
        return [*rows, encode("note", facts | self._of_arms(new.arms.__getitem__))]

    def _of_arms(self, renumbered: Callable[[int], int]) -> dict[str, Any]:
        notes = self._old.notes
        repeats = (Repeat(*own) for own in notes.facts.get("repeats", ()))
        return {
            "restarted": list(map(renumbered, notes.restarted)),
            "repeats": [own._replace(arm=renumbered(own.arm)) for own in repeats],
        }

    def _jobs(self, renumbered: Callable[[int], Any], left_out: tuple[str, ...]) -> Iterator[Row]:
        """The rows of the jobs that count, with the arms' new numbers."""
        resets = [at for at, row in enumerate(self._rows) if row[0] == "reset"]
        for at, row in enumerate(self._rows):
            if row[0] in left_out or (resets and at < resets[-1] and row[0] != "add"):
                continue
            kind, values, columns = decode(row)
            if "arm" in columns:
                arms = np.array(list(map(renumbered, columns["arm"].tolist())), np.float64)
                kept = ~np.isnan(arms)
                if kind == "observe":
                    # Without noise, further seeds were passed over.
                    kept &= (columns["seed"] == 0) | self._old.settings.noisy
                    runs = ([renumbered(arm), *rest] for arm, *rest in values.get("runs", ()))
                    values["runs"] = [run for run in runs if run[0] is not None]
                columns["arm"] = np.nan_to_num(arms).astype(columns["arm"].dtype)
                row = encode(kind, values, **{name: own[kept] for name, own in columns.items()})
            yield row

    def _verify(self, rows: list[Row]) -> None:
        """The new rows must add up to a search with the very same scores."""
        with (
            tempfile.TemporaryDirectory() as folder,
            closing(JournalFile(Path(folder, "edited"))) as trial,
        ):
            trial.append(rows)
            try:
                loaded = load(trial)
            except JournalError as error:
                raise self._refuse(f"its jobs do not fit this edit ({error.__cause__})") from error
        assert loaded is not None
        before, now = self._old.engine.log(False), loaded[1].engine.log(False)
        if self._counts and not all(
            np.array_equal(before[n], now[n], equal_nan=True) for n in _JOB
        ):
            raise self._refuse(
                "the runs that it observed would count otherwise after this edit. Give another "
                "path, and observe them there"
            )
