import random
import shutil
import subprocess
import sys
from pathlib import Path

import cash_core as cc
import numpy as np
import pytest
import torch
from cash_core import cnn
from cash_core.checkpoints import CheckpointStore, MissingCheckpointError
from cash_core.torch import TorchOracle, count
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

X = torch.randn(96, 4, generator=torch.Generator().manual_seed(0))
Y = (X[:, 0] * X[:, 1] > 0).long()
POOL = [{"width": width} for width in (1, 2, 4, 8, 16, 32)]


class Jittered(TensorDataset):
    """Augments with every global generator."""

    def __getitem__(self, index):
        x, y = super().__getitem__(index)
        return x + 0.01 * (random.random() + np.random.rand() + torch.rand(4)), y


def mlp(config):
    width = config["width"]
    layers = nn.Linear(4, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(0.1)
    return nn.Sequential(*layers, nn.Linear(width, 2))


def one_cycle(optimizer, steps):
    return torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.05, total_steps=steps)


def oracle(folder, generator=None, **changes):
    train = DataLoader(Jittered(X, Y), 16, shuffle=True, generator=generator)
    arguments = {"schedule": one_cycle, "checkpoints": folder, "device": "cpu"} | changes
    return TorchOracle(mlp, train, DataLoader(TensorDataset(X, Y), 40), **arguments)


def job(start, fidelity, final=4, arm=0, width=8, random_seed=5):
    return cc.Job(0, arm, 0, random_seed, 0, start, fidelity, final, {"width": width})


def saved(trainer, last):
    return torch.load(trainer.checkpoints.saved(last), weights_only=True)


def search(**changes):
    return cc.Eliminator(POOL, capacity="width", fidelities=[1, 2, 4], epsilon=0.001, **changes)


@pytest.mark.parametrize(
    ("stops", "changes"),
    [
        ([1, 2, 4], {}),
        ([1, 2, 4], {"generator": torch.Generator()}),
        ([0.5, 1.5, 4], {}),
        ([4, 6, 13, 20], {"unit": "steps"}),
        ([1, 2, 4], {"mixed_precision": True}),
        ([1, 2, 4], {"mixed_precision": torch.float16}),
    ],
)
def test_training_through_checkpoints_gives_the_same_weights(tmp_path, stops, changes):
    top = stops[-1]
    stepped, straight = oracle(tmp_path / "a", **changes), oracle(tmp_path / "b", **changes)
    for start, stop in zip([0, *stops], stops, strict=False):
        torch.manual_seed(stop)
        score = stepped(job(start, stop, top))
    assert score == straight(job(0, top, top))
    ends = [saved(trainer, job(0, top, top)) for trainer in (stepped, straight)]
    torch.testing.assert_close(ends[0]["model"], ends[1]["model"], rtol=0, atol=0)
    assert ends[0]["scaler"] == ends[1]["scaler"]
    assert bool(ends[0]["scaler"]) == (changes.get("mixed_precision") is torch.float16)


def test_the_schedule_is_laid_out_for_the_top_rung(tmp_path):
    trainer = oracle(tmp_path)
    trainer(job(0, 1))
    schedule = saved(trainer, job(0, 1))["schedule"]
    assert (schedule["last_epoch"], schedule["total_steps"]) == (6, 24)


def test_one_random_seed_gives_every_arm_the_same_data_order(tmp_path):
    def order(arm, width, random_seed):
        seen = []

        def step(model, batch):
            seen.extend(batch[1].tolist())
            return model(batch[0]).square().mean()

        oracle(tmp_path, train_step=step)(job(0, 3, 4, arm, width, random_seed))
        return seen

    first = order(0, 2, 5)
    assert first == order(1, 32, 5) != order(2, 2, 6)
    assert first[:96] != first[96:192]


def test_the_winner_is_the_checkpoint_that_was_scored(tmp_path):
    """The score peaks early, and the one reported is still that of the model returned."""

    def evaluate(model, batches):
        steps = model[1].num_batches_tracked.item()
        return {"score": model[0].out_features / 32 - abs(steps - 12) / 100, "steps": steps}

    trainer, state = (
        oracle(CheckpointStore(tmp_path, 100_000), evaluate=evaluate),
        random.getstate(),
    )
    result = search().run(trainer)
    assert random.getstate() == state
    model = trainer.best_model(result)
    assert evaluate(model, None) == {"score": result.score, "steps": 24}
    assert result.score < result.log["score"].max()
    shutil.rmtree(tmp_path)
    torch.testing.assert_close(trainer.best_model(result).state_dict(), model.state_dict())


def test_a_search_on_workers_is_costed_in_seconds_unless_costs_are_stated(tmp_path):
    trainer = oracle(tmp_path)
    result = search().run(trainer, workers=2)
    right = (trainer.best_model(result)(X).argmax(1) == Y).float().mean().item()
    assert result.certified
    assert right == pytest.approx(result.score)
    assert not (result.log["cost"] % 1 == 0).any()
    assert set(search(unit_cost=10, sigma=0).run(trainer).log["cost"]) == {10, 20}
    assert trainer.unit_cost({"width": 4}) > 0


def test_a_diverged_model_scores_nan(tmp_path):
    trainer = oracle(tmp_path, loss=lambda outputs, targets: outputs.sum() * float("nan"))
    assert np.isnan(trainer(job(0, 1)))


