"""From the arguments of `Eliminator` to its search: a new one, or that of its journal."""

from __future__ import annotations

from typing import Any

from .._journal.file import EditedError
from .._journal.loading import is_early, stored_setup
from .._spec.arguments import flag
from .._spec.pool import Pool
from .._spec.settings import Settings, read_settings
from .._spec.spaces.space import Space
from .search import Search
from .space_pool import SpacePool


def open_search(pool: Any, given: dict[str, Any]) -> tuple[Search, SpacePool | None]:
    path, accept = given["journal"], flag("accept_changes", given["accept_changes"])
    space = SpacePool(pool, given) if isinstance(pool, Space) else None
    table = pool if space or isinstance(pool, Pool) else Pool(pool, given["capacity"])

    def first() -> Pool:
        if space is None:
            return table
        stored = None if path is None else stored_setup(path)
        return space.as_stored(stored, stored is not None and is_early(path))

    def read(arms: Pool) -> Settings:
        settings = read_settings(arms, given)
        if space is not None:
            settings = space.placed(settings)
            settings.check_budget()
        return settings

    try:
        search = Search(arms := first(), read(arms), path, given["like"], accept)
    except EditedError:
        if not accept:
            raise
        from .editing import Call, edit

        edit(path, Call(arms, space, read, given))
        search = Search(arms := first(), read(arms), path, given["like"], accept)
    if space is not None:
        space.attach(search)
    return search, space
