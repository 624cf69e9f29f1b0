"""Which arms of an edited pool or space the tried arms of the old one are."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from .._io.matching import nested
from .._journal.file import ChangedError
from .._spec.batches import Batch
from .._spec.cells import flat, loose_key
from .._spec.errors import Argument
from .._spec.pool import Pool
from .._spec.settings import Settings
from .adding import batch_of
from .baselines import settings_in
from .space_pool import SpacePool

Row = dict[str, Any]
Read = Callable[[Pool], Settings]


class Old(NamedTuple):
    """The search before the edit."""

    # The first, and each that was added.
    pools: list[Pool]
    settings: Settings
    retired: set[int]


class Carried(NamedTuple):
    """The edited search."""

    pool: Pool
    settings: Settings
    batches: list[Batch]
    # Each tried arm's new number, and those of the arms that are no longer candidates.
    arms: dict[int, int]
    retired: list[int]


def _completed(row: Mapping[str, Any], was: Mapping[str, Any]) -> Row:
    """With the values of the settings that it lacks, at any depth."""
    own = dict(row)
    for name, value in was.items():
        if isinstance(value, Mapping) and isinstance(own.get(name), Mapping):
            own[name] = _completed(own[name], value)
        else:
            own.setdefault(name, value)
    return own


def _check_settings(old: Sequence[Row], new: Sequence[Row], was: Row, derived: set[str]) -> None:
    """Refuses to guess what a new setting was, or which value of one that is gone should count."""
    before, now = [flat(_completed(row, was)) for row in old], list(map(flat, new))
    known, offered = (set().union(*rows) for rows in (before, now))
    for name in [name for name in flat(was) if name not in offered]:
        raise ChangedError(Argument("was"), f" has {name!r}, which is no setting of this search")
    for name in [n for n in now[0] if old and n not in known and all(n in row for row in now)]:
        raise ChangedError(
            f"the setting {name!r} is new. Say what value the earlier arms had for it, with ",
            Argument("was"),
        )
    for name in sorted(known - offered - derived):
        if len({loose_key(row.get(name)) for row in before}) > 1 and all(name in r for r in before):
            raise ChangedError(
                f"the earlier arms differ in {name!r}, which is gone. Keep it, with the one value "
                "that it has from now on"
            )


def into_space(
    pools: list[Pool], tried: list[int], was: Mapping[str, Any], space: SpacePool, read: Read
) -> Carried:
    """Tried arms keep their numbers, so that whatever is saved under those stays theirs."""
    old, was = pools[0].joined(*pools[1:]), nested(dict(was), space.names)
    sampled = space.sampled()
    derived = set(flat(space.row(sampled[0]))) - set(flat(sampled[0]))
    _check_settings([old[arm] for arm in tried], sampled, was, derived)

    def row(arm: int) -> Row:
        # A setting that is new under one option is not one of the others.
        return old[arm] if space.encoding.holds(old[arm]) else _completed(old[arm], was)

    carried, spare = {arm: row(arm) for arm in tried}, 16
    untried = (arm for arm in range(max(tried, default=0), -1, -1) if arm not in carried)
    # In a space that has shrunk, untried arms of the old one must fill some places.
    while (pool := space.around(carried)) is None:
        carried |= {arm: row(arm) for arm in itertools.islice(untried, spare)}
        spare *= 2
    settings = read(pool)
    return Carried(pool, settings, [], {arm: arm for arm in tried}, settings.retired or [])


def into_table(
    earlier: Old,
    tried: list[int],
    was: Mapping[str, Any],
    pool: Pool,
    read: Read,
    given: dict[str, Any],
) -> Carried:
    """An arm is its row of the new table. Those that were added join again, and after them, to
    teach the forecast, those that are gone from it."""
    pools, before, were_gone = earlier
    old, names, settings = pools[0].joined(*pools[1:]), pool.names(), read(pool)
    was, rows = nested(dict(was), names), pool.rows()
    _check_settings([old[arm] for arm in tried], rows, was, set())

    def row(arm: int) -> Row:
        return {name: v for name, v in _completed(old[arm], was).items() if name in names}

    def key(own: Mapping[str, Any]) -> Hashable:
        return loose_key({name: value for name, value in own.items() if value is not None})

    places: dict[Hashable, list[int]] = defaultdict(list)
    for arm in reversed(range(len(rows))):
        places[key(rows[arm])].append(arm)
    # Of equal rows, each old one takes the first that is left.
    found = {
        arm: own.pop() for arm in range(len(old) * bool(tried)) if (own := places[key(row(arm))])
    }
    ends = list(itertools.accumulate(map(len, pools)))
    added = [
        [] if before.of_space or not tried else range(*own) for own in itertools.pairwise(ends)
    ]
    groups = [[arm for arm in own if arm not in found and arm not in were_gone] for own in added]
    staying = found.keys() | set(itertools.chain(*groups))
    gone, batches, size = [arm for arm in tried if arm not in staying], [], len(pool)
    for group in filter(None, [*groups, gone]):
        metrics = {name: own[group] for name, own in before.known_metrics().items()}
        arms = Pool.of(old.capacity[group], list(map(row, group)), metrics)
        arms.capacity_names = pool.capacity_names
        batches.append(batch_of(arms, settings, given))
        found |= dict(zip(group, itertools.count(size)))
        size += len(group)
    kept = [flat(own).items() for own in settings_in(given["baseline"])]
    retired = [
        found[arm]
        for arm in gone
        if not any(
            all(loose_key(v) == loose_key(flat(row(arm)).get(n)) for n, v in own) for own in kept
        )
    ]
    return Carried(pool, settings, batches, {arm: found[arm] for arm in tried}, retired)
