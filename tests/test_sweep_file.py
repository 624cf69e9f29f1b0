"""`cash-core run sweep.yaml`."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from cash_core._io.sweep_file import SweepFile
from cash_core.cli import main

HEAD = "program: train.py\nmethod: bayes\nmetric: {name: val/loss, goal: minimize}\n"


def sweep(parameters, head=HEAD):
    Path("sweep.yaml").write_text(f"{head}parameters: {parameters}\n")
    return SweepFile(Path("sweep.yaml"))


@pytest.mark.parametrize(
    ("given", "median", "kind"),
    [
        ("min: 1, max: 9", 5, int),
        ("min: 0.0, max: 3", 1.5, float),
        ("distribution: log_uniform_values, min: 1e-4, max: 1e-2", 1e-3, float),
        ("distribution: log_uniform, min: -4, max: -2", math.exp(-3), float),
        ("distribution: inv_log_uniform, min: 2, max: 4", math.exp(-3), float),
        ("distribution: q_log_uniform_values, min: 16, max: 256, q: 8", 64, int),
        ("distribution: q_uniform, min: 0, max: 1, q: 0.1", 0.5, float),
        ("distribution: log_normal, mu: 1, sigma: 2", math.e, float),
        ("distribution: q_normal, mu: 7, sigma: 2, q: 1", 7, int),
    ],
)
def test_each_distribution_has_the_median_that_wandb_gives_it(given, median, kind):
    value = sweep(f"{{x: {{{given}}}}}").space._choices(np.array([0.5]))["x"]
    assert (value, type(value)) == (pytest.approx(median), kind)


def test_macros_and_nested_parameters():
    command = (
        "command: ['${env}', python, '${program}', '${args_no_boolean_flags}', '${args_json}']\n"
    )
    read = sweep(
        "{a: {value: true}, b: {value: false}, n: {parameters: {l: {value: [1, 2]}}}}",
        HEAD + command,
    )
    settings = read.settings(read.space.sample(1)[0], 1)
    *words, as_json = read.words(settings, Path())
    assert words == ["python", "train.py", "--a", "--n={'l': [1, 2]}"]
    assert json.loads(as_json) == {"a": True, "b": False, "n": {"l": [1, 2]}}


@pytest.mark.parametrize(
    ("parameters", "head", "named"),
    [
        ("{x: {values: [1, 2], probabilities: [0.1, 0.9]}}", HEAD, "x has probabilities"),
        ("{x: {distribution: beta, a: 1, b: 2}}", HEAD, "distribution beta"),
        ("{x: {min: 3}}", HEAD, "x needs a sound min and max"),
        ("{x: {value: 1}}", HEAD + "controller: {type: local}\n", "controller"),
        ("{x: {value: 1}}", HEAD.replace("goal", "target: 0.1, goal"), "metric.target"),
        ("{x: {value: 1}}", HEAD + "command: ['${magic}']\n", "magic"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(parameters, head, named):
    with pytest.raises(ValueError, match=named):
        sweep(parameters, head)


SCRIPT = """
import wandb
with wandb.init() as run:
    for epoch in range(1, run.config.epochs + 1):
        wandb.log({"val/loss": run.config.net["depth"] + 1 / epoch + 1e-9})
"""


def test_a_script_that_speaks_only_to_wandb(capsys):
    Path("train.py").write_text(SCRIPT)
    sweep(
        "{epochs: {value: 3}, net: {parameters: {depth: {values: [2, 1]}}}}", HEAD + "run_cap: 9\n"
    )
    assert main(["run", "sweep.yaml", "--quiet", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["config"]["net"], result["score"]) == ({"depth": 1}, 1 + 1 / 3 + 1e-9)
