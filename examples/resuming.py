"""Loops that save in `job.folder`, and go on from there: plain PyTorch, Lightning and Transformers.

Only one model is in memory at a time, and no epoch is trained twice. Each reports its epoch with
its score, and saves before it reports. Run one with `python examples/resuming.py lightning`.
"""

import sys

import cash_core as cc
import frameworks
import torch
from cash_core.loops import reporting
from frameworks import TRAIN, VALID, X, Y


def pytorch(job):
    torch.manual_seed(job.random_seed)
    model = frameworks.network(job.config["size"])
    optimizer = torch.optim.AdamW(model.parameters(), job.config["lr"])
    path, done = job.folder / "state.pt", 0
    if path.exists():
        state = torch.load(path)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        torch.set_rng_state(state["random"])
        done = state["epoch"]
    x, y = torch.as_tensor(X), torch.as_tensor(Y)
    for epoch in range(done + 1, job.final_fidelity + 1):
        model.train()
        for rows in torch.randperm(TRAIN.stop).split(128):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
            optimizer.step()
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        torch.save(state | {"epoch": epoch, "random": torch.get_rng_state()}, path)
        yield epoch, torch.nn.functional.cross_entropy(model.eval()(x[VALID]), y[VALID]).item()


@reporting
def lightning(job, report):
    import lightning as pl

    path = job.folder / "last.ckpt"

    class SaveAndReport(pl.Callback):
        def on_train_batch_start(self, trainer, *_):
            # Lightning's checkpoints do not hold the random state.
            torch.manual_seed(job.random_seed + trainer.global_step)

        def on_train_epoch_end(self, trainer, module):
            trainer.save_checkpoint(path)
            report(float(trainer.callback_metrics["val_loss"]), trainer.current_epoch + 1)

    torch.manual_seed(job.random_seed)
    module, start = frameworks.lightning_module(**job.config), path if path.exists() else None
    frameworks.fit_lightning(module, job.final_fidelity, SaveAndReport(), start=start)


@reporting
def transformers(job, report):
    import transformers as hf
    from transformers.trainer_utils import get_last_checkpoint

    class Report(hf.TrainerCallback):
        def on_evaluate(self, args, state, control, metrics, **_):
            self.loss = metrics["eval_loss"]

        def on_save(self, args, state, control, **_):
            report(self.loss, state.epoch)

    trainer = frameworks.transformers_trainer(
        job.folder,
        job.final_fidelity,
        seed=job.random_seed,
        callbacks=[Report()],
        save_strategy="epoch",
        **job.config,
    )
    trainer.train(resume_from_checkpoint=get_last_checkpoint(job.folder))


if __name__ == "__main__":
    oracle = {"pytorch": pytorch, "lightning": lightning, "transformers": transformers}[sys.argv[1]]
    pool = frameworks.SPACE.sample(100)
    result = cc.Eliminator(pool, fidelities=30, epsilon=0.01, direction="minimize").run(oracle)
    print(result, f"Its files: {result.folder}", sep="\n")
