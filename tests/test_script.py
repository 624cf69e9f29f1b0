"""`cash-core run`, on a training script."""

import json
import math
import sys
from pathlib import Path

import pytest
from cash_core._running.script import read_numbers
from cash_core.cli import main

SCRIPT = """
import json, pathlib, sys
width, epochs = int(sys.argv[1]), int(sys.argv[2])
checkpoint, note = pathlib.Path(sys.argv[3]), sys.argv[4]
history = json.loads(checkpoint.read_text()) if checkpoint.exists() else [note, sys.argv[1]]
checkpoint.write_text(json.dumps([*history, epochs]))
if width == 9:
    sys.exit("this width is cursed")
print("epoch 1 loss: 9.0")
print(f"epoch {epochs} val/acc={width / 10 - 0.1 / epochs}")
"""
NOTE = "$(touch pwned); `id` {width} é"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("train.py").write_text(SCRIPT)
    rows = "".join(f'00{width};{width},5;"{NOTE}"\n' for width in (1, 2, 3, 9))
    Path("pool.csv").write_text(f"Width;params;note\n{rows}", encoding="utf-8")

    def run(*options, words=("{width}", "{fidelity}", "{checkpoint}", "{note}")):
        search = ["--fidelities", "1,3,9", "--capacity", "params", "--epsilon", "0.005", "--json"]
        code = main(
            ["run", "pool.csv", *search, *options, "--", sys.executable, "-S", "train.py", *words]
        )
        out, err = capsys.readouterr()
        return code, json.loads(out) if code == 0 else err

    return run


def test_it_resumes_keeps_values_as_text_and_goes_on_from_its_journal(run):
    options = ["--metric", "val/acc", "--journal", "search.db", "--workers", "2"]
    code, partial = run(*options, "--budget", "14")
    assert (code, partial["stop_reason"]) == (0, "budget")
    code, result = run(*options)
    assert (code, result["best"], result["certified"]) == (0, 2, True)
    assert result["config"] == {"Width": "003", "params": "3,5", "note": NOTE}
    history = json.loads(Path(result["checkpoint"]).read_text())
    assert (history[:3], history[-1]) == ([NOTE, "003", 1], 9)
    assert not Path("pwned").exists()
    assert "Failed arms are not covered (1: 3)." in result["assumptions"]
    assert run(*options) == (0, result)


def test_without_a_checkpoint_each_job_is_charged_in_full(run):
    Path("train.py").write_text("import sys; print(sys.argv[1][-1])")
    code, result = run(words=["{width}", "{fidelity}"])
    assert (code, result["best"], result["cost"]) == (0, 3, 4 * (1 + 3 + 9))


def test_mistakes_are_named(run):
    assert "the names seen are ['loss', 'val/acc']" in run("--metric", "acc")[1]
    assert "{depth}, which is none of ['Width'" in run(words=["{depth}", "{fidelity}"])[1]
    assert "needs {fidelity}" in run(words=["{width}"])[1]
    Path("train.py").write_text("import no_such_module")
    code, error = run("--retries", "0")
    assert code == 1
    assert "No module named 'no_such_module'" in error


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("loading\n0.93\n\n", {"score": 0.93}),
        ("score: 0.1\nscore = 2e-1\n17", {"score": 0.2}),
        ('{"score": -0.5, "val_loss": 3}', {"score": -0.5, "val_loss": 3}),
        ("score=tensor(0.25) best_score: 9.", {"score": 0.25, "best_score": 9}),
        ("score: inf", {"score": math.inf}),
        ("score: 0,93 time: 12:30 step: 3/10 mode: info", {}),
    ],
)
def test_numbers_are_read_whole_or_not_at_all(output, expected):
    assert read_numbers(output.splitlines(), "score") == expected
