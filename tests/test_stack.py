"""`TorchOracle(stack=True)`: each arm scores what it would alone, whatever shares its stack."""

import math
import os
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import cash_core as cc
import polars as pl
import pytest
import torch
from cash_core._engine import first_seed
from cash_core.checkpoints import CheckpointStore
from cash_core.cnn import fashion
from cash_core.torch import TorchOracle, _stack, _stacking
from torch import nn
from torch.nn import functional
from torch.optim import SGD, Adam, AdamW, lr_scheduler
from torch.utils.data import DataLoader, TensorDataset

X = torch.randn(72, 16, generator=torch.Generator().manual_seed(0))
Y = (X[:, 0] * X[:, 1] > 0).long()
ROWS = [
    {"lr": 0.002 * 2**k, "decay": 0.01 * (k % 3), "beta": 0.3 * (k % 4), "rate": 0.1 * (k % 3)}
    for k in range(5)
]


def mlp(row):
    layers = nn.Linear(16, 8), nn.LayerNorm(8), nn.GELU(), nn.Dropout(row["rate"])
    return nn.Sequential(*layers, nn.Linear(8, 2))


def cnn(row):
    layers = nn.Conv2d(1, 3, 3, bias=False), nn.BatchNorm2d(3), nn.Dropout2d(row["rate"]), nn.Tanh()
    return nn.Sequential(nn.Unflatten(1, (1, 4, 4)), *layers, nn.Flatten(), nn.Linear(12, 2))


class Odd(nn.Module):
    """It keeps its row, and has tied, frozen and unused weights."""

    def __init__(self, row):
        super().__init__()
        self.row, self.drop = row, nn.Dropout(row["rate"], inplace=True)
        self.first, self.again, self.frozen, self.unused = (nn.Linear(16, 16) for _ in range(4))
        self.again.weight = self.first.weight
        self.frozen.requires_grad_(False)

    def forward(self, x):
        return self.again(self.drop(self.frozen(self.first(x).tanh())))[:, :2]


def adam(model, row, kind=AdamW, **more):
    return kind(model.parameters(), row["lr"], (row["beta"], 0.99), 1e-6, row["decay"], **more)


def sgd(model, row, dampening=0.2, **more):
    first, *others = model.parameters()
    groups = [{"params": [first], "lr": 9 * row["lr"]}, {"params": others}]
    momentum = row["beta"] + 0.05 * bool(more)
    return SGD(groups, row["lr"], momentum, dampening, row["decay"], **more)


def one_cycle(optimizer, steps):
    highest = [3 * group["lr"] for group in optimizer.param_groups]
    return lr_scheduler.OneCycleLR(optimizer, highest, total_steps=steps)


def loader(row=None):
    return DataLoader(TensorDataset(X, Y), row.get("batch", 16) if row else 16)


def oracle(folder, model=mlp, data=None, **changes):
    stated = {"optimizer": adam, "metric": functional.cross_entropy, "stack": True} | changes
    return TorchOracle(
        model, data or loader(), loader(), checkpoints=folder, device="cpu", **stated
    )


def jobs(start, stop, rows=ROWS, seed=None):
    return [
        cc.Job(arm, arm, 0, seed or 7 + arm, 0, start, stop, 3, row) for arm, row in enumerate(rows)
    ]


def together(trainer, stops=(1, 3), **more):
    for start, stop in zip([0, *stops], stops, strict=False):
        outcomes = trainer._call_stack(jobs(start, stop, **more))
    return [own.value for own in outcomes], [own.shape for own in outcomes]


def apart(folder, rows=ROWS, seed=None, **changes):
    return list(map(oracle(folder / "apart", **changes | {"stack": False}), jobs(0, 3, rows, seed)))


@pytest.fixture
def sizes(monkeypatch):
    """Those of the stacks that have trained. No stack is found too slow on a busy machine."""
    seen, advance = [], _stack.Stack.advance

    def counted(self, *args):
        seen.append(len(self._runs))
        advance(self, *args)

    seconds = _stack.Stack.seconds
    monkeypatch.setattr(_stack.Stack, "advance", counted)
    monkeypatch.setattr(_stack.Stack, "seconds", lambda *a: 0 * seconds(*a) + 40 + len(a[0]._runs))
    return seen


