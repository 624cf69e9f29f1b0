"""The live league: tuners on real training, at equal training time."""
