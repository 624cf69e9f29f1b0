"""Runs cash-core, baselines and peers on the same oracles. `cash-core bench` is its command.

The two readers turn a copy of a public benchmark into a table of curves and a table of arms.
"""

from ._readers import read_jahs_bench, read_nats_bench

__all__ = ["read_jahs_bench", "read_nats_bench"]