CASES = {
    "AdamW": {},
    "Adam": {"optimizer": partial(adam, kind=Adam, amsgrad=True), "schedule": one_cycle},
    "SGD": {"optimizer": sgd, "schedule": lambda own, _: lr_scheduler.MultiStepLR(own, [3, 8])},
    "Nesterov": {"optimizer": partial(sgd, dampening=0, nesterov=True), "schedule": one_cycle},
    "plateau": {"schedule": lambda own, _: lr_scheduler.ReduceLROnPlateau(own, "max", patience=0)},
    "convolutions": {"model": cnn},
    "odd weights": {"model": Odd},
    "a metric of floats": {"metric": lambda outputs, _: outputs.numpy().std()},
    "evaluate": {"evaluate": lambda model, _: functional.cross_entropy(model(X), Y)},
    "train_step": {"train_step": lambda model, batch: model(batch[0]).square().mean()},
}


@pytest.mark.parametrize("stops", [(1, 3), (0.4, 1.6, 3)])
@pytest.mark.parametrize("changes", CASES.values(), ids=CASES)
def test_each_arm_scores_what_it_would_alone(tmp_path, sizes, changes, stops):
    scores, _ = together(oracle(tmp_path, **changes), stops)
    assert scores == pytest.approx(apart(tmp_path, **changes), rel=2e-4)
    assert set(sizes) == {5}


def test_stacks_see_the_batches_of_shared_seeds(tmp_path, sizes):
    data, seed = DataLoader(TensorDataset(X, Y), 16, shuffle=True), first_seed(0, 0)
    scores, _ = together(oracle(tmp_path, data=data), seed=seed)
    assert scores == pytest.approx(apart(tmp_path, seed=seed, data=data), rel=2e-4)
    # With seeds of their own, no arm's score depends on the others.
    alone = [oracle(tmp_path / "alone", data=data)(job) for job in jobs(0, 3)]
    assert together(oracle(tmp_path / "own", data=data))[0] == pytest.approx(alone, rel=2e-4)


@pytest.mark.parametrize("stop", [1, 1.4])
def test_a_run_goes_from_a_stack_to_training_alone_and_back(tmp_path, sizes, stop):
    trainer = oracle(tmp_path, schedule=one_cycle)
    trainer._call_stack(jobs(0, stop))
    for job in jobs(stop, 2.2):
        trainer(job)
    scores = [own.value for own in trainer._call_stack(jobs(2.2, 3))]
    assert scores == pytest.approx(apart(tmp_path, schedule=one_cycle), rel=2e-4)
    assert sizes == [5, 5]


@pytest.mark.parametrize("model", [mlp, cnn])
def test_an_arm_that_diverges_spoils_no_other(tmp_path, sizes, model):
    rows = [*ROWS[:2], ROWS[2] | {"lr": 1e30}, *ROWS[3:]]
    scores, _ = together(oracle(tmp_path, model), rows=rows)
    assert [math.isnan(score) for score in scores] == [False, False, True, False, False]
    assert scores == pytest.approx(apart(tmp_path, rows, model=model), rel=2e-4, nan_ok=True)


def scaled(row):
    network = nn.Linear(16, 2)
    network.register_forward_hook(lambda _, __, outputs: outputs * row["scale"])
    return network


def masked(row):
    network, mask = nn.Linear(16, 2), torch.arange(16) < 8 * row["scale"]
    network.register_forward_pre_hook(lambda _, inputs: inputs[0] * mask)
    return network