def test_a_damaged_checkpoint_counts_as_missing_and_a_pickle_is_never_run(tmp_path):
    trainer = oracle(tmp_path)
    trainer(job(0, 1))
    path = trainer.checkpoints.saved(job(0, 1))
    torch.save({"model": Path("an object")}, path)
    with pytest.raises(TypeError, match="weights-only"):
        trainer(job(1, 2))
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(MissingCheckpointError):
        trainer(job(1, 2))


def test_sizes_are_counted_without_weights():
    size = count(mlp, {"width": 10**10}, [3, 4])
    assert size == (9 * 10**10 + 2, 3 * 2 * 6 * 10**10, 2)


def test_the_cnn_space_gives_distinct_networks_and_encodings():
    space = cnn.Space()
    pool = space.sample(10_000, seed=1)
    assert pool.n_unique() == len(np.unique(space.encode(pool), axis=0)) == 10_000
    assert space.sample(30, seed=1).equals(pool.head(30))
    assert not space.sample(30, seed=2).equals(pool.head(30))
    for row in pool.head(30).iter_rows(named=True):
        network = cnn.build(row, channels=3, classes=7)
        assert network(torch.zeros(2, 3, 9, 9)).shape == (2, 7)
        assert count(cnn.build, row).params == sum(p.numel() for p in cnn.build(row).parameters())
    tiny = cnn.Space(widths=[4], depths=[1], stages=[1])
    assert len({str(cnn.build(row)) for row in tiny.sample(tiny.size).to_dicts()}) == 175
    with pytest.raises(ValueError, match="count must be at most 175"):
        tiny.sample(176)
    with pytest.raises(ValueError, match="not in the space"):
        tiny.encode(pool)


@pytest.mark.skipif(
    not Path("/usr/share/datasets/fashion-mnist").is_dir(), reason="needs dataset-fashion-mnist"
)
@pytest.mark.parametrize(
    ("script", "made"),
    [("fashion_mnist.py", "best.pt"), ("make_fashion_table.py", "fashion_mnist_curves.parquet")],
)
def test_the_examples_run(tmp_path, script, made):
    small = [
        "--arms",
        "3",
        "--epochs",
        "2",
        "--train",
        "200",
        "--validation",
        "100",
        "--workers",
        "1",
    ]
    path = Path(__file__).parents[1] / "examples" / script
    subprocess.run([sys.executable, path, *small, "--output", tmp_path], check=True)
    assert (tmp_path / made).stat().st_size > 0


def test_vector_rungs_reach_the_data_and_resume_along_epochs(tmp_path):
    seen = []

    def data(row):
        seen.append((row["epochs"], row["side"]))
        return [(torch.ones(2, 1, row["side"], row["side"]), torch.arange(2))]

    pool = cnn.Space().sample(2).with_columns(params=1)
    vectors = [{"epochs": 1, "side": 4}, {"epochs": 1, "side": 8}, {"epochs": 3, "side": 8}]
    rungs = cc.Rungs(vectors, resume_along=["epochs"])
    # A forecast may skip the rung between.
    stated = {"epsilon": 0.01, "envelope": cc.PowerLaw(10, 1)}
    oracle = TorchOracle(cnn.build, data, data, checkpoints=tmp_path)
    result = cc.Eliminator(pool, capacity="params", fidelities=rungs, **stated).run(oracle)
    assert set(seen) == {(1, 4), (1, 8), (3, 8)}
    assert set(result.log.filter(seed=0)["start", "fidelity"].rows()) == {(0, 4), (0, 8), (8, 24)}
    state = torch.load(oracle.checkpoints.best(result), weights_only=True)
    assert state["position"][0] == 3


def test_numpy_numbers_in_an_optimiser_or_a_schedule_are_saved(tmp_path):
    def optimizer(model, config):
        return torch.optim.SGD(model.parameters(), np.logspace(-2, -1, 2)[0])

    def schedule(optimizer, steps):
        return torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: np.cos(step / steps))

    result = search().run(oracle(tmp_path, optimizer=optimizer, schedule=schedule))
    assert (result.certified, len(result.lost)) == (True, 0)


def test_a_plateau_schedule_is_stepped_each_epoch_and_resumes(tmp_path):
    def schedule(optimizer, steps):
        return torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "max", patience=0, threshold=9)

    stepped, straight = (oracle(tmp_path / name, schedule=schedule) for name in "ab")
    scores = [stepped(job(0, 1.5)), stepped(job(1.5, 4)), straight(job(0, 4))]
    assert scores[1] == scores[2]
    rate = saved(stepped, job(1.5, 4))["optimizer"]["param_groups"][0]["lr"]
    assert rate == pytest.approx(1e-3 * 0.1**3)


def test_a_model_of_one_output_needs_a_metric(tmp_path):
    data, loss = DataLoader(TensorDataset(X, Y[:, None].float()), 32), nn.BCEWithLogitsLoss()
    trainer = TorchOracle(lambda _: nn.Linear(4, 1), data, data, checkpoints=tmp_path, loss=loss)
    with pytest.raises(ValueError, match="give TorchOracle a metric="):
        search().run(trainer)
