"""The journal: the facts of a search in one SQLite file. docs/journal.md gives the format."""
