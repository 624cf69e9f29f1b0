import json
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from subprocess import PIPE, Popen

import cash_core as cc
import numpy as np
import polars as pl
import pytest
from cash_core import synthetic
from cash_core._journal import events
from cash_core._journal.file import JournalFile
from cash_core._journal.loading import load
from cash_core.cli import main
from driving import SIZES, finish, search, train, work

HERE = Path(__file__).parent
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and resource limits")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a search #1.db"


def step(el, batches, scores=train):
    for _ in range(batches):
        el.tell(jobs := el.ask(8), scores(jobs))


@pytest.mark.parametrize("changes", [{}, {"envelope": None}, {"sigma": "estimate", "budget": 3e4}])
def test_reopening_at_every_step_changes_nothing(path, changes):
    problem = synthetic.make("random_failures", 60)
    while True:
        with problem.eliminator(journal=path, **changes) as el:
            if el.done:
                break
            step(el, 1, problem.train)
    straight = finish(problem.eliminator(**changes), problem.train)
    assert el.result().log.equals(straight.log)
    assert cc.read_journal(path).arms.equals(straight.arms)


def test_jobs_that_were_out_go_out_again(path):
    with search(journal=path) as el:
        jobs = el.ask(5)
        el.tell(jobs[1], 0.5, cost=2.0, metrics={"latency": 3.0})
        el.fail(jobs[2], "out of memory", retry=False)
    with search(journal=path) as el:
        el.tell(jobs[4], 0.25)
        assert list(el.ask(1)) + list(el.ask(9)) == [jobs[0], jobs[3]]
        assert el.result().log.select("id", "latency", "reason").rows() == [
            (1, 3.0, None),
            (2, None, "out of memory"),
            (4, None, None),
        ]


def test_a_search_goes_on_with_a_larger_budget_and_a_smaller_epsilon(path):
    problem, costs = synthetic.make("mixed", 200), []
    for limits, reason in [
        ({"budget": 2000, "epsilon": 0.05}, "budget"),
        ({"epsilon": 0.05}, "certified"),
        ({"epsilon": 0.002}, "certified"),
    ]:
        result = finish(problem.eliminator(journal=path, **limits), problem.train)
        assert result.stop_reason == reason
        costs.append(result.cost)
    assert costs == sorted(set(costs))
    assert result.log.select("arm", "seed", "rung").is_unique().all()
    assert cc.read_journal(path).gap == result.gap <= 0.002


def test_a_second_writer_is_refused_until_the_first_lets_go(path):
    first = search(journal=path)
    with pytest.raises(cc.JournalError, match="another writer"):
        search(journal=path)
    step(first, 2)
    first.close()
    with search(journal=path) as second:
        step(second, 1)
    with pytest.raises(cc.JournalError, match="another writer"):
        first.ask(1)
    assert len(cc.read_journal(path).log) == 24


TABLE = pl.DataFrame({"p": SIZES, "width": range(40)})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"pool": TABLE.with_columns(pl.col("p") * 2)}, "different pool"),
        ({"pool": TABLE.head(39)}, "different pool"),
        ({"pool": TABLE.with_columns(pl.col("width") + 1)}, r"different pool \(its rows"),
        ({"fidelities": [1, 3, 27]}, "different ladder"),
        ({"delta": 0.1}, "different delta"),
        ({"envelope": cc.PowerLaw(1, 1)}, "different envelope"),
    ],
)
def test_another_search_is_refused(path, changes, message):
    same = {"pool": TABLE, "capacity": "p", "journal": path}
    with search(**same) as el:
        step(el, 2)
    before = path.read_bytes()
    with pytest.raises(cc.JournalError, match=message):
        search(**same | changes)
    assert path.read_bytes() == before
    assert search(**same | {"pool": TABLE.to_dicts()}).result().cost == 16


def edit(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(statement)


def foreign_database(path):
    path.unlink()
    edit(path, "CREATE TABLE trials (x)")


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda p: p.write_text("arm,score\n" * 100), "not a cash-core journal"),
        (lambda p: p.write_text("x"), "not a cash-core journal"),
        (foreign_database, "not a cash-core journal"),
        (lambda p: os.truncate(p, p.stat().st_size // 2), "damaged"),
        (lambda p: p.write_bytes(p.read_bytes().replace(b'"most": 8', b'"most": 9')), "checksum"),
        (lambda p: edit(p, "DELETE FROM events WHERE seq > 4"), "rows are missing"),
        (lambda p: edit(p, "PRAGMA user_version = 4"), "format 4.*upgrade"),
    ],
)
def test_a_damaged_or_foreign_file_is_refused_and_left_alone(path, harm, message):
    with search(journal=path) as el:
        step(el, 3)
    harm(path)
    before = path.read_bytes()
    with pytest.raises(cc.JournalError, match=message):
        search(journal=path)
    assert path.read_bytes() == before


