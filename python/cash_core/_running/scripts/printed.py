"""Reads a script's score out of what it prints: JSON, Python dicts, and `name: value`."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..calls.attempt import NoScoreError, Sourced

_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]|\x1b\][^\x07]*\x07|[\x08\ufeff]")
_NUMBER = r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|nan|inf(?:inity)?)"
_WRAPPER = r"(?:tensor|array|Array|(?:np\.|numpy\.)?float\d*)\(\[?"
_VALUE = re.compile(
    rf"""\s*["']?(?:{_WRAPPER})?({_NUMBER}|none|null)(?![\w:/]|[.,-]\d)""", re.IGNORECASE
)
# A name is one word, or several with single spaces between them.
_WORD = r"[^\W\d](?:[\w./@-]|\(\w+\))*"
_LABEL = re.compile(rf"""(?<![\w./@-])({_WORD}(?: {_WORD}){{0,7}})["']? *[:=]""")
_HALVES = r"(train|training|val|valid|validation|eval|test)"
# As in `[train] acc: 0.9` and `Validation set: loss=0.3, acc=0.8`.
_SECTION = re.compile(
    rf"(?:^|[\[(|*-]\s*|\d\W*\s){_HALVES}(?: set| epoch)?[ "
    rf"\d/]*(?:[\])|]|\s-\s|:(?!\s*{_NUMBER}\s*(?:$|,)))",
    re.IGNORECASE,
)
# Words before a name that leave it the same number. Others, such as `train` and `best`, may not.
_HARMLESS = re.compile(
    r"val|valid|validation|eval|evaluation|test|final|the|a|with|and|got|done|finished|results?|metrics|"
    r"info|debug|warning",
    re.IGNORECASE,
)
# The most lines of one record, and the most letters of one line.
_LONGEST_RECORD, _LONGEST_LINE = 400, 100_000


class _Report(NamedTuple):
    # The words or keys of the name, and what they are joined by.
    parts: tuple[str, ...]
    joint: str
    value: float | None
    line: int
    text: str

    @property
    def name(self) -> str:
        return self.joint.join(self.parts)


def _number(text: str) -> float | None:
    found = _VALUE.match(text.replace("\N{MINUS SIGN}", "-"))
    return (
        None
        if found is None
        else float("nan" if found[1].lower() in ("none", "null") else found[1])
    )


def _fields(
    node: ast.expr, path: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], float | None]]:
    if not isinstance(node, ast.Dict):
        yield path, _number(ast.unparse(node))
        return
    for key, value in zip(node.keys, node.values, strict=True):
        if isinstance(key, ast.Constant):
            yield from _fields(value, (*path, str(key.value)))


def _record(text: str) -> list[tuple[tuple[str, ...], float | None]] | None:
    """Python's parser reads JSON too, as `null` and `NaN` are names to it. Nothing is run."""
    try:
        node = ast.parse(text.replace("\\/", "/").replace("\\", "_"), mode="eval").body
        return list(_fields(node, ())) if isinstance(node, ast.Dict) else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _section(before: str) -> tuple[str, ...]:
    return tuple(_SECTION.findall(before)[-1:])


def _pairs(text: str, line: int) -> Iterator[_Report]:
    taken = 0
    for label in _LABEL.finditer(text):
        # The value before may be a word, such as nan, which is no part of this name.
        words = tuple(text[max(taken, label.start()) : label.end(1)].split())
        value = re.match(r"\s*\S*", text[label.end() :])
        assert value is not None
        taken = label.end() + (
            0 if value[0].endswith((":", "=")) or _number(value[0]) is None else value.end()
        )
        words = words or tuple(label[1].split())
        yield _Report(
            (*_section(text[: label.start()]), *words),
            " ",
            _number(text[label.end() :]),
            line,
            text,
        )


def _reports(lines: list[str]) -> Iterator[_Report]:
    at = 0
    while at < len(lines):
        text, end, fields = lines[at], at + 1, None
        if "{" in text:
            depth = text.count("{") - text.count("}")
            while depth > 0 and end < min(len(lines), at + _LONGEST_RECORD):
                depth, end = depth + lines[end].count("{") - lines[end].count("}"), end + 1
            before, _, whole = "\n".join(lines[at:end]).partition("{")
            inside, _, after = whole.rpartition("}")
            fields = _record(f"{{{inside}}}")
        if fields is not None:
            yield from _pairs(before, at)
            yield from (
                _Report((*_section(before), *path), "/", value, at, text) for path, value in fields
            )
            yield from _pairs(after, at)
        elif ":" in text or "=" in text:
            yield from _pairs(text, at)
        at = at + 1 if fields is None else end


def _plain(lines: Iterable[str]) -> list[str]:
    return [_TERMINAL_CODES.sub("", line[:_LONGEST_LINE]).strip() for line in lines]


def _named(reports: list[_Report], metric: str) -> list[_Report]:
    """Those under the whole name. Failing that, under the one longer name that can only mean it."""
    exact = [report for report in reports if report.name == metric]
    words = len(metric.split())
    longer = [r for r in reports if len(r.parts) > words and " ".join(r.parts[-words:]) == metric]
    names = list(dict.fromkeys(report.name for report in longer if report.value is not None))
    if exact or not names:
        return exact
    longer = [report for report in longer if report.name == names[0]]
    qualifiers = longer[0].parts[:-words]
    if (
        len(names) > 1
        or not _HARMLESS.fullmatch(qualifiers[-1])
        or re.search("train|best", longer[0].name, re.I)
    ):
        raise NoScoreError(
            f"the script printed {names}, and nothing is named just {metric!r}: "
            "give --metric the whole name"
        )
    return longer


def read_numbers(output: Iterable[str], metric: str, errors: Iterable[str] = ()) -> Sourced:
    """The last number under each name. Loggers write to standard error, so that is read too, but
    the output wins. A bare number on its last line is the `metric`, if nothing has that name.
    """
    lines = _plain(output)
    said, logged = list(_reports(lines)), list(_reports(_plain(errors)))
    last = next(filter(None, reversed(lines)), "")
    exact = [report for report in said if report.name == metric]
    if not exact and re.fullmatch(_NUMBER, last, re.IGNORECASE):
        exact = [_Report((metric,), "", float(last), 0, last)]
    named = exact or _named([*logged, *said], metric)
    # A script that prints "cost" most often means its loss.
    latest = {report.name: report.value for report in [*logged, *said] if report.name != "cost"}
    numbers = Sourced({name: value for name, value in latest.items() if value is not None})
    if not named:
        raise NoScoreError(
            f"the script printed no {metric!r}; the names seen are "
            f"{list(numbers)}. Name one with --metric"
        )
    final = named[-1]
    if final.value is None:
        raise NoScoreError(f"the script's last {metric!r} is no number: {final.text[:300]!r}")
    if len({repr(r.value) for r in named if (r.line, r.text) == (final.line, final.text)}) > 1:
        raise NoScoreError(
            f"the script printed {metric!r} twice in one line; name each "
            f"apart: {final.text[:300]!r}"
        )
    numbers[metric] = final.value
    numbers.source = f"The first score is {final.value:g}, read from the line {final.text[:200]!r}."
    return numbers
