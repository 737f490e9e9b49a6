"""The work that a worker does. Nothing here needs Ray."""
