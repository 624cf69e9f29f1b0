"""The table oracle, its file readers, and `cash-core replay`."""

import json
from pathlib import Path

import cash_core as cc
import numpy as np
import polars as pl
import pytest
from cash_core import tables
from cash_core.cli import main
from cash_core.tables import CurveTable

NAMES = ["007", "7", "=net", "wide, deep"]
CURVES = pl.DataFrame(
    [
        (name, epoch, (row + 1) / 4 - 0.5 / epoch)
        for row, name in enumerate(NAMES)
        for epoch in (1, 2, 4)
    ],
    ["arm", "fidelity", "score"],
    orient="row",
)
ARMS = pl.DataFrame({"arm": NAMES[::-1], "params": [4000, 3000, 2000, 1000]})
CSV = CURVES.write_csv()


@pytest.fixture
def replay(tmp_path, capsys):
    def replay(curves, *options, arms=ARMS):
        (tmp_path / "curves.csv").write_bytes(
            curves if isinstance(curves, bytes) else curves.encode()
        )
        arms.write_parquet(tmp_path / "arms.parquet")
        files = [str(tmp_path / "curves.csv"), "--arms", str(tmp_path / "arms.parquet")]
        code = main(
            ["replay", *files, "--capacity", "params", "--epsilon", "0.005", "--json", *options]
        )
        out, err = capsys.readouterr()
        return json.loads(out) if code == 0 else err

    return replay


def test_replay_names_the_arm_as_the_file_does(replay):
    high, low = replay(CSV), replay(CSV, "--direction", "minimize")
    assert (high["best"], high["score"], low["best"]) == ("wide, deep", 0.875, "007")
    assert [high[k] for k in ("certified", "gap", "cost", "cost_fraction", "regret")] == [
        1,
        0,
        16,
        1,
        0,
    ]


@pytest.mark.parametrize(
    "saved",
    [
        CSV.replace("\n", "\r\n").encode("utf-8-sig"),
        CURVES.write_csv(separator="\t").encode("utf-16"),
        CURVES.write_csv(separator=";", decimal_comma=True),
        CURVES.write_csv(decimal_comma=True),
        CURVES.write_csv(quote_style="always"),
        CURVES.reverse().select("score", "arm", "fidelity").write_csv(),
        CURVES.with_columns(pl.format("{}%", pl.col("score") * 100)).write_csv(),
        "My sweep\n\n" + CSV.replace("arm,fidelity,score", " Arm , FIDELITY,Score") + ",,\n\n",
        CSV + "7,0,0.1\n7,3,\n7,4,0.375\n",
    ],
)
def test_a_file_as_people_save_it_reads_the_same(replay, saved):
    assert replay(saved) == replay(CSV)


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("", "is empty"),
        ("arm,fidelity,score\n", "has no row with a score"),
        (CSV.replace("score", "phi"), "whether 'phi' is better high or low: say --direction"),
        (CSV + "7,4,0.9\n", "line 14: arm '7' has a second score at fidelity 4"),
        (CSV + "7,8,good\n", "line 14: score must be a number, got 'good'"),
        (CSV + "7,8,0,5\n", "line 14: there are more cells"),
        (CSV + "7,-1,0.5\n", "line 14: fidelity must be"),
        (CSV + ",1,0.5\n", "line 14: arm must be filled in"),
        ('arm,fidelity,score\n7,"1,000",0.5\n7,1,"0,25"\n', "one clear decimal mark"),
        (CSV + "Total,28,9.5\n", "line 14: this is a row of totals"),
        (CSV + '"wide,\u00a0deep",8,0.5\n', "line 14: arm must be spelt one way"),
        (CSV + "new,1,0.5\n", "no row for arm 'new'"),
        (b"PAR1 and then nothing", "cannot be read"),
        (b"PK\3\4\0\0\1", "is damaged"),
        (b"\0\1\2", "neither Parquet nor CSV"),
        (b"\x80\4\x95\0\0\0", "looks like a pickle"),
    ],
)
def test_a_bad_file_gets_its_cause_named(replay, saved, message):
    assert message in replay(saved)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_name_reads_the_same_in_every_encoding(encoding, tmp_path):
    (tmp_path / "log.csv").write_bytes("arm,epoch,score\ngröße €5,1,0.5\n".encode(encoding))
    assert CurveTable(tmp_path / "log.csv").names == ["größe €5"]


