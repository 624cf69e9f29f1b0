"""Programs as oracles."""