@posix
def test_a_full_disk_loses_nothing_and_the_search_goes_on(path):
    import resource

    el = search(journal=path)
    step(el, 2)
    jobs = el.ask(8)
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1, limit[1]))
    try:
        with pytest.raises(cc.JournalError, match="Is the disk full"):
            el.tell(jobs, train(jobs))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    assert el.result().cost == cc.read_journal(path).cost == 16
    el.tell(jobs, train(jobs))
    assert work(finish(el)) == work(finish(search())) == work(cc.read_journal(path))


KILLED = """
import os, sys
from cash_core import synthetic

problem = synthetic.make("mixed", 3000)
el = problem.eliminator(envelope=None, journal=sys.argv[1])
os.write(1, b"ready\\n")
while not el.done:
    (job,) = el.ask(1)
    el.tell(job, problem(job))
    os.write(1, b"%d\\n" % job.id)
"""


@posix
def test_a_hundred_kills_lose_nothing_and_change_nothing(path):
    """The loop does little but write, so most kills land inside a write."""
    rng, told = random.Random(0), []
    for _ in range(100):
        with Popen([sys.executable, "-c", KILLED, path], stdout=PIPE) as child:
            assert child.stdout.readline() == b"ready\n"
            told += [int(child.stdout.readline()) for _ in range(rng.randrange(10))]
            time.sleep(rng.uniform(0, 0.002))
            child.send_signal(signal.SIGKILL)
            told += map(int, child.stdout.read().split())
        assert child.returncode == -signal.SIGKILL
    assert len(set(told)) == len(told)
    assert set(told) <= set(cc.read_journal(path).log["id"])
    problem = synthetic.make("mixed", 3000)
    resumed = problem.eliminator(envelope=None, journal=path).run(problem)
    straight = problem.eliminator(envelope=None).run(problem)
    assert resumed.log.equals(straight.log)
    assert str(resumed) == str(straight)


@pytest.mark.parametrize("watched", [False, True])
def test_run_has_written_every_score_before_the_next_job_or_callback(path, watched):
    seen = []

    def oracle(job):
        if job.id < 20:
            seen.append(cc.read_journal(path).log.height - job.id)
            return train(job)
        raise KeyboardInterrupt

    def quick(job):
        return train(job) if job.id % 2 else oracle(job)

    def callback(_, job, __):
        seen.append(cc.read_journal(path).log.height - job.id - 1)

    with pytest.raises(KeyboardInterrupt):
        search(journal=path).run(quick, callbacks=[callback] * watched)
    assert seen == [0] * (30 if watched else 10)


def test_a_score_that_waits_for_the_next_job_outlives_an_interrupt_there(path, monkeypatch):
    def interrupted(kind, values, block, settings):
        if block[0].tolist() == [5]:
            raise KeyboardInterrupt
        return written(kind, values, block, settings)

    el, written = search(journal=path), events.issued_row
    monkeypatch.setattr(events, "issued_row", interrupted)
    with pytest.raises(KeyboardInterrupt):
        el.run(train)
    monkeypatch.undo()
    assert cc.read_journal(path).log.height == el.result().log.height == 5
    assert work(el.run(train)) == work(search().run(train)) == work(cc.read_journal(path))


def test_status_and_export_work_during_a_run(path, tmp_path, capsys):
    el = search(journal=path)
    step(el, 2)
    el.fail(el.ask(3)[0], "=HYPERLINK(1)", retry=False)
    assert main(["status", str(path), "--json"]) == 0
    status = json.loads(capsys.readouterr().out)
    assert [status[k] for k in ("jobs", "jobs_out", "gap", "stop_reason")] == [
        17,
        2,
        None,
        "running",
    ]
    for name in ("log.parquet", "log.csv"):
        assert main(["export", str(path), str(tmp_path / name)]) == 0
    assert pl.read_parquet(tmp_path / "log.parquet").equals(el.result().log)
    assert pl.read_csv(tmp_path / "log.csv")["reason"][-1] == "'=HYPERLINK(1)"
    assert main(["export", str(path), str(tmp_path / "log.csv")]) == 2
    assert main(["status", str(tmp_path / "absent.db")]) == 2
    assert "does not exist" in capsys.readouterr().err
    assert el.run(train).certified


def test_a_journal_in_a_read_only_folder_can_be_read(path, monkeypatch):
    with search(journal=path) as el:
        step(el, 2)
    files = set(path.parent.iterdir())
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert cc.read_journal(path).cost == 16
    assert set(path.parent.iterdir()) == files


def sample_search(path, **changes):
    """The call that wrote samples/journal-format-1.db. Never change it, nor that file."""
    pool = [{"name": f"net{arm}", "params": arm + 1} for arm in range(12)]
    arguments = {"fidelities": [1, 2, 4], "epsilon": 0.01, "sigma": 0.01, "journal": path}
    arguments["envelope"] = cc.PowerLaw(np.full(12, 0.25), 1.0)
    return cc.Eliminator(pool, capacity="params", **arguments | changes)


