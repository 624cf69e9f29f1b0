"""`cash-core run`, on a training script."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from cash_core.cli import main
from test_processes import gone, wait_for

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
    Path("train.py").write_text(
        "import sys; print(sys.argv[1][-1]); print(sys.argv[2], file=open('ran', 'a'))"
    )
    code, result = run(words=["{width}", "{fidelity}"])
    assert (code, result["best"]) == (0, 3)
    assert result["cost"] == sum(map(float, Path("ran").read_text().split())) > 3 * 9


def test_mistakes_are_named(run):
    assert "the names seen are ['loss', 'val/acc']" in run("--metric", "acc")[1]
    assert "{depth}, which is none of ['Width'" in run(words=["{depth}", "{fidelity}"])[1]
    assert "needs {fidelity}" in run(words=["{width}"])[1]
    Path("train.py").write_text("import no_such_module")
    code, error = run("--retries", "0")
    assert code == 1
    assert "No module named 'no_such_module'" in error


@pytest.fixture
def shell(tmp_path, monkeypatch, capsys):
    """Runs a line of sh on each row of a pool. Returns the exit code, the output and the errors."""
    monkeypatch.chdir(tmp_path)

    def shell(pool, line, *words, options=()):
        Path("pool.csv").write_text(pool, encoding="utf-8")
        search = ["--fidelities", "1", "--epsilon", "0", *options]
        code = main(["run", "pool.csv", *search, "--", "sh", "-c", line, "{fidelity}", *words])
        return code, *capsys.readouterr()

    return shell


def test_the_direction_follows_the_name_and_the_first_score_is_shown(shell):
    _, out, err = shell(
        "x\n3\n1\n2\n", "echo val_loss: $1", "{x}", options=["--metric", "val_loss"]
    )
    assert "arm 1, score 1 at fidelity 1; lower is better" in out
    assert "read from the line 'val_loss: " in err
    assert "Lower is better" in err


def test_an_empty_cell_is_no_header_and_leaves_its_word_out(shell):
    pool = "optimizer,lr,momentum\nsgd,0.1,0.9\nadam,0.001,\nsgd,0.001,0.5\n"
    _, out, _ = shell(pool, "echo score: -$#", "{lr}", "{momentum}", "--momentum={momentum}")
    assert "arm 1, score -1 " in out
    assert "best of 3 arms" in out


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_bare_command_is_looked_up_before_it_is_run(shell):
    _, _, err = shell("x\n1\n", 'echo "score: 1 $(head -z -n1 /proc/$$/cmdline)"')
    assert f"score: 1 {shutil.which('sh')}" in err


def test_numbers_arrive_with_a_decimal_point(shell):
    _, out, _ = shell("lr;width\n0,001;1.200\n0,5;64\n", 'echo "score: $1$2"', "{lr}", "{width}")
    assert "arm 1, score 0.564 " in out
    assert (
        "score: 0.0011200"
        in shell("lr;width\n0,001;1.200\n", 'echo "score: $1$2"', "{lr}", "{width}")[2]
    )


def test_a_failure_is_printed_and_points_to_its_log(shell):
    line = "test $1 = 1 || { echo cursed >&2; exit 3; }; echo 0.5"
    _, out, _ = shell("x\n1\n2\n", line, "{x}", options=["--journal", "j.db"])
    reason = next(line for line in out.splitlines() if "Arm 1 failed" in line)
    assert "exited with 3: cursed" in reason
    assert Path(reason.split()[-1]).read_text() == "cursed\n"


def test_a_name_with_an_accent_passes_an_ascii_locale(tmp_path):
    (tmp_path / "pool.csv").write_text("name\nplain\ncafé\n", encoding="utf-8")
    words = ["run", "pool.csv", "--fidelities", "1", "--epsilon", "0", "--json", "--"]
    line = ["sh", "-c", "printf %s $1 | wc -c", "{fidelity}", "x{name}{name}"]
    ascii_only = {
        "LC_ALL": "C",
        "PYTHONUTF8": "0",
        "PYTHONCOERCECLOCALE": "0",
        "PATH": "/usr/bin:/bin",
    }
    out = subprocess.check_output(
        [sys.executable, "-m", "cash_core", *words, *line], cwd=tmp_path, env=ascii_only
    )
    assert not any("ailed" in sentence for sentence in json.loads(out)["assumptions"])


def test_nothing_that_a_script_started_outlives_it(shell):
    assert shell("x\n1\n", "sleep 600 & echo $! > pid; echo 1")[0] == 0
    wait_for(lambda: gone(int(Path("pid").read_text())))


def test_sigterm_stops_the_scripts_and_leaves_no_partial_checkpoint(tmp_path):
    (tmp_path / "pool.csv").write_text("x\n1\n")
    words = ["run", "pool.csv", "--fidelities", "1", "--epsilon", "0", "--journal", "j.db", "--"]
    line = [
        "sh",
        "-c",
        "echo half > $1; sleep 600 & echo $! > pid; wait",
        "{fidelity}",
        "{checkpoint}",
    ]
    command = [sys.executable, "-m", "cash_core", *words, *line]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as child:
        wait_for(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
        child.send_signal(signal.SIGTERM)
        assert "stopped by SIGTERM" in child.communicate()[1]
    assert child.returncode == 143
    wait_for(lambda: gone(int((tmp_path / "pid").read_text())))
    assert not list(tmp_path.glob("j.db.checkpoints/*/0/.*"))


def test_scripts_run_on_a_dask_cluster_by_its_address(shell, client):
    options = ["--scheduler", client.scheduler.address, "--timeout", "1", "--retries", "0"]
    _, out, _ = shell(
        "x\n1\n3\n2\n600\n", "test $1 = 600 && sleep 600; echo $1", "{x}", options=options
    )
    assert "arm 1, score 3 " in out
    assert "was killed after 1 s" in out
