"""The settings that never vary, at any depth. They say nothing of an arm, and may be secrets."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

from .cells import loose_key

# The keys, and the places in lists, that lead to a cell.
Path = tuple[Any, ...]
_VARIES, _PLAIN = object(), (int, float, str, bool)


def _parts(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return value.items()
    return enumerate(value) if isinstance(value, list | tuple) else ()


def _cells(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    for key, own in _parts(value):
        yield (*path, key), own
        yield from _cells(own, (*path, key))


def constant_paths(rows: list[dict[str, Any]]) -> set[Path]:
    """Text in a group is constant even if only some arms have that group."""
    values: dict[Path, Hashable] = {}
    counts: Counter[Path] = Counter()
    # The plain cells of most columns are soon known to vary.
    varying: set[Any] = set()
    for row in rows:
        open_cells = {k: v for k, v in row.items() if k not in varying or type(v) not in _PLAIN}
        for path, cell in _cells(open_cells, ()):
            if values.get(path) is not _VARIES:
                counts[path] += 1
                if values.setdefault(path, key := loose_key(cell)) != key:
                    values[path] = _VARIES
                    varying.update(path if len(path) == 1 else ())
    return {
        path
        for path, value in values.items()
        if value is not _VARIES
        if counts[path] == len(rows) or (len(path) > 1 and isinstance(value, str))
    }


def without(constants: set[Path], value: Any, path: Path = ()) -> Any:
    """A list keeps its length and its numbers, which give the others their meaning."""
    if isinstance(value, Mapping):
        kept = ((key, own) for key, own in value.items() if (*path, key) not in constants)
        return {key: without(constants, own, (*path, key)) for key, own in kept}
    if isinstance(value, list | tuple):
        return [
            "..."
            if isinstance(own, str) and (*path, at) in constants
            else without(constants, own, (*path, at))
            for at, own in enumerate(value)
        ]
    return value
