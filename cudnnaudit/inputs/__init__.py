"""Paths to summaries: walking folders, choosing a reader, and spreading the files over cores or a cluster."""

from cudnnaudit.inputs.dask_cluster import cluster
from cudnnaudit.inputs.scheduling import read_all

__all__ = ["cluster", "read_all"]
