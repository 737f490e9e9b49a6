"""The lake, and the tables made from it. Nothing here loads torch or Ray."""

from oplbench.analysis.lake.reader import Lake
from oplbench.analysis.progress import status
from oplbench.analysis.tables import Table, table

__all__ = ["Lake", "Table", "status", "table"]
