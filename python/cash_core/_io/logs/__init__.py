"""Learning curves, from the logs of other tools."""
