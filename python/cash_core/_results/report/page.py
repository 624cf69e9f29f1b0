"""The report's page, and the shorter card that a notebook shows. Users' text is always escaped."""

from __future__ import annotations

import base64
import json
import math
from collections.abc import Sequence
from html import escape
from pathlib import Path
from string import Template
from typing import Any

import polars as pl

from .. import wording
from ..facts import Facts, inside
from ..frames import OWN_COLUMNS

_MOST_ROWS, _CARD_ROWS = 5000, 8
_MOST_BYTES = 2_000_000
_LONGEST_CELL = 200
_HEADLINES = {
    "certified": "Certified",
    "estimated": "Probably best",
    "open": "Not certified",
    "wrong": "This certificate is wrong",
}
_BASES = {"certified": "By a proof.", "estimated": "By an estimate, and not a proof."}
_HEADINGS = {"optimistic": "bound", "guard": "held against"}


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.6g}") if math.isfinite(value) else None
    return value if value is None or isinstance(value, int) else str(value)[:_LONGEST_CELL]


def _table(result: Facts, most: int) -> tuple[list[str], list[list[Any]]]:
    """The answer first, then the arms that got furthest, each with its row of the pool."""
    sign = -1 if inside(result).settings.minimize else 1
    order = [
        pl.col("status") == "best",
        pl.col("status") == "chosen",
        "fidelity",
        sign * pl.col("score").fill_null(-sign * math.inf),
    ]
    arms = result._arms_to_show.top_k(most, by=order).sort(order, descending=True)
    arms = arms.select(column for column in arms if column.null_count() < len(arms))
    # A page is passed on, and a setting that never varies may be a secret.
    own = {*OWN_COLUMNS, "capacity"}
    arms = arms.select(
        c for c in arms if c.name in own or result._arms_to_show[c.name].n_unique() > 1
    )
    rows = []
    for row in arms.iter_rows(named=True):
        if inside(result).labels:
            row |= {
                name: inside(result).name(row[name])
                for name in ("arm", "guard")
                if row.get(name) is not None
            }
        rows.append([_cell(value) for value in row.values()])
    return [_cell(_HEADINGS.get(name, name)) for name in arms.columns], rows


def _as_json(columns: list[str], rows: list[list[Any]]) -> str:
    """No "<" is left that could end the script element."""
    return json.dumps([columns, rows], separators=(",", ":")).replace("<", "\\u003c")


def _verdict(result: Facts) -> tuple[str, str]:
    return _each(
        "p", wording.verdict(result)
    ), f"<ul>{_each('li', wording.assumptions(result))}</ul>"


def _each(tag: str, texts: Sequence[Any]) -> str:
    return "".join(f"<{tag}>{escape('' if text is None else str(text))}</{tag}>" for text in texts)


def _html_table(columns: list[str], rows: list[list[Any]]) -> str:
    body = "".join(f"<tr>{_each('td', row)}</tr>" for row in rows)
    return f"<table><thead><tr>{_each('th', columns)}</tr></thead><tbody>{body}</tbody></table>"


def _podium(result: Facts) -> str:
    """The winner and the runners-up, with their settings and no bookkeeping."""
    columns, rows = _table(result, _CARD_ROWS)
    hidden = {*OWN_COLUMNS, *_HEADINGS.values()} - {"arm", "score", "fidelity"}
    hidden |= {"capacity"} if result._arms_to_show["capacity"].n_unique() == 1 else set()
    kept = [at for at, name in enumerate(columns) if name not in hidden]
    return _html_table([columns[at] for at in kept], [[row[at] for at in kept] for row in rows])


def card(result: Facts) -> str:
    verdict, assumptions = _verdict(result)
    return (
        f'<div class="tex2jax_ignore mathjax_ignore">{verdict}'
        f"<details><summary>Assumptions</summary>{assumptions}</details>{_podium(result)}</div>"
    )


def page(result: Facts, findings: Sequence[str] = (), refutation: str = "") -> str:
    """`findings` are further sentences. A `refutation` of the certificate goes before all else."""
    from .plots import BOOKKEEPING, FINDINGS, Plots, plots

    columns, rows = _table(result, _MOST_ROWS)
    while len(data := _as_json(columns, rows)) > _MOST_BYTES and rows:
        rows = rows[: len(rows) // 2]

    def figures(kinds: Plots) -> str:
        return "".join(
            f'<figure><h2>{title}</h2><img alt="{title}" src="data:image/svg+xml;base64,'
            f'{base64.b64encode(svg).decode()}"><figcaption>{escape(caption)}</figcaption></figure>'
            for title, caption, svg in plots(result, kinds)
        )

    verdict, assumptions = _verdict(result)
    size, here = len(inside(result).settings.capacity), Path(__file__).parent
    some = f"The {len(rows):,} arms that got furthest, of {size:,}"
    state = "certified" if result.proved else "estimated" if result.certified else "open"
    state = "wrong" if refutation else state
    return Template((here / "page.html").read_text(encoding="utf-8")).substitute(
        state=state,
        headline=_HEADLINES[state],
        basis=f'<p class="basis">{_BASES[state]}</p>' if state in _BASES else "",
        verdict=_each("p", [refutation] if refutation else []) + verdict,
        findings=f"<h2>Against your sweep</h2>{_each('p', findings)}" if findings else "",
        assumptions=assumptions,
        podium=_podium(result),
        figures=figures(FINDINGS),
        bookkeeping=figures(BOOKKEEPING),
        listed=f"All {size:,} arms" if len(rows) == size else some,
        data=data,
        script=(here / "table.js").read_text(encoding="utf-8"),
    )