@pytest.mark.parametrize(
    "changes",
    [
        {"model": scaled},
        {"model": masked},
        {"model": lambda row: nn.Sequential(nn.Linear(16, 2), nn.LeakyReLU(row["scale"] / 4))},
        {"data": loader},
        {"data": lambda row: loader({**row})},
    ],
)
def test_arms_that_differ_in_more_than_their_weights_are_kept_apart(tmp_path, sizes, changes):
    rows = [ROWS[at // 4] | {"scale": 1 + at % 2, "batch": 8 + 8 * (at % 2)} for at in range(4)]
    scores, _ = together(oracle(tmp_path, **changes), rows=rows)
    assert scores == pytest.approx(apart(tmp_path, rows, **changes), rel=2e-4)
    assert set(sizes) == {2}


def clipped(row):
    network = mlp(row)
    network[0].weight.register_hook(lambda gradient: gradient.clamp(-1e-3, 1e-3))
    return network


def branching(model, batch):
    loss = functional.cross_entropy(model(batch[0]), batch[1])
    return loss if loss > 0 else -loss


def sometimes(model, batch):
    return model(batch[0]).square().mean() * (1 + (random.random() < 1e-9))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"optimizer": lambda model, _: torch.optim.RMSprop(model.parameters())}, "RMSprop"),
        ({"model": clipped}, "hooks"),
        ({"train_step": branching}, "vmap cannot"),
        ({"train_step": sometimes}, "Python or NumPy"),
        ({"mixed_precision": torch.float16}, "float16"),
    ],
)
def test_what_cannot_be_stacked_trains_alone_and_says_why_once(
    tmp_path, sizes, caplog, changes, words
):
    assert together(oracle(tmp_path, **changes))[0] == apart(tmp_path, **changes)
    assert search(pool=ROWS).run(oracle(tmp_path, **changes)).certified
    assert not sizes
    assert [words in record.message for record in caplog.records] == [True]


def search(arms=60, pool=None, **changes):
    rng = random.Random(0)
    pool = pool or [ROWS[0] | {"lr": 10 ** rng.uniform(-4, -1)} for _ in range(arms)]
    stated = {"fidelities": [1, 2, 4], "epsilon": 0.01, "direction": "minimize", "sigma": 0}
    return cc.Eliminator(pool, **stated | changes)


def loss_of(model):
    return functional.cross_entropy(model(X), Y).item()


@pytest.mark.parametrize("summary", ["last", "best"])
def test_a_search_fills_its_stacks_and_gives_the_model_of_its_score(tmp_path, sizes, summary):
    trainer = oracle(tmp_path, stack=16)
    result = search(summary=summary).run(trainer)
    assert result.certified
    assert max(sizes) == 16
    assert sum(sizes) / len(sizes) > 5
    assert loss_of(trainer.best_model(result)) == pytest.approx(result.score, rel=1e-5)
    assert trainer.checkpoints.best(result).stat().st_size < 20_000
    if summary == "last":
        assert torch.load(trainer.checkpoints.best(result))["score"] == result.score
    shutil.rmtree(tmp_path)
    assert loss_of(trainer.best_model(result)) == pytest.approx(result.score, rel=2e-4)


@pytest.mark.parametrize("stack", [True, False])
def test_a_stopped_search_goes_on_from_its_journal(tmp_path, sizes, monkeypatch, stack):
    def interrupted(*_):
        if len(sizes) > 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, search(journal="journal") as first:
        patch.setattr(_stack.Stack, "_begin_epoch", interrupted)
        with pytest.raises(KeyboardInterrupt):
            first.run(oracle(tmp_path))
        before, out = first.result().log, first._jobs_out().id.tolist()
    with search(journal="journal") as second:
        assert not second._search.notes.facts.get("replanned")
        result = second.run(oracle(tmp_path, stack=stack))
    assert result.certified
    assert len(out) > 1
    assert not len(result.lost)
    assert result.log[: len(before)].equals(before)
    assert cc.read_journal("journal").log.equals(result.log)


def test_an_edit_that_renumbers_the_arms_keeps_each_ones_own_weights(tmp_path, sizes):
    pool = [ROWS[0] | {"lr": 0.0002 * 1.1**k} for k in range(40)]
    with (
        search(pool=pool, journal="journal", fidelities=[1, 2, 4, 8]) as first,
        pytest.raises(ZeroDivisionError),
    ):
        first.run(oracle(tmp_path), callbacks=[lambda *_: 1 / 0])
    stated = {"fidelities": [1, 2, 4, 8], "epsilon": 0, "accept_changes": True}
    with search(pool=pool[:20][::-1], journal="journal", **stated) as second:
        told = len(second.result().log)
        result = second.run(oracle(tmp_path))
    resumed = [
        result._last_job(arm)
        for arm in result.log[told:].filter(pl.col("start") > 0)["arm"].unique()
    ]
    assert resumed
    assert not len(result.lost)
    for job in resumed:
        alone = oracle(tmp_path / "alone")(replace(job, start=0))
        assert result.arms["score"][job.arm] == pytest.approx(alone, rel=2e-4)


