"""Paths to summaries: walking folders, choosing a reader, and spreading the files over cores or a cluster."""
