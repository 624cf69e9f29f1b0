"""Generators as oracles: training loops that are paused between jobs."""
