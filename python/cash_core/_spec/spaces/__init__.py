"""Spaces of settings, and their points."""
