"""Errors that name arguments. The command line shows the same ones with flags."""

from __future__ import annotations

from typing import NamedTuple


class Argument(NamedTuple):
    """A part of a message: an argument, and maybe a value for it."""

    name: str
    value: str | bool | None = None

    def __str__(self) -> str:
        return f"{self.name}={'' if self.value is None else repr(self.value)}"

    @property
    def flag(self) -> str:
        value = f" {self.value}" if isinstance(self.value, str) else ""
        return f"--{self.name.replace('_', '-')}{value}"


EITHER_DIRECTION = (Argument("direction", "minimize"), " or ", Argument("direction", "maximize"))


class NeedsArgumentError(ValueError):
    """Input that is in doubt until some argument settles it. Its `args` are the message's parts."""

    def __str__(self) -> str:
        return "".join(map(str, self.args))

    def with_flags(self) -> str:
        return "".join(part.flag if isinstance(part, Argument) else part for part in self.args)
