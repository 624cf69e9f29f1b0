"""What a W&B sweep file may hold, and its reading from YAML."""

from __future__ import annotations

import difflib
import re
from pathlib import Path
from typing import Any

import jsonschema
import yaml

from .table_files import read_text

# Aliases may stand for far more than the file holds.
MOST_VALUES = 200_000
_UNIFORM = ("uniform", "log_uniform", "log_uniform_values")
_UNIFORM += tuple(f"inv_{kind}" for kind in _UNIFORM[1:])  # type: ignore[assignment]
_NORMAL = ("normal", "log_normal")
_TEXT, _NUMBER = {"type": "string"}, {"type": "number"}
_POSITIVE = _NUMBER | {"exclusiveMinimum": 0}


def _keys(properties: dict[str, Any], *required: str) -> dict[str, Any]:
    closed = {"type": "object", "additionalProperties": False}
    return closed | {"properties": properties, "required": list(required)}


def _kinds(*kinds: str) -> dict[str, Any]:
    return {"distribution": {"enum": list(kinds)}}


def _if(condition: dict[str, Any], then: dict[str, Any], otherwise: Any) -> dict[str, Any]:
    return {"if": condition, "then": then, "else": otherwise}


def _is(*kinds: str) -> dict[str, Any]:
    return {"properties": _kinds(*kinds), "required": ["distribution"]}


_ENDS, _BELL, _Q = (
    {"min": _NUMBER, "max": _NUMBER},
    {"mu": _NUMBER, "sigma": _POSITIVE},
    {"q": _POSITIVE},
)
_Q_UNIFORM, _Q_NORMAL = ([f"q_{kind}" for kind in kinds] for kinds in (_UNIFORM, _NORMAL))
_ALL = _kinds("int_uniform", *_UNIFORM, *_Q_UNIFORM, *_NORMAL, *_Q_NORMAL)
_PARAMETERS = {
    "type": "object",
    "minProperties": 1,
    "additionalProperties": {"$ref": "#/$defs/one"},
}
_VALUES = {"values": {"type": "array", "minItems": 1}}
_PARAMETER: dict[str, Any] = _keys(_ALL | _ENDS, "min", "max")
for _condition, _form in (
    (_is(*_Q_UNIFORM), _keys(_ALL | _ENDS | _Q, "min", "max")),
    (_is(*_NORMAL), _keys(_ALL | _BELL)),
    (_is(*_Q_NORMAL), _keys(_ALL | _BELL | _Q)),
    ({"required": ["value"]}, _keys(_kinds("constant") | {"value": {}})),
    ({"required": ["values"]}, _keys(_kinds("categorical") | _VALUES)),
    ({"required": ["parameters"]}, _keys({"parameters": _PARAMETERS})),
):
    _PARAMETER = _if(_condition, _form, _PARAMETER)
_SCHEMA = {"$defs": {"one": _PARAMETER}} | _keys(
    {
        "program": _TEXT,
        "command": {"type": "array", "minItems": 1, "items": {"type": ["string", "number"]}},
        "metric": _keys({"name": _TEXT, "goal": {"enum": ["minimize", "maximize"]}}),
        "parameters": _PARAMETERS,
        "run_cap": {"type": "integer", "minimum": 1},
        # The search takes the place of these two, and the rest only name things.
        "method": {"enum": ["grid", "random", "bayes"]},
        **{key: {} for key in ("early_terminate", "name", "description", "project", "entity")},
    },
    "parameters",
)


class _Loader(yaml.SafeLoader):  # type: ignore[misc]
    """As W&B reads it: 1e-4 is a number, and a date is text."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", yaml.SafeLoader.construct_yaml_str)
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), "-+.0123456789"
)


def _check_nodes(root: yaml.Node, path: Path) -> None:
    waiting, count = [root], 0
    while waiting:
        node, count = waiting.pop(), count + 1
        if count + len(waiting) > MOST_VALUES:
            raise ValueError(f"{path} stands for more values than the limit of {MOST_VALUES:,}")
        if isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if (name := key.value if isinstance(key.value, str) else id(key)) in seen:
                    raise ValueError(f"{path}, line {key.start_mark.line + 1}: {name} comes twice")
                seen.add(name)
                waiting += [key, value]
        elif isinstance(node, yaml.SequenceNode):
            waiting += node.value


def _explained(error: jsonschema.ValidationError) -> str:
    place = ".".join(map(str, error.absolute_path))
    if error.validator != "additionalProperties":
        return f"{place}: {error.message[:400]}" if place else error.message[:400]
    known = list(error.schema["properties"])
    key = next(str(key) for key in error.instance if key not in known)
    close = difflib.get_close_matches(key, [*known, "values", "value"], 1, 0.7)
    hint = (
        f". Is it {close[0]}?" if close and close != [key] else f", beside {list(error.instance)}"
    )
    return f"{place}{'.' * bool(place)}{key} cannot be honoured{hint}"


def read_sweep_yaml(path: Path) -> dict[str, Any]:
    try:
        loader = _Loader(read_text(path))
        if (root := loader.get_single_node()) is None:
            raise ValueError(f"{path} is empty")
        _check_nodes(root, path)
        given: dict[str, Any] = loader.construct_document(root)
        errors = list(jsonschema.Draft202012Validator(_SCHEMA).iter_errors(given))
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{path} is not YAML: {error}") from error
    # A misspelt key, or a kind that is unknown, is the cause of those that then are missing.
    order = {"enum": 0, "additionalProperties": 1}
    if errors:
        cause = min(errors, key=lambda own: order.get(str(own.validator), 2))
        raise ValueError(f"{path}: {_explained(cause)}")
    return given
