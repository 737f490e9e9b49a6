"""Append-only Parquet files that hold every result."""
