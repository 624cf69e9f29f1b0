"""`read_curves` on long CSV files, beside Polars' own `read_csv`: time and peak memory."""

import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import cash_core as cc
import numpy as np
import polars as pl


def write(path, rows, named, by_run):
    row = np.arange(rows)
    run, step = divmod(row, 100) if by_run else divmod(row, rows // 100)[::-1]
    scores = np.random.default_rng(0).random((2, rows)).round(6)
    frame = pl.DataFrame({"run": run, "epoch": step, "loss": scores[0], "val_acc": scores[1]})
    frame.with_columns(pl.format("sweep-run-{}", "run").alias("run") if named else "run").write_csv(
        path
    )


def measure(read, path):
    """The quickest of three times, and the first one's growth of peak memory in bytes."""
    times, peaks = [], [resource.getrusage(resource.RUSAGE_SELF).ru_maxrss]
    for _ in range(3):
        started = time.perf_counter()
        read(path)
        times.append(time.perf_counter() - started)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    return min(times), 1024 * (peaks[1] - peaks[0])


def apart(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    print("| Rows | Runs | Order | `read_csv` | `read_curves` | Ratio | Bytes per row |")
    cases = [(10**6, True, True), (10**7, True, True), (10**7, False, True), (10**7, True, False)]
    for rows, named, by_run in cases:
        with tempfile.TemporaryDirectory() as folder:
            apart(write, path := Path(folder, "log.csv"), rows, named, by_run)
            (theirs, _), (ours, peak) = (
                apart(measure, read, path) for read in (pl.read_csv, cc.read_curves)
            )
        print(
            f"| {rows:,} | {'named' if named else 'numbered'} | by {'run' if by_run else 'step'} | "
            f"{theirs:.2f} s | {ours:.2f} s | {ours / theirs:.1f} | {peak / rows:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
