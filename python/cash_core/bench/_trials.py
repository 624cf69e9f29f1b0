"""Runs methods on sources over seeds, on several processes, and sums the trials up."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import polars as pl
from scipy.stats import binomtest
from tqdm import tqdm

from ._meter import Meter
from ._methods import NotApplicableError, read_method
from ._sources import Source, Table, seed_of

Rows = list[dict[str, Any]]


@dataclass
class Bench:
    """What every study is given: the user's choices, and a place for what it finds."""

    folder: Path
    tables: Sequence[Table]
    quick: bool = False
    seeds: int | None = None
    workers: int = 1
    families: Sequence[Source] = ()
    methods: Sequence[str] = ()
    tuners: Sequence[str] = ()
    sweeps: Path | None = None
    trainings: Sequence[int] = (20, 60)
    study: str = field(default="", init=False)

    def count(self, full: int) -> int:
        """The seeds for a study that takes `full` of them in its full form."""
        return self.seeds or (2 if self.quick else full)

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    def map(self, work: Callable[..., Rows], calls: Iterable[tuple[Any, ...]]) -> pl.DataFrame:
        """The rows of all these calls of `work`."""
        columns = list(zip(*calls, strict=True))
        with ProcessPoolExecutor(self.workers, get_context("spawn")) as pool:
            parts = (pool.map if self.workers > 1 else map)(work, *columns)
            shown = tqdm(parts, self.study, len(columns[0]), disable=None, leave=False)
            return pl.DataFrame(list(itertools.chain(*shown)), infer_schema_length=None)

    def each(self, work: Callable[..., Rows], sources: Sequence[Source], full: int) -> pl.DataFrame:
        """The rows of `work` on each source and seed. A very large table has a fifth as many."""

        def seeds(source: Source) -> range:
            large = isinstance(source, Table) and source.arms > 10_000
            return range(max(1, self.count(full) // (5 if large else 1)))

        return self.map(work, ((own, seed_of(own, at)) for own in sources for at in seeds(own)))

    def chosen(self, known: list[str]) -> Sequence[str]:
        for name in set(self.tuners) - set(known):
            raise ValueError(f"{self.study} has the tuners {', '.join(known)}; got {name!r}")
        return self.tuners or known

    def trials(
        self, sources: Sequence[Source], methods: Sequence[str], seeds: int, traced: bool = False
    ) -> pl.DataFrame:
        """A row for each source, method and seed."""
        for method in methods:
            read_method(method)
        return self.each(partial(_trials, methods=methods, traced=traced), sources, seeds)

    def path(self, suffix: str) -> Path:
        return self.folder / f"{self.study}{suffix}"

    def save(self, trials: pl.DataFrame, *summaries: pl.DataFrame) -> None:
        """Writes the trials as Parquet, and prints and writes the summaries as Markdown."""
        trials.write_parquet(self.path(".parquet"))
        text = "\n".join(map(_markdown, summaries))
        self.path(".md").write_text(text, encoding="utf-8")
        print(f"## {self.study}\n\n{text}", flush=True)


def _trials(source: Source, seed: int, methods: Sequence[str], traced: bool) -> Rows:
    task, rows = source.task(seed), []
    for method in methods:
        meter, started = Meter(task, traced), time.perf_counter()
        try:
            read_method(method)(meter, seed)
        except NotApplicableError:
            continue
        about = {"source": source.name, "method": method, "seed": seed}
        rows.append(about | {"seconds": time.perf_counter() - started} | meter.row())
    return rows


def _markdown(frame: pl.DataFrame) -> str:
    lines = [frame.columns, ["---"] * frame.width, *frame.rows()]
    return "".join(
        f"| {' | '.join('' if c is None else str(c) for c in line)} |\n" for line in lines
    )


def by_source(trials: pl.DataFrame) -> pl.DataFrame:
    """Means over seeds with standard errors; for the cost to first hold a good arm, the median."""
    return trials.group_by("source", "method", maintain_order=True).agg(
        pl.mean("cost", "certified"),
        pl.median("first_good"),
        error=(pl.std("cost") / pl.len().sqrt()).fill_null(0),
        wrong=pl.sum("wrong"),
        trials=pl.len(),
    )


def over_sources(trials: pl.DataFrame) -> pl.DataFrame:
    """Geometric means of `by_source`, with the failures pooled."""
    cost = pl.col("cost").log().mean().exp()
    return (
        by_source(trials)
        .group_by("method", maintain_order=True)
        .agg(
            pl.mean("certified"),
            pl.sum("wrong", "trials"),
            worst=(pl.col("wrong") / pl.col("trials")).max(),
            cost=cost,
            first_good=pl.col("first_good").log().mean().exp(),
            error=cost * ((pl.col("error") / pl.col("cost")) ** 2).sum().sqrt() / pl.len(),
        )
    )


def percent(share: float, digits: int = 3) -> str:
    return f"{float(f'{100 * share:.{digits}g}'):g}%"


def interval(wrong: int, trials: int) -> tuple[float, float]:
    """The exact 95% interval of a failure rate."""
    low, high = binomtest(wrong, trials).proportion_ci()
    return low, high


def failures(wrong: int, trials: int) -> str:
    low, high = interval(wrong, trials)
    return f"{wrong / trials:.1%} ({100 * low:.1f}–{100 * high:.1f})"


def shown(summary: pl.DataFrame) -> pl.DataFrame:
    """`by_source` or `over_sources`, as text."""
    return pl.DataFrame(
        ({"Source": row["source"]} if "source" in row else {})
        | {
            "Method": f"`{row['method']}`",
            "Cost": f"{percent(row['cost'])} ± {percent(row['error'], 1)[:-1]}",
            "Wrong": failures(row["wrong"], row["trials"]),
            **({"Worst source": f"{row['worst']:.0%}"} if "worst" in row else {}),
            "Certified": f"{row['certified']:.0%}",
            "First good arm": percent(row["first_good"]),
        }
        for row in summary.iter_rows(named=True)
    )