def sample_scores(jobs):
    return jobs.arm / 64 - 0.125 / jobs.fidelity + (jobs.seed % 2) / 256


def test_a_journal_of_format_1_opens_whole_and_goes_on(path):
    shutil.copy(HERE / "samples" / "journal-format-1.db", path)
    stored = cc.read_journal(path)
    assert stored.log.write_csv() == (HERE / "samples" / "journal-format-1.csv").read_text()
    assert stored.lost["reason"].to_list() == ["worker died"]
    result = finish(sample_search(path), sample_scores)
    assert (result.config, result.certified) == ({"name": "net11", "params": 12}, True)
    assert result.log.head(len(stored.log)).equals(stored.log)


@pytest.mark.parametrize("changes", [{}, {"envelope": None}, {"sigma": "estimate"}])
@pytest.mark.parametrize("batches", [3, 12, 30])
def test_a_journal_from_another_scheduler_goes_on(path, monkeypatch, changes, batches):
    """Another version would have issued other jobs. Another seed stands in for it."""
    from cash_core import _engine
    from cash_core._search import search as _search

    problem = synthetic.make("random_failures", 80)
    with monkeypatch.context() as patch:
        patch.setattr(_search, "Engine", lambda s: _engine.Engine(s | {"seed": 99}))
        with problem.eliminator(journal=path, **changes) as el:
            step(el, batches, problem.train)
            el.fail(el.ask(3)[:1], "lost")
            el.ask(2)
    for _ in range(2):
        with problem.eliminator(journal=path, **changes) as later:
            assert later.result().log.head(len(el.result().log)).equals(el.result().log)
            result = finish(later, problem.train)
        assert result.certified
        assert problem.regret(result) <= problem.epsilon
        assert result.log.select("arm", "seed", "rung").is_unique().all()


BACKED_UP = """
import os, shutil, subprocess, sys
from driving import search, train
path = sys.argv[1]
el = search(journal=path, epsilon=0)
def tell(count):
    for _ in range(count):
        el.tell(jobs := el.ask(1), train(jobs))
tell(10)
shutil.copytree(os.path.dirname(path), os.path.dirname(path) + "-copy")
subprocess.run([sys.executable, "-c", sys.argv[2], path])
tell(10)
os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize(
    "other",
    [
        "import sys, sqlite3; c = sqlite3.connect(sys.argv[1]); "
        "c.execute('select * from length'); c.close()",
        "import sys, driving; driving.search(journal=sys.argv[1], "
        "epsilon=0).ask(1); print('let in')",
    ],
)
def test_a_copy_of_its_folder_loses_nothing_told(tmp_path, other):
    command = [sys.executable, "-c", BACKED_UP, tmp_path / "run" / "j", other]
    assert not subprocess.run(command, cwd=Path(__file__).parent, capture_output=True).stdout
    assert len(cc.read_journal(tmp_path / "run" / "j").log) == 20


def test_the_next_tell_says_that_the_journal_was_deleted(tmp_path):
    el = search(journal=tmp_path / "j")
    jobs = el.ask(2)
    (tmp_path / "j").unlink()
    for _ in range(2):
        with pytest.raises(cc.JournalError, match="was deleted"):
            el.tell(jobs, [0.1, 0.2])


def test_a_write_that_is_due_is_flushed_by_its_own_commit(tmp_path):
    el, statements = search(journal=tmp_path / "j"), []
    file = el._search._journal
    file._writer.set_trace_callback(statements.append)
    file._flushed -= 2
    el.ask(1)
    assert statements.index("PRAGMA synchronous = FULL") < statements.index("COMMIT")
    assert file._writer.execute("PRAGMA fullfsync").fetchone() == (1,)


def test_a_search_can_be_watched_until_it_stops(tmp_path, capsys, monkeypatch):
    el = search(pool=[{"lr": size} for size in SIZES], journal=tmp_path / "j")
    out = [el.ask(8)]

    def step(_):
        el.tell(out[-1], train(out[-1]))
        out.append(el.ask(8))

    monkeypatch.setattr("time.sleep", step)
    assert main(["status", str(tmp_path / "j"), "--watch"]) == 0
    shown = capsys.readouterr().out
    for words in (
        "Running (8):\n  arm ",
        "Leader's settings: lr=1",
        "estimated risk",
        "Time left: about",
        "Probably best",
    ):
        assert words in shown


@pytest.mark.parametrize("costs", [False, True])
def test_lone_jobs_are_replayed_as_they_ran(path, costs):
    problem = synthetic.make("mixed", 400)
    with problem.eliminator(journal=path) as el:
        while not el.done:
            jobs = el.ask(3 if el._glance().cost % 5 < 1 else 1)
            for job, score in zip(jobs, problem.train(jobs), strict=True):
                el.tell(job, score, cost=job.fidelity - job.start + 0.5 if costs else None)
    log = el.result().log
    assert log.height > 512
    assert log["seed"].max() > 0
    assert not load(JournalFile(path))[1].adopted
    assert cc.read_journal(path).log.equals(log)
