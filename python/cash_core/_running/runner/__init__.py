"""The loop that keeps workers full, and what it keeps track of."""