def test_a_run_cut_short_fails_its_arm_by_name(tmp_path, capsys):
    CURVES.head(11).write_csv(tmp_path / "curves.csv")
    assert main(["replay", str(tmp_path / "curves.csv"), "--epsilon=0.005"]) == 0
    out = capsys.readouterr().out
    assert "Best: arm =net," in out
    assert "how they end is not known: wide, deep" in out


def test_one_overlong_run_does_not_set_the_top_rung():
    rows = [(arm, epoch, arm) for arm in range(20) for epoch in range(1, 10 if arm else 30)]
    assert CurveTable(pl.DataFrame(rows, CURVES.columns, orient="row")).fidelities[-1] == 9


def test_seeds_resume_and_logged_costs():
    runs = [CURVES.with_columns(pl.col("score") + seed, seed=seed) for seed in (30, 10)]
    table = CurveTable(
        pl.concat(runs).with_columns(cost=pl.col("fidelity") ** 2), ARMS, capacity="params"
    )
    assert (table.names, table.capacity.tolist()) == (NAMES, [1000, 2000, 3000, 4000])
    assert (table.values()[3], table.values(all_seeds=True)[3]) == (10.875, 20.875)
    resumed = table.replay(epsilon=0.01, logged_costs=True).log
    assert set(resumed.select("start", "fidelity", "cost").rows()) == {
        (0, 1, 1),
        (1, 2, 3),
        (2, 4, 12),
    }
    fresh = table.replay(epsilon=0.01, logged_costs=True, resume=False).log
    assert fresh["cost"].to_list() == (fresh["fidelity"] ** 2).to_list()
    assert table.replay(epsilon=0.01, sigma=1.0).stop_reason == "max_seeds"
    with pytest.raises(ValueError, match="pass max_seeds=2"):
        table.replay(epsilon=0.01, sigma=1.0, max_seeds=None)
    with pytest.raises(ValueError, match="logged costs must count up"):
        CurveTable(CURVES).replay(epsilon=0.01, logged_costs=True)
    with pytest.raises(ValueError, match="fidelities holds 3"):
        CurveTable(CURVES, fidelities=[1, 3])


def halves(table, trials):
    for seed in range(trials):
        half = table.take(np.random.default_rng(seed).permutation(len(table))[: len(table) // 2])
        result = half.replay(epsilon=0.005, seed=seed)
        assert result.certified
        yield half.regret(result.best) > 0.005, result.cost / half.full_cost()


def test_the_shipped_table_is_whole_and_small():
    table = tables.fashion_mnist()
    assert (len(table), set(table.seeds)) == (150, {3})
    assert np.isfinite(table.values(all_seeds=True)).all()
    assert sum(f.stat().st_size for f in (Path(cc.__file__).parent / "data").iterdir()) < 1e6
    wrong, cost = np.mean(list(halves(table, 60)), axis=0)
    assert wrong <= 0.1
    assert cost < 0.7


def test_learned_on_the_real_tables(real_tables):
    outcomes = []
    for folder in sorted(real_tables.iterdir()):
        curves = pl.read_parquet(folder / "curves.parquet")
        if folder.name == "naap440":
            curves = curves.filter(pl.col("fidelity") % 3 == 0)
        loss = folder.name in ("gemstones", "nasbench_nlp_wikitext2")
        direction = "minimize" if loss else "maximize"
        table = CurveTable(curves, folder / "arms.parquet", capacity="params", direction=direction)
        wrong, cost = np.mean(list(halves(table, 100)), axis=0)
        assert wrong <= 0.1, folder.name
        outcomes += [(wrong, cost)] * (len(table) > 50)
    wrong, cost = np.transpose(outcomes)
    assert wrong.mean() <= 0.05
    assert np.exp(np.log(cost).mean()) <= 0.25
