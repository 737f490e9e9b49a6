"""Plumbing that the four main packages share."""
