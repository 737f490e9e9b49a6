"""Writes the figures of docs/results and of the README from what the campaigns stored."""