def test_loaders_that_serve_once_are_made_again(tmp_path, sizes):
    def scores(stack):
        stated = {
            "optimizer": adam,
            "metric": functional.cross_entropy,
            "unit": "steps",
            "stack": stack,
        }
        once = lambda _: iter(loader())  # noqa: E731
        trainer = TorchOracle(mlp, once, once, checkpoints=tmp_path / str(stack), **stated)
        return together(trainer)[0] if stack else list(map(trainer, jobs(0, 3)))

    assert scores(True) == pytest.approx(scores(False), rel=2e-4)
    assert set(sizes) == {5}


def test_invalid_settings_and_lost_checkpoints_cost_their_own_arms_alone(tmp_path, sizes):
    def lose(_, job, __):
        if job.fidelity == 1 and job.arm % 3 == 0:
            trainer.checkpoints.saved(job).unlink()

    pool = [ROWS[at % 5] | {"rate": 2.0 if at % 7 == 0 else 0.1} for at in range(28)]
    result = search(pool=pool).run(trainer := oracle(tmp_path), callbacks=[lose])
    assert result.certified
    assert result.arms.filter(status="failed")["arm"].to_list() == [0, 7, 14, 21]


def test_a_stack_fits_itself_to_memory(tmp_path, sizes, monkeypatch):
    def tight(self, *args):
        if len(self._runs) > 5:
            raise torch.OutOfMemoryError("CUDA out of memory")
        advance(self, *args)

    advance = _stack.Stack.advance
    with monkeypatch.context() as patch:
        patch.setattr(_stack.Stack, "advance", tight)
        result = search().run(oracle(tmp_path))
    assert result.certified
    assert not len(result.lost)
    assert 2 < max(sizes) <= 5
    sizes.clear()
    monkeypatch.setattr(_stacking, "_CPU_BYTES", 25_000)
    together(oracle(tmp_path / "small"))
    assert 1 < max(sizes) < 5


def test_a_cap_on_the_disk_counts_a_pack_once(tmp_path, sizes):
    result = search().run(oracle(CheckpointStore(tmp_path, max_bytes=2e6), stack=16))
    assert result.certified
    assert result.restarts == 0


def test_a_file_system_without_links_gets_a_file_for_each(tmp_path, sizes, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    assert together(oracle(tmp_path))[0] == pytest.approx(apart(tmp_path), rel=2e-4)


@pytest.mark.parametrize("way", ["processes", "threads", "dask"])
def test_workers_take_stacks(tmp_path, request, way):
    def count(_, job, __):
        links.append(trainer.checkpoints.saved(job).stat().st_nlink)

    trainer, links = oracle(tmp_path), []
    with ThreadPoolExecutor(1) as threads:
        executor = request.getfixturevalue("client") if way == "dask" else threads
        stated = {"workers": 2} if way == "processes" else {"executor": executor}
        result = search().run(trainer, callbacks=[count], **stated)
    assert result.certified
    assert not len(result.lost)
    assert max(links) > 1
    assert loss_of(trainer.best_model(result)) == pytest.approx(result.score, rel=1e-5)


@pytest.mark.parametrize(
    "changes",
    [{"envelope": cc.PowerLaw(0.3, 0.5)}, {"sigma": 0.003}, {"unit_cost": 1, "budget": 70}],
)
def test_other_searches_stack_too(tmp_path, sizes, changes):
    result = search(**changes).run(oracle(tmp_path))
    assert result.log["fidelity"].max() == 4
    assert max(sizes) > 4
    assert result.cost <= changes.get("budget", math.inf)


def test_a_space_is_searched_in_stacks(tmp_path, sizes):
    space = cc.Space(
        {name: [own] for name, own in ROWS[0].items()} | {"lr": cc.Continuous(1e-4, 0.1, log=True)}
    )
    result = search(pool=space, within_top=0.05).run(oracle(tmp_path))
    assert result.certified
    assert max(sizes) > 4


@pytest.mark.skipif(not fashion.FOLDER.is_dir(), reason="needs dataset-fashion-mnist")
def test_the_example_runs():
    path = Path(__file__).parents[1] / "examples" / "many_networks.py"
    said = subprocess.check_output(
        [sys.executable, path, "--arms", "8", "--workers", "1"], text=True
    )
    assert "Probably best" in said
    assert "Optuna " in said
