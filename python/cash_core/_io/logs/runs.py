"""Names for runs, from the paths of their files."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

_HALF = re.compile(r"(?:(.*)[/_.-])?(train|training|val|valid|validation|eval|test)", re.IGNORECASE)


def names_of(paths: Sequence[Path]) -> list[str]:
    """Each path, less the start and the end that all share."""
    parts = [path.resolve().parts if len(set(paths)) == 1 else path.parts for path in paths]
    while all(len(own) > 1 for own in parts) and len({own[0] for own in parts}) == 1:
        parts = [own[1:] for own in parts]
    while all(len(own) > 1 for own in parts) and len({own[-1] for own in parts}) == 1:
        parts = [own[:-1] for own in parts]
    return ["/".join(own) for own in parts]


def halves_of(names: Sequence[str]) -> list[tuple[str, str]]:
    """Each name as a run and a prefix for its metrics: `a/train` and `a/val` are one run."""
    found = [_HALF.fullmatch(name) for name in names]
    halves: dict[str, set[str]] = {}
    for match in filter(None, found):
        halves.setdefault(match[1] or "run", set()).add(match[2])
    split = any(len(kinds) > 1 for kinds in halves.values())
    return [
        (match[1] or "run", f"{match[2]}/") if match and split else (name, "")
        for name, match in zip(names, found, strict=True)
    ]
