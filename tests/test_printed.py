"""Reading a score out of what a script prints."""

import math

import pytest
from cash_core._running.calls.attempt import NoScoreError
from cash_core._running.scripts.printed import read_numbers


def score(output, metric="score", errors=""):
    return read_numbers(output.splitlines(), metric, errors.splitlines())[metric]


@pytest.mark.parametrize(
    ("output", "metric", "expected"),
    [
        ("loading\n0.93\n\n", "score", 0.93),
        ("score: 0.1\nscore = 2e-1\n17", "score", 0.2),
        ('{"score": -0.5, "val_loss": 3, "ok": true}', "score", -0.5),
        ("score=tensor(0.25) best_score: 9.", "score", 0.25),
        ("score: inf", "score", math.inf),
        ("score: 0.6\ntrain score: 0.99\nbest score: 1\nF1 score: 0.2", "score", 0.6),
        ("val acc: 0.61 train acc: 0.99", "val acc", 0.61),
        ("Epoch 3/10 - 2s - loss: 0.5 - val_loss: 0.7", "loss", 0.5),
        ("loss: nan acc: 0.1", "acc", 0.1),
        ('{"val": {"acc": 0.6}, "train": {"acc": 0.99}}', "val/acc", 0.6),
        ('{\n  "metrics": {\n    "acc": 0.6\n  }\n}', "acc", 0.6),
        ("{'eval_accuracy': '0.85', 'epoch': '3'}", "eval_accuracy", 0.85),
        ("INFO {'score': np.float64(0.5), 'note': 'score: 9'}", "score", 0.5),
        ("\x1b[1mscore\x1b[0m: \x1b[32m0.75\x1b[0m", "score", 0.75),
        ("2026-01-02 10:11:12,345 INFO score: 0.4", "score", 0.4),
        ("Final score: 0.4", "score", 0.4),
        ("[val] acc: 0.6\n[train] acc: 0.99", "val acc", 0.6),
        ("Test set: loss=0.3, acc=0.8", "acc", 0.8),
        ("metrics/mAP50(B): 0.4", "metrics/mAP50(B)", 0.4),
        ("score: \N{MINUS SIGN}2", "score", -2),
    ],
)
def test_the_right_number_is_read(output, metric, expected):
    assert score(output, metric) == expected


@pytest.mark.parametrize("last", ["score: nan", "score: None", '{"score": null}', '{"score": NaN}'])
def test_the_last_report_counts_even_as_no_number(last):
    assert math.isnan(score(f"score: 0.9\n{last}"))


@pytest.mark.parametrize(
    ("output", "metric", "said"),
    [
        ("score: 0.9\nscore: diverged", "score", "is no number: 'score: diverged'"),
        ("score: 0,93", "score", "is no number"),
        ("score: 3/10", "score", "is no number"),
        ("train score: 0.99", "score", r"\['train score'\]"),
        ("val acc: 0.61 train acc: 0.99", "acc", r"\['val acc', 'train acc'\]"),
        ('{"val": {"acc": 0.6}, "train": {"acc": 0.99}}', "acc", r"\['val/acc', 'train/acc'\]"),
        ("[val] acc: 0.6\n[train] acc: 0.99", "acc", "whole name"),
        ("acc: 0.6 | acc: 0.99", "acc", "twice in one line"),
        ("loss: 3", "score", r"the names seen are \['loss'\]"),
    ],
)
def test_doubt_is_an_error(output, metric, said):
    with pytest.raises(NoScoreError, match=said):
        score(output, metric)


def test_the_output_wins_over_a_logger():
    assert (score("score: 1", errors="score: 2"), score("done", errors="score: 2")) == (1, 2)
