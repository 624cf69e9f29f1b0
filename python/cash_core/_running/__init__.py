"""Runs an oracle on a search's jobs: in this process, in others, or on a cluster."""
