"""Prints the ratios between the timings of one run of speed.py."""

from contextlib import suppress

import pytest

# By name: (median seconds, jobs).
FIGURES = {}
MILLION = "given 1000000"


@pytest.fixture
def figures():
    return FIGURES


def seconds(name):
    return FIGURES[name][0]


def per_job(name):
    return FIGURES[name][0] / FIGURES[name][1]


def faster_peer():
    return min(per_job("optuna"), per_job("syne-tune"))


RATIOS = {
    "10^6 arms, in NumPy rounds": lambda: seconds(MILLION) / seconds("round"),
    "Learned over given, per job": lambda: per_job("learned") / per_job(MILLION),
    "10^6 over 10^5 arms, per job": lambda: per_job(MILLION) / per_job("given 100000"),
    **{
        f"{name} over the one best, per job": lambda name=name: per_job(name) / per_job(MILLION)
        for name in ("top 10", "front", "front of three")
    },
    "journal on, over off": lambda: seconds("journal") / seconds(MILLION),
    "reopening, over journal off": lambda: seconds("reopen") / seconds(MILLION),
    "one at a time, given, over the faster peer": lambda: faster_peer() / per_job("single given"),
    "one at a time, learned, over the faster peer": lambda: (
        faster_peer() / per_job("single learned")
    ),
}


def pytest_terminal_summary(terminalreporter):
    for name, (median, jobs) in FIGURES.items():
        terminalreporter.write_line(
            f"{name}: {median * 1e3:,.1f} ms, {jobs / median:,.0f} a second"
        )
    for name, ratio in RATIOS.items():
        with suppress(KeyError):
            terminalreporter.write_line(f"{name}: {ratio():.2f}")
