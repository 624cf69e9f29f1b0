"""Runs the README's search, and draws its curves to bench-results/search.png."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import polars as pl

if __name__ == "__main__":
    readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    exec(re.findall(r"```python\n(.*?)```", readme, re.DOTALL)[0], names := {})
    result = names["result"]
    figure, panel = plt.subplots(figsize=(7.5, 3.4), layout="constrained")
    for (arm,), curve in result.log.sort("fidelity").group_by("arm", maintain_order=True):
        colour, order, width = ("#d62728", 3, 2) if arm == result.best else ("#4878a8", 2, 0.6)
        style = {"color": colour, "zorder": order, "linewidth": width, "alpha": 0.4 + 0.3 * width}
        panel.plot(*curve["fidelity", "score"], marker="o", markersize=3, markevery=[-1], **style)
    rungs, tried = result.log["fidelity"].unique().sort(), result.log.select(pl.n_unique("arm"))
    panel.set(xscale="log", xlabel="Epochs", ylabel="Validation accuracy")
    panel.set_xticks(rungs, rungs)
    panel.minorticks_off()
    panel.spines[["top", "right"]].set_visible(False)
    panel.set_title(
        f"{tried.item():,} of {len(result.arms):,} candidates were tried. "
        "Each stopped at its dot, and the winner is red.",
        fontsize=10,
    )
    Path("bench-results").mkdir(exist_ok=True)
    figure.savefig("bench-results/search.png", dpi=110)
