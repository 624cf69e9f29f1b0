"""A result as a page of HTML."""
