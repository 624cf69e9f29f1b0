"""MkDocs hooks: the pages that are made from the code, or that lie outside this folder."""

import argparse
import os
import re
from pathlib import Path
from typing import Any

import griffe
from cash_core.cli import parser
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
_OUTSIDE = {
    "README.md": "index.md",
    "CHANGELOG.md": "changelog.md",
    "rust/core/trained/CREDITS.md": "credits.md",
}


def _commands() -> str:
    os.environ["COLUMNS"] = "100"
    (commands,) = (a for a in parser()._actions if isinstance(a, argparse._SubParsersAction))
    helps = (
        f"## `{n}`\n\n```text\n{own.format_help()}```\n" for n, own in commands.choices.items()
    )
    return "\n".join(["# The command line\n", *helps])


class Doctests(griffe.Extension):
    """A docstring's examples are shown as code."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring and ">>> " in obj.docstring.value:
            text, mark, examples = obj.docstring.value.partition(">>> ")
            obj.docstring.value = f"{text}```pycon\n{mark}{examples}\n```"


def on_files(files: Files, config: Any) -> Files:
    pages = {page: (ROOT / path).read_text(encoding="utf-8") for path, page in _OUTSIDE.items()}
    examples = {f"examples/{path.name}.txt": path for path in ROOT.glob("examples/*.py")}
    pages |= {name: path.read_text(encoding="utf-8") for name, path in examples.items()}
    for name, content in (pages | {"cli.md": _commands()}).items():
        files.append(File.generated(config, name, content=content))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Links are written to work in the repository, and here the pages lie side by side."""
    for path, page in _OUTSIDE.items():
        markdown = re.sub(rf"\]\((\.\./)?{re.escape(path)}", f"]({page}", markdown)
    markdown = re.sub(r"\]\(\.\./(examples/\w+\.py)\)", r"](\1.txt)", markdown)
    return markdown.replace("](docs/", "](")
