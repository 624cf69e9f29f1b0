"""What a search is told: the pool, the settings, and the jobs that they lead to."""
