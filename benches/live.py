"""A live search of 1,000 CNNs: its wall-clock cost, and the library's part of it.

It takes the options of examples/fashion_mnist.py.
"""

import sys
import tempfile
import time
from pathlib import Path

import polars as pl
from cash_core.checkpoints import CheckpointStore

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
import fashion_mnist


def main():
    options = fashion_mnist.parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        options.output = Path(folder)
        oracle = fashion_mnist.make_oracle(options, CheckpointStore(folder, max_bytes=2e9))
        with fashion_mnist.make_search(options) as search:
            # The workers train. All that this process computes is the library's: the engine, the
            # journal, sending jobs, and tidying checkpoints.
            started, computing = time.perf_counter(), time.process_time()
            result = search.run(oracle, workers=options.workers)
            wall, library = time.perf_counter() - started, time.process_time() - computing
    # Each arm's quickest pace, so that start-up costs do not inflate the estimate.
    pace = pl.col("cost") / (pl.col("fidelity") - pl.col("start"))
    paces = result.log.group_by("arm").agg(pace.min().alias("pace"))["pace"]
    # Arms that never ran are taken to be like those that did.
    everything = paces.mean() * options.arms * options.epochs
    print(result)
    print(
        f"Wall clock: {wall:.0f} s on {options.workers} workers; {result.cost:.0f} s of training."
    )
    print(f"Training all: about {everything:.0f} s of training.")
    epochs = (result.log["fidelity"] - result.log["start"]).sum() / (options.arms * options.epochs)
    print(f"Share of training all: {result.cost / everything:.1%} by time, {epochs:.1%} by epochs.")
    print(f"Library: {library:.2f} s of processor time, {library / wall:.2%} of the wall clock.")


if __name__ == "__main__":
    main()
