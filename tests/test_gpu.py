"""Training on CUDA: `pytest -m gpu`. They skip without a GPU."""

import cash_core as cc
import frameworks
import pytest
import torch
from cash_core._running.workers.devices import visible_gpus
from cash_core.loops import reporting
from cash_core.torch import TorchOracle
from frameworks import X, Y

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
]
DEVICE = "cuda"


def search(**changes):
    stated = {"fidelities": [1, 2, 4, 8], "epsilon": 0, "direction": "minimize"}
    return cc.Eliminator(frameworks.SPACE.sample(8), **stated | changes)


def loss_of(model):
    x, y = torch.as_tensor(X, device=DEVICE), torch.as_tensor(Y, device=DEVICE)
    return torch.nn.functional.cross_entropy(model(x), y)


def train(job):
    torch.manual_seed(job.random_seed)
    model, path = frameworks.network(job.config["size"]).to(DEVICE), job.folder / "model.pt"
    if job.start:
        model.load_state_dict(torch.load(path))
    optimizer = torch.optim.SGD(model.parameters(), job.config["lr"])
    for epoch in range(int(job.start) + 1, job.final_fidelity + 1):
        torch.manual_seed(job.random_seed + epoch)
        optimizer.zero_grad()
        with torch.autocast(DEVICE):
            loss = loss_of(model.train())
        loss.backward()
        optimizer.step()
        torch.save(model.state_dict(), path)
        yield epoch, loss_of(model.eval()).item()


@pytest.mark.parametrize("workers", [None, 2])
def test_a_loop_resumes_and_the_winner_gives_its_score(workers):
    result = search().run(train, workers=workers, retries=0)
    model = frameworks.network(result.config["size"]).to(DEVICE)
    model.load_state_dict(torch.load(result.folder / "model.pt"))
    assert (loss_of(model.eval()).item(), result.restarts) == (result.score, 0)


def test_models_that_fill_the_gpu_take_turns():
    @reporting
    def fit(job, report):
        weights = torch.empty(size, dtype=torch.uint8, device=DEVICE)
        for epoch in range(1, 9):
            report(job.config["lr"] + 1 / epoch + 0 * len(weights))

    size = int(0.6 * torch.cuda.mem_get_info()[0])
    result = search().run(fit, retries=0)
    torch.cuda.empty_cache()
    assert (result.certified, len(result.lost), result.arms["reason"].null_count()) == (True, 0, 8)


def seen_devices(job):
    return {"score": 1 / job.fidelity, "devices": torch.cuda.device_count()}


def test_each_worker_sees_one_gpu():
    assert len(visible_gpus()) == torch.cuda.device_count()
    assert set(search().run(seen_devices, workers=2).log["devices"]) == {1}


def test_the_oracle_takes_the_gpu_and_its_best_model_is_on_the_cpu(tmp_path):
    used, batches = set(), [(torch.as_tensor(X), torch.as_tensor(Y))]

    def model(config):
        network = frameworks.network(config["size"])
        network.register_forward_pre_hook(lambda _, inputs: used.add(inputs[0].device.type))
        return network

    oracle = TorchOracle(model, batches, batches, checkpoints=tmp_path)
    result = search(direction="maximize").run(oracle, retries=0)
    assert used == {DEVICE}
    assert next(oracle.best_model(result).parameters()).device.type == "cpu"


def test_a_stack_scores_what_its_arms_do_alone(tmp_path):
    def optimizer(model, config):
        return torch.optim.AdamW(model.parameters(), config["lr"])

    def oracle(stack):
        stated = {"optimizer": optimizer, "metric": torch.nn.functional.cross_entropy}
        folder = tmp_path / str(stack)
        return TorchOracle(
            lambda _: torch.nn.Linear(X.shape[1], 10),
            data,
            data,
            checkpoints=folder,
            stack=stack,
            **stated,
        )

    data = [(torch.as_tensor(X), torch.as_tensor(Y))]
    jobs = [cc.Job(arm, arm, 0, arm, 0, 0, 4, 4, {"lr": 0.01 * (1 + arm)}) for arm in range(8)]
    outcomes = oracle(True)._call_stack(jobs)
    assert not outcomes[0].shape.obstacle
    assert [own.value for own in outcomes] == pytest.approx(
        list(map(oracle(False), jobs)), rel=1e-3
    )
