"""A result, its frames, its words and its report."""
