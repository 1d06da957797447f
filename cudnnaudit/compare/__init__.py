"""Two runs, or a series of batch sizes."""
