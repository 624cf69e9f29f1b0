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
    value = sweep(f"{{x: {{{given}}}}}").space._encoding.decode(np.array([[0.5]]))[0]["x"]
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
    (*words, as_json), _ = read.call(settings, Path(), Path)
    assert words == ["python", "train.py", "--a", "--n={'l': [1, 2]}"]
    assert json.loads(as_json) == {"a": True, "b": False, "n": {"l": [1, 2]}}


@pytest.mark.parametrize(
    ("parameters", "head", "named"),
    [
        ("{x: {values: [1, 2], probabilities: [0.1, 0.9]}}", HEAD, "x.probabilities"),
        ("{x: {distribution: beta, a: 1, b: 2}}", HEAD, "x.distribution: 'beta'"),
        ("{x: {min: 3}}", HEAD, "x: 'max' is a required"),
        ("{x: {value: 1}}", HEAD + "controller: {type: local}\n", "controller"),
        ("{x: {value: 1}}", HEAD.replace("goal", "target: 0.1, goal"), "metric.target"),
        ("{x: {min: 1, max: 2, distrbution: uniform}}", HEAD, r"x.distrbution .* distribution\?"),
        ("{x: {values: adam}}", HEAD, "x.values"),
        ("{x: {min: 1, max: 9, q: 0, distribution: q_uniform}}", HEAD, "x.q"),
        ("{x: {min: 1, max: 9, q: 2}}", HEAD, "x.q"),
        ("{x: {min: 1, max: 1000, distribution: log_uniform}}", HEAD, "x overflows"),
        ("{x: {value: 1}, x: {value: 2}}", HEAD, "x comes twice"),
        ("{x: {value: &a [*a]}}", HEAD, "limit"),
        ("{x: {value: 1}}", HEAD.replace("minimize", "min"), "metric.goal"),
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


@pytest.mark.parametrize(
    ("fixed", "cut"),
    [
        (["n_steps", "total_timesteps"], "total_timesteps"),
        (["n_steps", "epochs"], None),
        (["n_epochs"], None),
        (["epochs", "max_steps"], None),
        (["trainer.max_epochs", "scheduler.max_epochs", "warmup_steps"], "trainer.max_epochs"),
        (["env.max_steps"], None),
    ],
)
def test_only_a_name_that_can_mean_nothing_else_is_cut(fixed, cut):
    read = sweep(json.dumps({name: {"value": 9} for name in fixed}))
    assert read.settings(read.space.sample(1)[0], 2) == {
        name: 2 if name == cut else 9 for name in fixed
    }
    assert (f"cut {cut}" if cut else "No parameter is cut") in read.cutting()
    assert SweepFile(Path("sweep.yaml"), fixed[0]).length_name == fixed[0]


def test_values_reach_the_program_as_from_the_agent():
    command = "command: ['${env}', A=b, go, '${args}']\n"
    read = sweep("{a: {value: 1e5}, b: {value: '7e10'}, c: {value: 2024-01-01}}", HEAD + command)
    called = read.call(read.settings(read.space.sample(1)[0], 1), Path(), Path)
    assert called == (["go", "--a=100000", "--b=7e10", "--c=2024-01-01"], {"A": "b"})


SUMMARIES = {
    "set": 'run.log({"val.acc": 0.1}); run.summary["val.acc"] = x',
    "nested": 'wandb.log({"val": {"acc": x}})',
    "pending": 'wandb.log({"val.acc": 0.1}, step=1); wandb.log({"val.acc": x}, step=2)',
    "defined": 'run.define_metric("val.acc", summary="max")\n'
    'for v in (x, 0): run.log({"val.acc": v})',
    "none": 'run.log({"val.acc": x}); run.log({"val.acc": None}); print("val.acc: 0")',
}


@pytest.mark.parametrize("logging", SUMMARIES.values(), ids=SUMMARIES)
def test_the_score_is_the_summary_and_the_winner_keeps_its_files(logging, capsys):
    # W&B applies no summary to a name with a dot.
    metric = "val/acc" if "define" in logging else "val.acc"
    logging = logging.replace("val.acc", metric)
    Path("train.py").write_text(
        "import wandb\nrun = wandb.init()\nx = run.config.layers[0] / 10\n"
        f"open(run.dir + '/model', 'w').write(str(x))\n{logging}\n"
    )
    sweep("{layers: {values: [[7, 1], [9, 1]]}}", f"metric: {{name: {metric}}}\n")
    assert main(["run", "sweep.yaml", "--program", "train.py", "--epsilon", "0.01", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["config"], result["score"]) == ({"layers": [9, 1]}, 0.9)
    assert Path(result["checkpoint"], "model").read_text() == "0.9"
