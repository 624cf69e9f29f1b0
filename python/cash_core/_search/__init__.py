"""A search kept in step with its journal, and successive halving to compare it with."""
